//! The back end makes `v_med3` of `min(max(a, b), max(min(a, b), c))` if no step can give NaN. But
//! an operand can still be NaN, and `v_med3` then gives the least of the others. The folds of
//! `llvm.amdgcn.fmed3` forget that too, when it is negated or an operand is infinite.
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
use crate::llvm::{FastMath, Instruction, Module};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for outer in ir::instructions(module).filter(|&outer| ignores_nan(outer)) {
        if outer.operands().take(2).all(|operand| operand.as_instruction().is_some_and(ignores_nan)) {
            opaque::hide_operand(module, outer, 0);
        }
    }
    Ok(())
}

/// It runs before the optimiser. A clamp between two finite constants stays one instruction.
pub fn hide_intrinsic(loaded: &LoadedFunction, _: &PassContext) {
    for median in loaded.function.instructions() {
        if !median.calls_intrinsic(&["amdgcn.fmed3."]) || median.has_fast_math(FastMath::NO_NANS) {
            continue;
        }
        let unknown: Vec<_> =
            (0..3).filter(|&index| !median.operand(index).has_float_lane(f64::is_finite)).collect();
        if unknown.len() > 1 || unknown.iter().any(|&index| median.operand(index).is_constant()) {
            unknown.into_iter().for_each(|index| opaque::hide_operand(loaded.module, median, index));
        }
        opaque::hide_result(loaded.module, median);
    }
}

pub fn ignores_nan(call: Instruction<'_>) -> bool {
    call.calls_intrinsic(&["minnum.", "maxnum.", "minimumnum.", "maximumnum."])
}
