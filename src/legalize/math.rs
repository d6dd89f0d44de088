//! Turns the math intrinsics that a back end cannot compute accurately into library calls.

use super::{per_lane, quad};
use crate::llvm::{
    Attributed, BinaryOp, Builder, Call, Cast, Comparison, Module, Position, Type, TypeKind, Value,
};
use crate::target::Target;

/// Marks a C name that stands for an intrinsic, until the resolver has chosen its definition.
pub const PREFIX: &str = "ptx-link.math.";

/// The intrinsics that need a library.
const TRANSCENDENTAL: &[&str] = &[
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2", "exp10",
    "log", "log2", "log10", "pow",
];
/// The other C functions that both vendors' libraries have, and that take no pointers.
const LIBRARY_ONLY: &[&str] = &[
    "acosh",
    "asinh",
    "atanh",
    "cbrt",
    "ceil",
    "copysign",
    "cospi",
    "erf",
    "erfc",
    "erfinv",
    "expm1",
    "fabs",
    "fdim",
    "floor",
    "fma",
    "fmax",
    "fmin",
    "fmod",
    "hypot",
    "ilogb",
    "j0",
    "j1",
    "ldexp",
    "lgamma",
    "log1p",
    "logb",
    "nearbyint",
    "nextafter",
    "remainder",
    "rint",
    "round",
    "rsqrt",
    "scalbn",
    "sinpi",
    "sqrt",
    "tgamma",
    "trunc",
    "y0",
    "y1",
];

/// Splits a C math name into its function, and whether that is on `double` rather than `float`.
pub fn split_c_name(name: &str) -> Option<(&str, bool)> {
    let is_known = |function: &&str| TRANSCENDENTAL.contains(function) || LIBRARY_ONLY.contains(function);
    Some(name)
        .filter(is_known)
        .map(|function| (function, true))
        .or_else(|| Some((name.strip_suffix('f').filter(is_known)?, false)))
}

pub fn lower<'m>(module: &'m Module, call: Call<'m>, target: &dyn Target) {
    let Some(operand) =
        call.arguments().next().map(|argument| argument.ty().scalar()).filter(|ty| ty.is_float())
    else {
        return;
    };
    let Some(intrinsic) = call.intrinsic() else { return };
    let function = intrinsic.split('.').next().unwrap_or_default();
    let builder = Builder::before(module, *call);
    let arguments: Vec<_> = call.arguments().collect();
    let x = arguments[0];
    let on_lanes = |function: &str| {
        per_lane(&builder, x.ty(), &arguments, |lane| {
            at_least_float(&builder, lane, operand, |lane, ty| {
                let suffix = [(TypeKind::Float, "f"), (TypeKind::Quad, "f128")]
                    .iter()
                    .find(|(kind, _)| *kind == ty.kind())
                    .map_or("", |(_, suffix)| suffix);
                pure_call(module, &builder, &format!("{PREFIX}{function}{suffix}"), ty, lane)
            })
        })
    };
    let native = |function: &str, arguments: &[Value<'m>]| {
        **builder.call_named(module, &format!("llvm.{function}.{}", mangled(x.ty())), x.ty(), arguments)
    };
    let pair =
        |first, second| builder.insert_field(builder.insert_field(call.ty().poison(), first, 0), second, 1);
    let result = match function {
        _ if TRANSCENDENTAL.contains(&function) && !target.computes(function, operand.kind()) => {
            on_lanes(function)
        }
        "sincos" => pair(on_lanes("sin"), on_lanes("cos")),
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
        "modf" => {
            let whole = native("trunc", &[x]);
            // Infinity minus itself is not zero.
            let bits = builder
                .context
                .integer_type(module.layout().map_or(0, |layout| layout.size(operand)) as u32 * 8);
            let bits = x.ty().lanes().map_or(bits, |lanes| bits.vector(lanes));
            let is_infinite = builder.compare(
                Comparison::Equal,
                builder.cast(Cast::Bits, native("fabs", &[x]), bits),
                builder.cast(Cast::Bits, infinity(&builder, x.ty()), bits),
            );
            pair(
                native(
                    "copysign",
                    &[
                        builder.select(
                            is_infinite,
                            x.ty().zero(),
                            builder.binary(BinaryOp::FloatSubtract, x, whole),
                        ),
                        x,
                    ],
                ),
                whole,
            )
        }
        _ => return,
    };
    call.replace_with(result);
}

fn infinity<'m>(builder: &Builder<'m>, ty: Type<'m>) -> Value<'m> {
    per_lane(builder, ty, &[], |_| ty.scalar().real(f64::INFINITY))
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
    for attribute in ["memory", "nounwind", "willreturn"] {
        call.add_attribute(Position::Function, builder.context.attribute(attribute, 0));
    }
    **call
}
