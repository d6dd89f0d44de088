//! With flat scratch the stack pointer counts one lane's bytes, and without it a whole wave's. The back end
//! mixes these up for a dynamic `alloca`. With flat scratch it still scales the size by the wavefront size,
//! and `llvm.stacksave` loses the low bits. Without it, it takes the wave's offset for a lane's address.
//!
//! ```llvm
//! ; before
//! %p = alloca i8, i32 %bytes, addrspace(5)
//! ; after, where %most is the wave's greatest %bytes, rounded up
//! %top = alloca i8, i32 %opaque_zero, addrspace(5)
//! %start = ptrtoint ptr addrspace(5) %top to i32 ; without flat scratch, this and %end are scaled
//! %end = add i32 %start, %most
//! call i32 asm sideeffect "s_mov_b32 $0, $1", "={s32},s"(i32 %end)
//! %p = inttoptr i32 %start to ptr addrspace(5)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Assembly, BinaryOp, Builder, Cast, Instruction, Module, Value};
use crate::passes::PassContext;
use crate::target::Target;
use crate::target::amdgpu::Amdgpu;

const STACK_ALIGNMENT: u32 = 16;
const READ_STACK_POINTER: Assembly =
    Assembly { text: "s_mov_b32 $0, s32", constraints: "=s", has_side_effects: true };
const WRITE_STACK_POINTER: Assembly =
    Assembly { text: "s_mov_b32 $0, $1", constraints: "={s32},s", has_side_effects: true };

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let target = context.vendor::<Amdgpu>();
    let scale_log2 = if has_flat_scratch(target) { 0 } else { target.wavefront_size().ilog2() };
    for instruction in ir::instructions(module) {
        if ir::is_dynamic_alloca(instruction) {
            allocate(module, instruction, scale_log2);
        } else if scale_log2 > 0 {
            continue;
        } else if instruction.calls_intrinsic(&["stacksave."]) {
            let builder = Builder::before(module, instruction);
            instruction.replace_with(**builder.assembly(READ_STACK_POINTER, instruction.ty(), &[]));
        } else if instruction.calls_intrinsic(&["stackrestore."]) {
            let builder = Builder::before(module, instruction);
            let saved =
                builder.cast(Cast::PtrToInt, instruction.operand(0), builder.context.integer_type(32));
            set_stack_pointer(module, &builder, saved);
            instruction.erase();
        }
    }
    Ok(())
}

fn has_flat_scratch(target: &Amdgpu) -> bool {
    matches!(target.isa_version(), Some(9400..10_000 | 11_000..))
        || target.spec().features.iter().any(|feature| feature == "+enable-flat-scratch")
}

/// An `alloca` of no bytes stays, to give the stack pointer, and so that the function has a frame pointer.
fn allocate<'m>(module: &'m Module, alloca: Instruction<'m>, scale_log2: u32) {
    let (builder, word) = (Builder::before(module, alloca), module.context().integer_type(32));
    let round_up = |value, alignment: u32| {
        let raised = builder.binary(BinaryOp::Add, value, word.integer((alignment - 1).into()));
        builder.binary(BinaryOp::And, raised, word.integer(alignment.wrapping_neg().into()))
    };
    let layout = module.data_layout().expect("a linked module has a data layout");
    let item_bytes = word.integer(layout.size(alloca.allocated_type().expect("it is an alloca")));
    let bytes = builder.binary(BinaryOp::Mul, builder.int_cast(alloca.operand(0), word, false), item_bytes);
    let most = builder.call_named(module, "llvm.amdgcn.wave.reduce.umax.i32", word, &[bytes, word.zero()]);

    let nothing = opaque::copy(module, &builder, word.zero());
    let top = builder.alloca(module.context().integer_type(8));
    top.set_operand(0, nothing);
    let scale = word.integer(scale_log2.into());
    let address = builder.binary(BinaryOp::LShr, builder.cast(Cast::PtrToInt, *top, word), scale);
    let start = round_up(address, alloca.alignment());
    let end = round_up(builder.binary(BinaryOp::Add, start, **most), STACK_ALIGNMENT);
    set_stack_pointer(module, &builder, builder.binary(BinaryOp::Shl, end, scale));
    alloca.replace_with(builder.cast(Cast::IntToPtr, start, alloca.ty()));
}

fn set_stack_pointer<'m>(module: &'m Module, builder: &Builder<'m>, address: Value<'m>) {
    let uniform = builder.call_named(module, "llvm.amdgcn.readfirstlane.i32", address.ty(), &[address]);
    builder.assembly(WRITE_STACK_POINTER, address.ty(), &[**uniform]);
}
