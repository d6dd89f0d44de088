//! The back end has no instruction for `llvm.canonicalize`.
//!
//! ```llvm
//! ; before
//! %y = call float @llvm.canonicalize.f32(float %x)
//! ; after, where %one is an opaque copy of 1.0
//! %y = fmul float %x, %one
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{BinaryOp, Builder, Cast, Module};
use crate::passes::PassContext;
use crate::passes::workarounds::opaque;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module).filter(|call| call.ty().scalar().is_float()) {
        if call.calls_intrinsic(&["canonicalize."]) {
            let builder = Builder::before(module, call);
            let one = builder.cast(Cast::SIToFP, call.ty().as_integers(builder.context).splat(1), call.ty());
            call.replace_with(builder.binary(
                BinaryOp::FMul,
                call.operand(0),
                opaque::copy(module, &builder, one),
            ));
        }
    }
    Ok(())
}
