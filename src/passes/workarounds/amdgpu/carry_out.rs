//! The back end folds `(x + y) + carry` into one add with carry, and takes that instruction's carry
//! for the second addition's. But it is also set when `x + y` wraps. The same goes for subtraction.
//!
//! ```llvm
//! ; before
//! %sum = add i32 %x, %y
//! %pair = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %sum, i32 %carry)
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %sum)
//! %pair = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %copy, i32 %carry)
//! ```

use super::{known_bits, opaque};
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Instruction, Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for second in ir::instructions(module).filter(|&second| may_give_carry(second)) {
        for (sum, carry) in [(0, 1), (1, 0)] {
            if let Some(sum) = second.operand(sum).as_instruction()
                && !matches!(sum.opcode(), Opcode::Load | Opcode::Phi)
                && is_boolean(second.operand(carry))
            {
                opaque::hide_result(module, sum);
                break;
            }
        }
    }
    Ok(())
}

/// The back end makes the intrinsics from a sum or a difference and a comparison.
fn may_give_carry(instruction: Instruction<'_>) -> bool {
    let is_compared = |value: Value| {
        !value.is_constant() && value.users().iter().any(|user| user.operation() == Opcode::ICmp)
    };
    let has_carry = match instruction.opcode() {
        Opcode::Add | Opcode::Sub => is_compared(*instruction) || instruction.operands().any(is_compared),
        _ => instruction.calls_intrinsic(&[
            "uadd.with.overflow.",
            "usub.with.overflow.",
            "uadd.sat.",
            "usub.sat.",
        ]),
    };
    has_carry && instruction.operand(0).ty().scalar().integer_bits() >= Some(32)
}

fn is_boolean(value: Value<'_>) -> bool {
    // The lanes of a vector are not followed.
    !value.is_constant()
        && (value.ty().lanes().is_some()
            || known_bits::width(value, false) == 1
            || known_bits::width(value, true) == 1)
}
