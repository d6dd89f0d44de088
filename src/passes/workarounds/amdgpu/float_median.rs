//! The back end makes `v_med3` of `min(max(a, b), max(min(a, b), c))` if no step can give NaN. But
//! an operand can still be NaN, and `v_med3` then gives the least of the others.
//!
//! ```llvm
//! ; before
//! %median = call float @llvm.minnum.f32(float %greater, float %raised)
//! ; after
//! %bits = bitcast float %greater to i32
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %bits)
//! %hidden = bitcast i32 %copy to float
//! %median = call float @llvm.minnum.f32(float %hidden, float %raised)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Instruction, Module};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for outer in ir::instructions(module).filter(|&outer| ignores_nan(outer)) {
        if outer.operands().take(2).all(|operand| operand.as_instruction().is_some_and(ignores_nan)) {
            opaque::hide_operand(module, outer, 0);
        }
    }
    Ok(())
}

pub fn ignores_nan(call: Instruction<'_>) -> bool {
    call.calls_intrinsic(&["minnum.", "maxnum.", "minimumnum.", "maximumnum."])
}
