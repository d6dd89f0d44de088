//! Operand types, and conversions between their bits and their values.

use super::Result;

pub fn ones(bits: u32) -> u64 {
    if bits >= 64 { u64::MAX } else { (1 << bits) - 1 }
}

pub fn bit_field(value: u64, first: u32, width: u32) -> u64 {
    value >> first & ones(width)
}

pub fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

pub fn from_le_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// `value * 2^exponent`, rounded once.
pub fn ldexp(value: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    if (-1022..=1023).contains(&exponent) {
        return value * power(exponent);
    }
    let (mantissa, own) = frexp(value);
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    mantissa * power(total / 2) * power(total - total / 2)
}

/// A mantissa from 0.5 up to 1, and an exponent. Zeros, infinities and NaNs have the exponent 0.
pub fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let shift = if value.is_subnormal() { 64 } else { 0 };
    let bits = ldexp(value, shift).to_bits();
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), bit_field(bits, 52, 11) as i32 - 1022 - shift)
}

pub fn is_signaling(value: f64) -> bool {
    value.is_nan() && value.to_bits() & 1 << 51 == 0
}

/// The MODE register.
#[derive(Clone, Copy)]
pub struct Mode(u32);

impl Mode {
    pub fn new(bits: u32) -> Result<Self> {
        if bits & 0xf != 0 {
            return Err("unknown rounding mode: only rounding to nearest is modelled".into());
        }
        if bits >> 10 != 0 {
            return Err(format!("unknown bits in the MODE register: {bits:#x}"));
        }
        Ok(Self(bits))
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    fn denormal_bits(self, of: Type) -> u32 {
        self.0 >> if of == Type::F32 { 4 } else { 6 }
    }

    pub fn flushes_inputs(self, of: Type) -> bool {
        self.denormal_bits(of) & 1 == 0
    }

    pub fn flushes_results(self, of: Type) -> bool {
        self.denormal_bits(of) & 2 == 0
    }

    pub fn flushing_f32(self) -> Self {
        Self(self.0 & !0x30)
    }

    pub fn keeping_denormals(self) -> Self {
        Self(self.0 | 0xf0)
    }

    pub fn dx10_clamp(self) -> bool {
        self.0 & 1 << 8 != 0
    }

    pub fn ieee(self) -> bool {
        self.0 & 1 << 9 != 0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

impl Type {
    pub const U16: Self = Self { kind: Kind::Unsigned, bits: 16 };
    pub const U32: Self = Self { kind: Kind::Unsigned, bits: 32 };
    pub const U64: Self = Self { kind: Kind::Unsigned, bits: 64 };
    pub const I32: Self = Self { kind: Kind::Signed, bits: 32 };
    pub const F16: Self = Self { kind: Kind::Float, bits: 16 };
    pub const F32: Self = Self { kind: Kind::Float, bits: 32 };
    pub const F64: Self = Self { kind: Kind::Float, bits: 64 };

    pub fn named(word: &str) -> Option<Self> {
        let (letter, bits) = word.split_at_checked(1)?;
        let kind = match (letter, bits) {
            ("b" | "u", "4" | "8" | "16" | "24" | "32" | "64") => Kind::Unsigned,
            ("i", "4" | "8" | "16" | "24" | "32" | "64") => Kind::Signed,
            ("f", "16" | "32" | "64") => Kind::Float,
            _ => return None,
        };
        Some(Self { kind, bits: bits.parse().ok()? })
    }

    /// Splits an opcode such as `mad_u64_u32` into its stem, its result's type and its sources' type.
    pub fn split_opcode(opcode: &str) -> Option<(&str, Self, Self)> {
        let (rest, last) = opcode.rsplit_once('_')?;
        let source = Self::named(last)?;
        if let Some((stem, word)) = rest.rsplit_once('_')
            && let Some(result) = Self::named(word)
        {
            return Some((stem, result, source));
        }
        Some((rest, source, source))
    }

    pub fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits - 1)
    }

    #[inline(always)]
    pub fn integer(self, bits: u64) -> i128 {
        match self.kind {
            Kind::Signed => sign_extend(bits, self.bits).into(),
            _ => (bits & ones(self.bits)).into(),
        }
    }

    pub fn saturate(self, value: i128) -> i128 {
        match self.kind {
            Kind::Signed => value.clamp(-i128::from(self.sign_bit()), i128::from(self.sign_bit()) - 1),
            _ => value.clamp(0, ones(self.bits).into()),
        }
    }

    pub fn mantissa_bits(self) -> u32 {
        match self.bits {
            16 => 10,
            32 => 23,
            _ => 52,
        }
    }

    fn infinity(self) -> u64 {
        ones(self.bits - 1) & !ones(self.mantissa_bits())
    }

    pub fn bias(self) -> i32 {
        (self.infinity() >> self.mantissa_bits() >> 1) as i32
    }

    pub fn smallest_normal(self) -> f64 {
        ldexp(1.0, 1 - self.bias())
    }

    /// Replaces a denormal with a zero of the same sign.
    pub fn flush(self, bits: u64) -> u64 {
        if self.is_float() && bits & self.infinity() == 0 { bits & self.sign_bit() } else { bits }
    }

    /// The exact value. A NaN keeps its payload, and stays signaling if it is.
    #[inline]
    pub fn real(self, bits: u64) -> f64 {
        if !self.is_float() {
            return self.integer(bits) as i64 as f64;
        }
        if self.bits == 64 {
            return f64::from_bits(bits);
        }
        let width = self.mantissa_bits();
        let (mantissa, exponent) = (bits & ones(width), ((bits & self.infinity()) >> width) as i32);
        let magnitude = if bits & self.infinity() == self.infinity() {
            f64::from_bits(0x7ff << 52 | mantissa << (52 - width))
        } else {
            let significand = if exponent == 0 { mantissa } else { mantissa | 1 << width };
            ldexp(significand as f64, exponent.max(1) - self.bias() - width as i32)
        };
        if bits & self.sign_bit() == 0 { magnitude } else { -magnitude }
    }

    /// The bits of the nearest float, with a NaN made quiet. An integer is truncated, and saturates.
    #[inline]
    pub fn round(self, value: f64) -> u64 {
        if !self.is_float() {
            return self.saturate((value as i64).into()) as u64 & ones(self.bits);
        }
        let width = self.mantissa_bits();
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        if value.is_nan() {
            return sign | self.infinity() | 1 << (width - 1) | (value.to_bits() & ones(52)) >> (52 - width);
        }
        match self.bits {
            64 => value.to_bits(),
            32 => (value as f32).to_bits().into(),
            _ => {
                let magnitude = value.abs().min(65536.0);
                let exponent = frexp(magnitude.max(self.smallest_normal())).1;
                let significand = ldexp(magnitude, 11 - exponent).round_ties_even() as u64;
                sign | ((((exponent + 13) as u64) << 10) + significand)
            }
        }
    }
}
