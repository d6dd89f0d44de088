//! The back ends turn `x < 0.0 ? x : 0.0` into a minimum, which gives -0 where the `select` gives +0.
//! They do not match it once the negatives are compared.
//!
//! ```llvm
//! ; before
//! %less = fcmp olt float %x, 0.0
//! %y = select i1 %less, float %x, float 0.0
//! ; after
//! %minus = fneg float %x
//! %less = fcmp olt float -0.0, %minus
//! %y = select i1 %less, float %x, float 0.0
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, FastMath, Instruction, Module, Opcode};
use crate::passes::PassContext;

const LESS: u32 = 0b100;
const GREATER: u32 = 0b010;
const RELATIONS: u32 = 0b111;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for comparison in ir::instructions(module).filter_map(risky_comparison) {
        let builder = Builder::before(module, comparison);
        let [left, right] = [1, 0].map(|index| builder.fneg(comparison.operand(index)));
        comparison.set_operand(0, left);
        comparison.set_operand(1, right);
    }
    Ok(())
}

fn risky_comparison(select: Instruction<'_>) -> Option<Instruction<'_>> {
    if select.opcode() != Opcode::Select || select.has_fast_math(FastMath::NO_SIGNED_ZEROS) {
        return None;
    }
    let comparison = select.operand(0).as_instruction().filter(|one| one.opcode() == Opcode::FCmp)?;
    let (x, above) = match [comparison.operand(0), comparison.operand(1)] {
        [x, zero] if zero.has_zero_lane() => (x, GREATER),
        [zero, x] if zero.has_zero_lane() => (x, LESS),
        _ => return None,
    };
    let arms = [select.operand(1), select.operand(2)];
    let other = arms.iter().find(|arm| arm.has_zero_lane() && arms.contains(&x))?;
    // With `x > 0.0` and +0, both the minimum and the maximum are right.
    let is_right = other.is_zero() && comparison.fcmp_predicate() & RELATIONS == above;
    (!is_right).then_some(comparison)
}
