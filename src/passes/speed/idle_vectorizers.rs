//! Before sm_100, a register holds several values only if they have 16 bits or fewer. In a unit with none of
//! those, LLVM's vectorisers find nothing, and LLVM 23's may search for longer than all other passes take.
//!
//! ```llvm
//! ; before
//! define void @f()
//! ; while the optimiser runs
//! define void @f() noimplicitfloat
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, Instruction, Module, Opcode, Position};
use crate::passes::PassContext;
use crate::target::nvptx::Nvptx;

/// Both vectorisers leave such a function alone.
const NO_VECTORS: &str = "noimplicitfloat";
const FIRST_WITH_FLOAT_PAIRS: u32 = 100;

/// The inliner hands the attribute on to callers, so it is for all of a unit or none.
pub fn skip(module: &mut Module, context: &PassContext) -> Result<()> {
    if context.vendor::<Nvptx>().sm < FIRST_WITH_FLOAT_PAIRS
        && !ir::instructions(module).any(has_narrow_value)
    {
        let attribute = module.context().attribute(NO_VECTORS, 0);
        module.definitions().for_each(|function| function.add_attribute(Position::Function, attribute));
    }
    Ok(())
}

/// The back end would not join loads or stores either.
pub fn resume(module: &mut Module, _: &PassContext) -> Result<()> {
    module.definitions().for_each(|function| function.remove_attribute(Position::Function, NO_VECTORS));
    Ok(())
}

fn has_narrow_value(instruction: Instruction<'_>) -> bool {
    let value = if instruction.opcode() == Opcode::Store { instruction.operand(0) } else { *instruction };
    (2..=16).contains(&value.ty().scalar().primitive_bits())
}
