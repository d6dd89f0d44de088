//! The steps round the Newton-Raphson iterations of an exact division.

use super::float::Floats;
use super::number::{Type, frexp, ldexp};

/// The power of two by which operands are moved away from the ends of the range.
fn scale_exponent(of: Type) -> i32 {
    if of == Type::F64 { 128 } else { 64 }
}

fn biased_exponent(value: f64, of: Type) -> i32 {
    (frexp(value).1 - 1 + of.bias()).max(0)
}

/// `v_div_scale`: the scaled operand, and whether `v_div_fmas` must scale the quotient back.
pub fn scale(&Floats { a: operand, b: denominator, c: numerator, of, .. }: &Floats) -> (f64, bool) {
    let (up, down) = (ldexp(operand, scale_exponent(of)), ldexp(operand, -scale_exponent(of)));
    let is_tiny = |value: f64| value.abs() < of.smallest_normal();
    let only = |chosen: f64, scaled| (if operand == chosen { scaled } else { operand }, true);
    let distance = biased_exponent(numerator, of) - biased_exponent(denominator, of);
    if numerator == 0.0 || denominator == 0.0 {
        (f64::NAN, false)
    } else if distance >= if of == Type::F64 { 768 } else { 96 } {
        only(denominator, up)
    } else if is_tiny(denominator) {
        (up, false)
    } else if is_tiny(1.0 / denominator) && is_tiny(numerator / denominator) {
        only(denominator, down)
    } else if is_tiny(1.0 / denominator) {
        (down, false)
    } else if is_tiny(numerator / denominator) {
        only(numerator, up)
    } else if biased_exponent(numerator, of) <= if of == Type::F64 { 53 } else { 23 } {
        (up, false)
    } else {
        (operand, false)
    }
}

/// `v_div_fmas` where VCC is set: a fused multiply-add that undoes the scaling before it rounds.
pub fn scaled_fma(sources: &Floats) -> f64 {
    let (sum, exponent) = (sources.fma(), scale_exponent(sources.of));
    if sources.c.abs() >= 2.0 {
        return ldexp(sum, exponent);
    }
    let scaled = ldexp(sum, -exponent);
    // A denormal `f64` has now been rounded twice, which is wrong only if the first rounding made a tie.
    let lost_first = sources.a.mul_add(sources.b, sources.c - sum);
    let lost_second = sum - ldexp(scaled, exponent);
    let is_tie = lost_second.abs() == ldexp(1.0, exponent - 1075);
    match (is_tie && lost_first != 0.0, lost_first > 0.0, lost_second > 0.0) {
        (true, true, true) => scaled.next_up(),
        (true, false, false) => scaled.next_down(),
        _ => scaled,
    }
}

/// `v_div_fixup`: the quotient's sign, and the cases that the iterations cannot reach.
pub fn fix_up(&Floats { a: quotient, b: denominator, c: numerator, of, .. }: &Floats) -> f64 {
    let is_special = |value: f64| value == 0.0 || !value.is_finite();
    if is_special(numerator) || is_special(denominator) {
        return numerator / denominator;
    }
    let distance = biased_exponent(numerator, of) - biased_exponent(denominator, of);
    let magnitude = if distance < -of.bias() - of.mantissa_bits() as i32 {
        0.0
    } else if quotient.is_nan() {
        f64::INFINITY
    } else {
        quotient.abs()
    };
    if (numerator < 0.0) == (denominator < 0.0) { magnitude } else { -magnitude }
}
