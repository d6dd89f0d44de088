//! Where the GPU has no `fma` for `half` or `bfloat`, the back ends compute it in `float`, which rounds twice.
//!
//! ```llvm
//! ; before
//! %y = call bfloat @llvm.fma.bf16(bfloat %a, bfloat %b, bfloat %c)
//! ; after, where the operands are extended
//! %odd = call double @ptx-link.fma.odd(double %a.wide, double %b.wide, double %c.wide)
//! %y = fptrunc double %odd to bfloat
//! ```

use crate::diagnostics::Result;
use crate::ir::{
    self,
    lanes::{per_lane, pure_call},
};
use crate::llvm::{Builder, Cast, FastMath, Module, TypeKind};

/// `is_native` says whether the GPU has the instruction for a type.
pub fn widen(module: &mut Module, is_native: impl Fn(TypeKind) -> bool) -> Result<()> {
    for fma in ir::instructions(module) {
        let ty = fma.ty().scalar();
        if !matches!(ty.kind(), TypeKind::Half | TypeKind::BFloat)
            || is_native(ty.kind())
            || !fma.calls_intrinsic(&["fma."])
            || fma.has_fast_math(FastMath::APPROXIMATE)
        {
            continue;
        }
        let builder = Builder::before(module, fma);
        let (double, operands) = (builder.context.double_type(), Vec::from_iter(fma.operands().take(3)));
        fma.replace_with(per_lane(&builder, fma.ty(), &operands, |lane| {
            let wide: Vec<_> =
                lane.iter().map(|&operand| builder.cast(Cast::FPExt, operand, double)).collect();
            builder.cast(Cast::FPTrunc, pure_call(module, &builder, "ptx-link.fma.odd", double, &wide), ty)
        }));
    }
    Ok(())
}
