//! PTX's types. A register holds the bits of any of them.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float { mantissa: u32 },
}

#[derive(Clone, Copy)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn named(word: &str) -> Option<Self> {
        let all = [("rn", Self::Nearest), ("rz", Self::Zero), ("rm", Self::Down), ("rp", Self::Up)];
        all.into_iter().find(|(name, _)| *name == word).map(|(_, rounding)| rounding)
    }

    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

/// The nearest `f64` to a result, and a number with the sign of what that leaves out.
#[derive(Clone, Copy)]
pub struct Exact(pub f64, pub f64);

impl Exact {
    pub fn sum(a: f64, b: f64) -> Self {
        let sum = a + b;
        Self(sum, if a.abs() > b.abs() { b - (sum - a) } else { a - (sum - b) })
    }
}

impl Type {
    pub fn named(word: &str) -> Option<Self> {
        let (kind, bits) = match word {
            "pred" => (Kind::Unsigned, 1),
            "bf16" => (Kind::Float { mantissa: 7 }, 16),
            "f16" => (Kind::Float { mantissa: 10 }, 16),
            "f32" => (Kind::Float { mantissa: 23 }, 32),
            "f64" => (Kind::Float { mantissa: 52 }, 64),
            _ if word.starts_with('s') => (Kind::Signed, word[1..].parse().ok()?),
            _ => (Kind::Unsigned, word.strip_prefix(['b', 'u'])?.parse().ok()?),
        };
        if matches!(bits, 1 | 8 | 16 | 32 | 64) { Some(Self { kind, bits }) } else { None }
    }

    pub fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub fn unsigned(self, register: u64) -> u64 {
        register & u64::MAX >> (64 - self.bits)
    }

    pub fn integer(self, register: u64) -> i128 {
        match self.kind {
            Kind::Signed => ((register << (64 - self.bits)) as i64 >> (64 - self.bits)).into(),
            _ => self.unsigned(register).into(),
        }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let least = if self.kind == Kind::Signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(least, least + (1 << self.bits) - 1) as u64
    }

    /// The mantissa's width, the exponent's bias, and the bits of infinity.
    fn format(self) -> (u32, i32, u64) {
        let Kind::Float { mantissa } = self.kind else { panic!("it is not a float") };
        let exponent = self.bits - 1 - mantissa;
        (mantissa, (1 << (exponent - 1)) - 1, ((1 << exponent) - 1) << mantissa)
    }

    pub fn without_denormal(self, register: u64) -> u64 {
        if register & self.format().2 == 0 { register & 1 << (self.bits - 1) } else { register }
    }

    pub fn real(self, register: u64) -> f64 {
        match self.format() {
            (52, ..) => f64::from_bits(register),
            (23, ..) => f32::from_bits(register as u32).into(),
            (7, ..) => f32::from_bits((register as u32) << 16).into(),
            (.., infinity) => {
                let size = register & 0x7fff;
                let special = if size >= infinity { 0x7ff << 52 } else { 0 };
                f64::from_bits((register >> 15 & 1) << 63 | special | size << 42) * 2f64.powi(1023 - 15)
            }
        }
    }

    /// Rounds once.
    pub fn encode(self, Exact(value, rest): Exact, rounding: Rounding) -> u64 {
        let (mantissa, bias, infinity) = self.format();
        let sign = u64::from(value.is_sign_negative()) << (self.bits - 1);
        let (is_away, is_nearest) = match rounding {
            Rounding::Nearest => (false, true),
            Rounding::Zero => (false, false),
            Rounding::Down | Rounding::Up => ((rounding == Rounding::Down) == (sign != 0), false),
        };
        match value {
            _ if value.is_nan() => return u64::MAX >> (65 - self.bits),
            _ if value.is_infinite() => return sign | infinity,
            _ if self.bits == 64 && is_nearest => return value.to_bits(),
            _ => {}
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).max(1 - bias);
        let units =
            value.abs() / f64::from_bits(((exponent + 1023) as u64) << 52) * (1u64 << mantissa) as f64;
        let below = (((exponent + bias - 1) as u64) << mantissa) + units as u64;
        let (fraction, beyond) = (units.fract(), if sign == 0 { rest } else { -rest });
        let size = match (is_nearest, is_away) {
            (true, _) if fraction == 0.5 => {
                below + u64::from(beyond > 0.0 || (beyond == 0.0 && below & 1 == 1))
            }
            (true, _) => below + u64::from(fraction > 0.5),
            (_, true) => below + u64::from(fraction > 0.0 || beyond > 0.0),
            _ => below - u64::from(fraction == 0.0 && beyond < 0.0),
        };
        sign | size.min(if is_nearest || is_away { infinity } else { infinity - 1 })
    }
}
