//! Turns the math intrinsics that a back end cannot compute accurately into library calls.

use super::math_names::is_transcendental;
use super::{per_lane, quad};
use crate::llvm::{Attributed, Builder, Call, Cast, Module, Position, Type, TypeKind, Value};
use crate::target::Target;

/// Marks a C name that stands for an intrinsic, until the resolver has chosen its definition.
pub const PREFIX: &str = "ptx-link.math.";

pub fn lower<'m>(module: &'m Module, call: Call<'m>, target: &dyn Target) {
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
            TypeKind::Quad => format!("{PREFIX}{function}f128"),
            _ => format!("{PREFIX}{function}"),
        })
    };
    let native = |function: &str, arguments: &[Value<'m>]| {
        **builder.call_named(module, &format!("llvm.{function}.{}", mangled(x.ty())), x.ty(), arguments)
    };
    let pair =
        |first, second| builder.insert_field(builder.insert_field(call.ty().poison(), first, 0), second, 1);
    let result = match function {
        _ if is_transcendental(function)
            && (strict.is_some() || !target.computes(function, operand.kind())) =>
        {
            on_lanes(function)
        }
        "sincos" => pair(on_lanes("sin"), on_lanes("cos")),
        "sincospi" => pair(on_lanes("sinpi"), on_lanes("cospi")),
        "sqrt" | "fma" | "floor" | "ceil" | "trunc" | "round" | "rint" | "roundeven"
            if operand.kind() == TypeKind::Quad =>
        {
            on_lanes(function)
        }
        "minnum" | "maxnum" if operand.kind() == TypeKind::Quad => on_lanes(&format!("f{}", &function[..3])),
        "fptosi" | "fptoui" if operand.kind() == TypeKind::Quad => {
            return quad::lower_saturating(module, call, function == "fptosi");
        }
        _ if operand.kind() == TypeKind::Quad => return,
        "lround" | "llround" => builder.cast(Cast::FloatToSigned, native("round", &[x]), call.ty()),
        "lrint" | "llrint" => builder.cast(Cast::FloatToSigned, native("rint", &[x]), call.ty()),
        "modf" => pair(call_on_lanes(&|ty| format!("ptx-link.fraction.{ty}")), native("trunc", &[x])),
        "canonicalize" if matches!(operand.kind(), TypeKind::Half | TypeKind::BFloat) => {
            call_on_lanes(&|_| "llvm.canonicalize.f32".into())
        }
        _ => return,
    };
    call.replace_with(result);
}

/// A float type as intrinsic names spell it.
fn mangled(ty: Type<'_>) -> String {
    let names = [(TypeKind::Half, "f16"), (TypeKind::BFloat, "bf16"), (TypeKind::Float, "f32")];
    let scalar = names.iter().find(|(kind, _)| *kind == ty.scalar().kind()).map_or("f64", |(_, name)| name);
    ty.lanes().map_or(scalar.into(), |lanes| format!("v{lanes}{scalar}"))
}

/// Computes on `float` what is asked on a narrower type.
pub fn at_least_float<'m>(
    builder: &Builder<'m>,
    operands: &[Value<'m>],
    ty: Type<'m>,
    compute: impl Fn(&[Value<'m>], Type<'m>) -> Value<'m>,
) -> Value<'m> {
    if !matches!(ty.kind(), TypeKind::Half | TypeKind::BFloat) {
        return compute(operands, ty);
    }
    let float = builder.context.float_type();
    let widened: Vec<_> = operands
        .iter()
        .map(
            |&operand| {
                if operand.ty() == ty { builder.cast(Cast::FloatExtend, operand, float) } else { operand }
            },
        )
        .collect();
    builder.cast(Cast::FloatTruncate, compute(&widened, float), ty)
}

/// A call that may be dropped if its result is not used, as the operation that it replaces may.
pub fn pure_call<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    name: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    let call = builder.call_named(module, name, result, arguments);
    // Inlined there, the routine's operations would become strict ones, which the back ends lack.
    let apart = call.function().has("strictfp").then_some("noinline");
    for attribute in ["memory", "nounwind", "willreturn"].into_iter().chain(apart) {
        call.add_attribute(Position::Function, builder.context.attribute(attribute, 0));
    }
    **call
}
