//! The back end turns `x != K ? y : K` into `x != K ? y : x`, to save loading the constant. With an
//! ordered comparison, that gives NaN in place of `K`.
//!
//! ```llvm
//! ; before
//! %differs = fcmp one float %x, 9.0
//! %z = select i1 %differs, float %y, float 9.0
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 1091567616)
//! %nine = bitcast i32 %copy to float
//! %differs = fcmp one float %x, %nine
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Instruction, Module, Opcode, Value};
use crate::passes::PassContext;

/// `one`, and `ueq`, which is its opposite.
const ORDERED_AND_UNEQUAL: [u32; 2] = [0b0110, 0b1001];

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for comparison in ir::instructions(module).filter(|comparison| comparison.opcode() == Opcode::FCmp) {
        let is_one = ORDERED_AND_UNEQUAL.contains(&comparison.fcmp_predicate());
        if !is_one && !comparison.users().into_iter().any(|user| joins_with_same_operand(user, comparison)) {
            continue;
        }
        for index in 0..2 {
            if may_have_constant_lane(comparison.operand(index)) {
                opaque::hide_operand(module, comparison, index);
            }
        }
    }
    Ok(())
}

fn may_have_constant_lane(value: Value<'_>) -> bool {
    (value.is_constant() || value.ty().lanes().is_some()) && !value.is_zero()
}

/// The back end makes one comparison of two, such as `x < K || x > K`.
fn joins_with_same_operand<'m>(logic: Value<'m>, comparison: Instruction<'m>) -> bool {
    let compares_same = |other: Value<'m>| {
        other != *comparison
            && other.operation() == Opcode::FCmp
            && other.operands().all(|operand| comparison.operands().any(|own| own == operand))
    };
    logic.ty() == comparison.ty() && logic.operands().any(compares_same)
}
