//! The back ends turn `x < 0.0 ? x : 0.0` into a minimum, which gives -0 where the choice gives +0.

use crate::ir;
use crate::llvm::{Builder, FastMath, Instruction, Module, Opcode};

const LESS: u32 = 0b100;
const GREATER: u32 = 0b010;
const RELATIONS: u32 = 0b111;

/// Hides such choices by comparing the negatives. It must come after the optimiser, which would undo that.
pub fn keep(module: &Module) {
    for comparison in ir::instructions(module).filter_map(risky_comparison) {
        let builder = Builder::before(module, comparison);
        let [left, right] = [1, 0].map(|index| builder.negate(comparison.operand(index)));
        comparison.set_operand(0, left);
        comparison.set_operand(1, right);
    }
}

fn risky_comparison(choice: Instruction<'_>) -> Option<Instruction<'_>> {
    (choice.opcode() == Opcode::Select && !choice.allows(FastMath::ANY_ZERO)).then_some(())?;
    let comparison = choice.operand(0).as_instruction().filter(|one| one.opcode() == Opcode::FloatCompare)?;
    let (x, above) = match [comparison.operand(0), comparison.operand(1)] {
        [x, zero] if zero.has_zero_lane() => (x, GREATER),
        [zero, x] if zero.has_zero_lane() => (x, LESS),
        _ => return None,
    };
    let arms = [choice.operand(1), choice.operand(2)];
    let other = arms.iter().find(|arm| arm.has_zero_lane() && arms.contains(&x))?;
    // With `x > 0.0` and +0, both the minimum and the maximum are right.
    let is_right = other.is_zero() && comparison.float_predicate() & RELATIONS == above;
    (!is_right).then_some(comparison)
}
