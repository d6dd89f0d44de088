//! The back end's `ldexp` and `frexp` are right only for one `float` or `double`, and LLVM 19 has no
//! `minimum` or `maximum` for `bfloat`.
//!
//! ```llvm
//! ; before
//! %y = call half @llvm.ldexp.f16.i32(half %x, i32 %n)
//! ; after
//! %wide = fpext half %x to float
//! %scaled = call float @llvm.ldexp.f32.i32(float %wide, i32 %n)
//! %y = fptrunc float %scaled to half
//! ```

use crate::diagnostics::Result;
use crate::ir::{
    self,
    lanes::{at_least_float, per_lane},
};
use crate::llvm::{Builder, Call, Cast, Module, Type, TypeKind};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module).filter_map(|instruction| instruction.as_call()) {
        widen(module, call);
    }
    Ok(())
}

fn widen<'m>(module: &'m Module, call: Call<'m>) {
    let is_fine = |ty: Type| matches!(ty.kind(), TypeKind::Float | TypeKind::Double);
    let narrow = call.arguments().next().map(|x| x.ty()).filter(|&ty| ty.scalar().is_float() && !is_fine(ty));
    let Some((ty, name)) = narrow.and_then(|ty| Some((ty, call.intrinsic()?))) else { return };
    let (builder, arguments) = (Builder::before(module, *call), call.arguments().collect::<Vec<_>>());
    let (context, is_double) = (builder.context, ty.scalar().kind() == TypeKind::Double);
    let (real, width) = if is_double { (context.double_type(), 64) } else { (context.float_type(), 32) };
    let scalar = |function: &str, result, exponent: Type, lane: &[_]| {
        **builder.call_named(module, &format!("llvm.{function}.f{width}.{exponent}"), result, lane)
    };
    let on_floats = |compute: &dyn Fn(&[_]) -> _| {
        per_lane(&builder, ty, &arguments, |lane| {
            at_least_float(&builder, lane, ty.scalar(), |lane, _| compute(lane))
        })
    };
    if name.starts_with("ldexp.") {
        call.replace_with(on_floats(&|lane| scalar("ldexp", real, lane[1].ty(), lane)));
    } else if let Some((extreme @ ("minimum" | "maximum"), "bf16")) = name.split_once('.') {
        call.replace_with(on_floats(&|lane| {
            **builder.call_named(module, &format!("llvm.{extreme}.f32"), real, lane)
        }));
    } else if let (true, &[_, exponents]) = (name.starts_with("frexp."), &call.ty().fields()[..]) {
        let pair = module.constant_struct(&[real.zero(), exponents.scalar().zero()], false).ty();
        let part = |index, x| {
            let wide = builder.cast(Cast::FPExt, x, real);
            builder.extract_value(scalar("frexp", pair, exponents.scalar(), &[wide]), index)
        };
        let fractions = builder.insert_value(call.ty().poison(), on_floats(&|lane| part(0, lane[0])), 0);
        let exponents = per_lane(&builder, exponents, &arguments, |lane| part(1, lane[0]));
        call.replace_with(builder.insert_value(fractions, exponents, 1));
    }
}
