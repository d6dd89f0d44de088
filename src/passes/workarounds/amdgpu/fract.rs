//! The back end makes `v_fract` of `minnum(x - floor(x), 0.99..)` once it has ruled out a NaN in `x`.
//! For an infinity that gives NaN, where the minimum gives the constant.
//!
//! ```llvm
//! ; before
//! %part = fsub float %x, %floor
//! %y = call float @llvm.minnum.f32(float %part, float 0x3FEFFFFFE0000000)
//! ; after
//! %bits = bitcast float %part to i32
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %bits)
//! %hidden = bitcast i32 %copy to float
//! %y = call float @llvm.minnum.f32(float %hidden, float 0x3FEFFFFFE0000000)
//! ```

use super::{float_median, opaque};
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for minimum in ir::instructions(module).filter(|&minimum| float_median::ignores_nan(minimum)) {
        let part = minimum.operand(0);
        if part.operation() == Opcode::FSub
            && part.operand(1).as_instruction().is_some_and(|floor| floor.calls_intrinsic(&["floor."]))
            && minimum.operand(1).is_constant()
        {
            opaque::hide_operand(module, minimum, 0);
        }
    }
    Ok(())
}
