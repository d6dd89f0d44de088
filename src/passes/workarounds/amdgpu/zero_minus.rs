//! The back end folds `0.0 - x` into an operand as `-x`, which is -0 where the difference is +0. It
//! also makes that difference from `-x + 0.0` and from `fma(x, -1.0, 0.0)`.
//!
//! ```llvm
//! ; before
//! %y = fsub float 0.0, %x
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 0)
//! %zero = bitcast i32 %copy to float
//! %y = fsub float %zero, %x
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, space};
use crate::llvm::{FastMath, Instruction, Module, Opcode, Value, Variable};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for sum in ir::instructions(module) {
        let addends = match sum.opcode() {
            Opcode::FAdd | Opcode::FSub => 0..2,
            _ if sum.calls_intrinsic(&["fma.", "fmuladd."]) => 2..3,
            _ => continue,
        };
        for index in addends.filter(|&index| sum.operand(index).has_zero_lane()) {
            if !sum.has_fast_math(FastMath::NO_SIGNED_ZEROS) && !starts_dot_product(sum) {
                opaque::hide_operand(module, sum, index);
            }
        }
    }
    Ok(())
}

/// Whether it adds a product in which the back end can find neither a negation nor a constant.
fn starts_dot_product(sum: Instruction<'_>) -> bool {
    let product = match sum.opcode() {
        Opcode::FAdd => sum.operands().find(|operand| operand.operation() == Opcode::FMul),
        Opcode::Call => Some(*sum),
        _ => None,
    };
    product.is_some_and(|product| product.operands().take(2).all(is_read_from_memory))
}

/// The back end knows what a load gives if it is from the stack or a constant, or follows a store in its block.
fn is_read_from_memory(value: Value<'_>) -> bool {
    /// A load that has more instructions before it is taken to follow a store.
    const MOST_SEARCHED: usize = 200;
    let Some(load) = value.as_instruction().filter(|load| load.opcode() == Opcode::Load) else {
        return false;
    };
    let address = load.operand(0);
    let is_constant =
        |variable: Variable| variable.is_global_constant() && !variable.is_externally_initialized();
    let earlier = std::iter::successors(load.previous(), |one| one.previous());
    let may_store = |(distance, one): (usize, Instruction)| {
        distance == MOST_SEARCHED || one.opcode() == Opcode::Store || one.calls_intrinsic(&["mem"])
    };
    matches!(address.ty().address_space(), Some(space::GLOBAL | space::SHARED | space::CONSTANT))
        && !address.underlying_object().as_variable().is_some_and(is_constant)
        && !earlier.take_while(|one| one.opcode() != Opcode::Fence).enumerate().any(may_store)
}
