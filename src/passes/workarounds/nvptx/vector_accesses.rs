//! The back end loads `i1` lanes as bits but stores them as bytes, and LLVM 19 loads 16 bytes at once
//! whatever their alignment.
//!
//! ```llvm
//! ; before
//! store <8 x i1> %mask, ptr %p
//! ; after
//! %bits = bitcast <8 x i1> %mask to i8
//! store i8 %bits, ptr %p
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Cast, Instruction, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    for access in ir::instructions(module).filter(|one| matches!(one.opcode(), Opcode::Load | Opcode::Store))
    {
        access_as_integer(module, access, context.llvm.version.major);
    }
    Ok(())
}

fn access_as_integer<'m>(module: &'m Module, access: Instruction<'m>, llvm_major: u32) {
    let is_load = access.opcode() == Opcode::Load;
    let ty = if is_load { access.ty() } else { access.operand(0).ty() };
    let bytes =
        ty.lanes_of(8).filter(|&lanes| llvm_major < 20 && is_load && lanes > 8 && access.alignment() < 16);
    let Some(bits) = ty.lanes_of(1).or(bytes.map(|bytes| 8 * bytes)) else { return };
    let builder = Builder::before(module, access);
    let [packed, stored] = [bits, bits.next_multiple_of(8)].map(|bits| builder.context.integer_type(bits));
    if is_load {
        let load = builder.load(stored, access.operand(0), access.alignment());
        load.set_volatile(access.is_volatile());
        access.replace_with(builder.cast(Cast::BitCast, builder.int_cast(*load, packed, false), ty));
    } else {
        access.set_operand(
            0,
            builder.int_cast(builder.cast(Cast::BitCast, access.operand(0), packed), stored, false),
        );
    }
}
