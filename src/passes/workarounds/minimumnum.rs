//! The back ends fold `minimumnum(x, +inf)` to the infinity, and `maximumnum(x, -inf)` likewise.
//!
//! ```llvm
//! ; before
//! %y = call float @llvm.minimumnum.f32(float %x, float 0x7FF0000000000000)
//! ; after, where %infinity is an opaque copy of the constant
//! %y = call float @llvm.minimumnum.f32(float %x, float %infinity)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::Module;
use crate::passes::PassContext;

/// With `ninf`, the greatest finite value is folded too. This is the least such value, which is `half`'s.
const LARGE: f64 = 65504.0;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module).filter(|call| call.ty().scalar().is_float()) {
        for (index, operand) in (0..2).zip(call.operands()) {
            if operand.has_float_lane(|lane| lane.abs() >= LARGE)
                && call.calls_intrinsic(&["minimumnum.", "maximumnum."])
            {
                opaque::hide_operand(module, call, index);
            }
        }
    }
    Ok(())
}
