//! The C math functions that a vendor's library may have. Each also has a form for `float`.

/// Marks a C name that stands for an intrinsic, until the resolver has chosen its definition.
pub const PREFIX: &str = "ptx-link.math.";

/// Those that are intrinsics too.
const TRANSCENDENTAL: &str =
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp exp2 exp10 log log2 log10 pow";
const OTHERS: &str = "acosh acospi asinh asinpi atan2pi atanh atanpi cbrt ceil copysign cospi cyl_bessel_i0 \
    cyl_bessel_i1 erf erfc erfcinv erfcx erfinv expm1 fabs fdim floor fma fmax fmin fmod hypot ilogb j0 j1 jn \
    ldexp lgamma log1p logb nearbyint nextafter norm3d norm4d normcdf normcdfinv powr rcbrt remainder remquo \
    rhypot rint rnorm3d rnorm4d round rsqrt scalbn sincos sincospi sinpi sqrt tanpi tgamma trunc y0 y1 yn";

pub fn is_transcendental(function: &str) -> bool {
    TRANSCENDENTAL.split(' ').any(|known| known == function)
}

/// Whether its last bit depends on the library. These are the ones that Rust's `libm` has.
pub fn is_inexact(function: &str) -> bool {
    const SPECIAL: &str = "acosh asinh atanh cbrt erf erfc expm1 hypot j0 j1 lgamma log1p tgamma y0 y1";
    is_transcendental(function) || SPECIAL.split(' ').any(|known| known == function)
}

/// Splits a C math name into its function, and whether that is on `double` rather than `float`.
pub fn split(name: &str) -> Option<(&str, bool)> {
    let is_known =
        |function: &&str| is_transcendental(function) || OTHERS.split(' ').any(|known| known == *function);
    Some(name)
        .filter(is_known)
        .map(|function| (function, true))
        .or_else(|| Some((name.strip_suffix('f').filter(is_known)?, false)))
}

/// Whether a name is that of a soft-float routine on `fp128`.
pub fn is_fp128_routine(name: &str) -> bool {
    let is_soft_float =
        ["add", "sub", "mul", "div", "extend", "trunc", "fix", "float", "lt", "gt", "eq", "unord"];
    name.ends_with("f128")
        || name.strip_prefix("__").is_some_and(|name| {
            name.contains("tf") && is_soft_float.iter().any(|verb| name.starts_with(verb))
        })
}
