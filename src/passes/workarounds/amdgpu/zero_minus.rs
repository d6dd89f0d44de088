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
use crate::ir;
use crate::llvm::{FastMath, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for sum in ir::instructions(module) {
        let addends = match sum.opcode() {
            Opcode::FAdd | Opcode::FSub => 0..2,
            _ if sum.calls_intrinsic(&["fma.", "fmuladd."]) => 2..3,
            _ => continue,
        };
        if sum.has_fast_math(FastMath::NO_SIGNED_ZEROS) {
            continue;
        }
        for index in addends.filter(|&index| sum.operand(index).has_zero_lane()) {
            opaque::hide_operand(module, sum, index);
        }
    }
    Ok(())
}
