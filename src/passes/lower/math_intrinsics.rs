//! Turns the math intrinsics that a back end cannot compute accurately into library calls.
//!
//! ```llvm
//! ; before
//! %y = call float @llvm.sin.f32(float %x)
//! ; after
//! %y = call float @ptx-link.math.sinf(float %x) ; the resolver sends it to `__nv_sinf`, say
//! ```

use super::fp128;
use crate::ir::lanes::{at_least_float, per_lane, pure_call};
use crate::ir::math_names::{PREFIX, is_transcendental};
use crate::llvm::{Builder, Call, Cast, FastMath, Module, Type, TypeKind, Value};
use crate::passes::{LoadedFunction, PassContext};
use crate::target::Target;

pub fn run(loaded: &LoadedFunction, context: &PassContext) {
    for call in loaded.function.instructions().filter_map(|instruction| instruction.as_call()) {
        lower(loaded.module, call, context.target);
    }
}

fn lower<'m>(module: &'m Module, call: Call<'m>, target: &dyn Target) {
    let Some(operand) =
        call.arguments().next().map(|argument| argument.ty().scalar()).filter(|ty| ty.is_float())
    else {
        return;
    };
    let Some(intrinsic) = call.intrinsic() else { return };
    let strict = intrinsic.strip_prefix("experimental.constrained.");
    let function = strict.unwrap_or(&intrinsic).split('.').next().unwrap_or_default();
    if strict.is_some() && !is_transcendental(function) {
        return;
    }
    let builder = Builder::before(module, *call);
    // A strict call also states its rounding mode and whether it may trap.
    let arguments: Vec<_> = call.arguments().filter(|argument| argument.ty().is_sized()).collect();
    let x = arguments[0];
    let call_on_lanes = |name: &dyn Fn(Type<'m>) -> String| {
        per_lane(&builder, x.ty(), &arguments, |lane| {
            at_least_float(&builder, lane, operand, |lane, ty| {
                pure_call(module, &builder, &name(ty), ty, lane)
            })
        })
    };
    let on_lanes = |function: &str| {
        call_on_lanes(&|ty| match ty.kind() {
            TypeKind::Float => format!("{PREFIX}{function}f"),
            TypeKind::FP128 => format!("{PREFIX}{function}f128"),
            _ => format!("{PREFIX}{function}"),
        })
    };
    let native = |function: &str, arguments: &[Value<'m>]| {
        **builder.call_named(module, &format!("llvm.{function}.{}", x.ty().mangled()), x.ty(), arguments)
    };
    let pair =
        |first, second| builder.insert_value(builder.insert_value(call.ty().poison(), first, 0), second, 1);
    let result = match function {
        _ if is_transcendental(function)
            && (strict.is_some()
                || !target.computes(function, operand.kind(), call.has_fast_math(FastMath::APPROXIMATE))) =>
        {
            on_lanes(function)
        }
        "sincos" => pair(on_lanes("sin"), on_lanes("cos")),
        "sincospi" => pair(on_lanes("sinpi"), on_lanes("cospi")),
        "sqrt" | "fma" | "floor" | "ceil" | "trunc" | "round" | "rint" | "roundeven"
            if operand.kind() == TypeKind::FP128 =>
        {
            on_lanes(function)
        }
        "minnum" | "maxnum" if operand.kind() == TypeKind::FP128 => on_lanes(&format!("f{}", &function[..3])),
        "fptosi" | "fptoui" if operand.kind() == TypeKind::FP128 => {
            return fp128::lower_saturating(module, call, function == "fptosi");
        }
        _ if operand.kind() == TypeKind::FP128 => return,
        "lround" | "llround" => builder.cast(Cast::FPToSI, native("round", &[x]), call.ty()),
        "lrint" | "llrint" => builder.cast(Cast::FPToSI, native("rint", &[x]), call.ty()),
        "modf" => pair(call_on_lanes(&|ty| format!("ptx-link.fraction.{ty}")), native("trunc", &[x])),
        "canonicalize" if matches!(operand.kind(), TypeKind::Half | TypeKind::BFloat) => {
            call_on_lanes(&|_| "llvm.canonicalize.f32".into())
        }
        _ => return,
    };
    call.replace_with(result);
}
