//! Floating-point arithmetic. Sources are widened to `f64`, and the caller rounds the result to its
//! type. Instructions that the hardware approximates are correctly rounded here.

use super::division;
use super::number::{Mode, Type, bit_field, frexp, is_signaling, ldexp};
use std::f64::consts::TAU;

pub struct Floats {
    pub a: f64,
    pub b: f64,
    pub c: f64,
    /// The type that the formula's result is rounded to.
    pub of: Type,
    pub mode: Mode,
}

pub type Formula = fn(&Floats) -> f64;

impl Floats {
    /// In IEEE mode a signaling NaN wins; otherwise any NaN loses. -0 is less than +0.
    fn choose(&self, a: f64, b: f64, wants_less: bool) -> f64 {
        let quiet = |nan: f64| f64::from_bits(nan.to_bits() | 1 << 51);
        if self.mode.ieee() && (is_signaling(a) || is_signaling(b)) {
            quiet(if is_signaling(a) { a } else { b })
        } else if a.is_nan() {
            b
        } else if b.is_nan() || a.total_cmp(&b).is_lt() == wants_less {
            a
        } else {
            b
        }
    }

    fn min(&self, a: f64, b: f64) -> f64 {
        self.choose(a, b, true)
    }

    fn max(&self, a: f64, b: f64) -> f64 {
        self.choose(a, b, false)
    }

    /// Any NaN wins, as IEEE 754-2019 has it.
    fn choose_of_three(&self, wants_less: bool) -> f64 {
        let nan = [self.a, self.b, self.c].into_iter().find(|value| value.is_nan());
        nan.unwrap_or(self.choose(self.choose(self.a, self.b, wants_less), self.c, wants_less))
    }

    fn median(&self) -> f64 {
        let Self { a, b, c, .. } = *self;
        if a.is_nan() || b.is_nan() || c.is_nan() {
            return self.min(self.min(a, b), c);
        }
        self.max(self.min(a, b), self.min(self.max(a, b), c))
    }

    /// A value that rounds to the type as the exact `a * b + c` does.
    pub fn fma(&self) -> f64 {
        let fma = if self.of == Type::F64 { f64::mul_add } else { crate::narrow_fma };
        fma(self.a, self.b, self.c)
    }

    /// The product is rounded, and flushed if it is a denormal.
    fn mad(&self) -> f64 {
        self.of.real(self.of.flush(self.of.round(self.a * self.b))) + self.c
    }

    fn fract(&self) -> f64 {
        let below_one = 1.0 - ldexp(1.0, -1 - self.of.mantissa_bits() as i32);
        let fraction = self.a - self.a.floor();
        if fraction > below_one { below_one } else { fraction }
    }
}

/// The number of sources, and the formula.
pub fn formula(stem: &str) -> Option<(usize, Formula)> {
    Some(match stem {
        "cvt" => (1, |s| s.a),
        "floor" | "cvt_flr" | "cvt_floor" => (1, |s| s.a.floor()),
        "cvt_rpi" | "cvt_nearest" => (1, |s| (s.a + 0.5).floor()),
        "ceil" => (1, |s| s.a.ceil()),
        "trunc" => (1, |s| s.a.trunc()),
        "rndne" => (1, |s| s.a.round_ties_even()),
        "fract" => (1, Floats::fract),
        "frexp_mant" => (1, |s| frexp(s.a).0),
        "frexp_exp" => (1, |s| frexp(s.a).1.into()),
        "rcp" | "rcp_iflag" => (1, |s| 1.0 / s.a),
        "rsq" => (1, |s| 1.0 / s.a.sqrt()),
        "sqrt" => (1, |s| s.a.sqrt()),
        "exp" => (1, |s| s.a.exp2()),
        "log" => (1, |s| s.a.log2()),
        "sin" => (1, |s| sine_of_turns(s.a)),
        "cos" => (1, |s| sine_of_turns(0.25 - (s.a % 1.0).abs())),

        "add" => (2, |s| s.a + s.b),
        "sub" => (2, |s| s.a - s.b),
        "mul" => (2, |s| s.a * s.b),
        "mul_legacy" | "mul_dx9_zero" => (2, |s| if s.a == 0.0 || s.b == 0.0 { 0.0 } else { s.a * s.b }),
        "min" => (2, |s| s.min(s.a, s.b)),
        "max" => (2, |s| s.max(s.a, s.b)),
        "ldexp" => (2, |s| ldexp(s.a, s.b as i32)),
        "trig_preop" => (2, |s| segment_of_two_over_pi(s.a, s.b as u32)),

        "fma" => (3, Floats::fma),
        "mad" => (3, Floats::mad),
        "min3" => (3, |s| s.min(s.min(s.a, s.b), s.c)),
        "max3" => (3, |s| s.max(s.max(s.a, s.b), s.c)),
        "minmax" => (3, |s| s.max(s.min(s.a, s.b), s.c)),
        "maxmin" => (3, |s| s.min(s.max(s.a, s.b), s.c)),
        "minimum3" => (3, |s| s.choose_of_three(true)),
        "maximum3" => (3, |s| s.choose_of_three(false)),
        "med3" => (3, Floats::median),
        "div_fixup" => (3, division::fix_up),
        _ => return None,
    })
}

/// Whether the `f32` form flushes denormals whatever the mode says.
pub fn always_flushes(stem: &str) -> bool {
    ["mad", "rcp", "rcp_iflag", "rsq", "sqrt", "exp", "log"].contains(&stem)
}

/// A conversion to `f16` that rounds towards zero.
pub fn truncate_to_half(sources: &Floats) -> f64 {
    let nearest = Type::F16.round(sources.a);
    Type::F16.real(nearest - u64::from(Type::F16.real(nearest).abs() > sources.a.abs()))
}

/// From the bits of an `f32`, to the nearest and ties to even.
pub fn round_to_bfloat(bits: u32) -> u32 {
    if f32::from_bits(bits).is_nan() { bits >> 16 | 0x40 } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
}

/// The bit that stands for a value in the mask of `v_cmp_class`.
pub fn class(value: f64, of: Type) -> u32 {
    if value.is_nan() {
        return u32::from(!is_signaling(value));
    }
    let steps = [value != 0.0, value.abs() >= of.smallest_normal(), value.is_infinite()];
    let distance_from_zero: u32 = steps.into_iter().map(u32::from).sum();
    if value.is_sign_negative() { 5 - distance_from_zero } else { 6 + distance_from_zero }
}

fn sine_of_turns(turns: f64) -> f64 {
    let within_turn = turns % 1.0;
    if turns != 0.0 && within_turn % 0.5 == 0.0 { 0.0 } else { (within_turn * TAU).sin() }
}

/// The first 1,200 bits of the fraction of 2/π, in hexadecimal.
const TWO_OVER_PI: &[u8] = b"\
    A2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163ABDEBBC561B7246E3A424DD2E006492EEA09D1921CFE1D\
    EB1CB129A73EE88235F52EBB4484E99C7026B45F7E413991D639835339F49C845F8BBDF9283B1FF897FFDE05980FEF2F118B\
    5A0A6D1F6D367ECF27CB09B74F463F669E5FEA2D7527BAC7EBE5F17B3D0739F78A5292EA6BFB5FB11F8D5D0856033046FC7B";

/// 53 bits of 2/π, starting where they matter to the range reduction of `value`.
fn segment_of_two_over_pi(value: f64, segment: u32) -> f64 {
    let exponent = bit_field(value.to_bits(), 52, 11) as usize;
    let first = segment as usize % 32 * 53 + exponent.saturating_sub(1077);
    let mut bits = 0;
    for at in first..first + 53 {
        let digit = TWO_OVER_PI.get(at / 4).and_then(|&digit| char::from(digit).to_digit(16)).unwrap_or(0);
        bits = bits << 1 | u64::from(digit >> (3 - at % 4) & 1);
    }
    ldexp(bits as f64, if exponent >= 1968 { 128 } else { 0 } - 53 - first as i32)
}
