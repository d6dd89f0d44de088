//! The back end scales a dynamic `alloca` by the wavefront size. That is right only where the stack
//! pointer counts a whole wave's bytes, and not with flat scratch, where it counts one lane's.
//! `llvm.stacksave` and `llvm.stackrestore` scale it too, which loses its low bits.
//!
//! ```llvm
//! ; before
//! %p = alloca i8, i32 %bytes, addrspace(5)
//! ; after, where %most is the wave's greatest %bytes, rounded up
//! %p = alloca i8, i32 %opaque_zero, addrspace(5)
//! %end = getelementptr i8, ptr addrspace(5) %p, i32 %most
//! call ptr addrspace(5) asm sideeffect "s_mov_b32 $0, $1", "={s32},s"(ptr addrspace(5) %end)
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
    if !has_flat_scratch(context.vendor()) {
        return Ok(());
    }
    for instruction in ir::instructions(module) {
        if ir::is_dynamic_alloca(instruction) {
            allocate(module, instruction);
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
fn allocate<'m>(module: &'m Module, alloca: Instruction<'m>) {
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
    let address = builder.cast(Cast::PtrToInt, *top, word);
    let start = round_up(address, alloca.alignment());
    set_stack_pointer(
        module,
        &builder,
        round_up(builder.binary(BinaryOp::Add, start, **most), STACK_ALIGNMENT),
    );
    let padding = builder.binary(BinaryOp::Sub, start, address);
    alloca.replace_with(builder.gep(module.context().integer_type(8), *top, &[padding]));
}

fn set_stack_pointer<'m>(module: &'m Module, builder: &Builder<'m>, address: Value<'m>) {
    let uniform = builder.call_named(module, "llvm.amdgcn.readfirstlane.i32", address.ty(), &[address]);
    builder.assembly(WRITE_STACK_POINTER, address.ty(), &[**uniform]);
}
