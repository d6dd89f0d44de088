//! The back end moves a negation that has `nsz` into the sum that it negates, though the sum's other users
//! still need the sign of its zero.
//!
//! ```llvm
//! ; before
//! %sum = fadd float %x, %y
//! %negated = fneg nsz float %sum
//! ; after, where %copy is an opaque copy of %sum
//! %negated = fneg nsz float %copy
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::llvm::{FastMath, Instruction, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for function in module.definitions() {
        if !function.instructions().any(|sum| is_sum(sum) && !ignores_sign(sum)) {
            continue;
        }
        for negation in function.instructions().filter(|&user| may_negate(user) && ignores_sign(user)) {
            for (index, operand) in (0..).zip(negation.operands()) {
                // The back end finds a sum behind casts and the lanes of vectors too.
                if operand
                    .as_instruction()
                    .is_some_and(|source| !ignores_sign(source) && source.opcode() != Opcode::Load)
                {
                    opaque::hide_operand(module, negation, index);
                }
            }
        }
    }
    Ok(())
}

fn ignores_sign(instruction: Instruction<'_>) -> bool {
    instruction.has_fast_math(FastMath::NO_SIGNED_ZEROS)
}

fn is_sum(instruction: Instruction<'_>) -> bool {
    matches!(instruction.opcode(), Opcode::FAdd | Opcode::FSub)
        || instruction.calls_intrinsic(&["fma.", "fmuladd."])
}

fn may_negate(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::FSub => instruction.operand(0).has_zero_lane(),
        Opcode::FMul => instruction.operand(1).has_float_lane(|factor| factor == -1.0),
        opcode => opcode == Opcode::FNeg,
    }
}
