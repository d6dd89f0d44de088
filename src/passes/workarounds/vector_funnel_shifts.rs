//! InstCombine turns `fshl(0, x, C)` into a shift by the width less `C`, which is poison in a lane where
//! `C` is 0. Operands may become such constants once the code is inlined.
//!
//! ```llvm
//! ; before
//! %y = call <2 x i32> @llvm.fshl.v2i32(<2 x i32> %a, <2 x i32> %b, <2 x i32> <i32 0, i32 5>)
//! ; after
//! %y0 = call i32 @llvm.fshl.i32(i32 %a0, i32 %b0, i32 0) ; and another
//! ```

use crate::ir::lanes::per_lane;
use crate::llvm::Builder;
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    for call in loaded.function.instructions().filter(|call| call.ty().lanes().is_some()) {
        let Some(name) = ["fshl.", "fshr."].into_iter().find(|name| call.calls_intrinsic(&[name])) else {
            continue;
        };
        if call.operand(2).splat_integer().is_none() {
            let (builder, ty) = (Builder::before(loaded.module, call), call.ty().scalar());
            let shift =
                |lane: &[_]| **builder.call_named(loaded.module, &format!("llvm.{name}{ty}"), ty, lane);
            call.replace_with(per_lane(&builder, call.ty(), &Vec::from_iter(call.operands().take(3)), shift));
        }
    }
}
