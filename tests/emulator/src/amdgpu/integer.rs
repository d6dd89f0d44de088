//! Integer arithmetic, for the scalar and the vector ALU.
//!
//! Sources are extended as their types say, and results are exact. The caller truncates them,
//! saturates them, or takes a carry from them.

use super::number::{Kind, Type, bit_field, ones, sign_extend};

#[derive(Clone, Copy)]
pub struct Integers {
    pub a: i128,
    pub b: i128,
    pub c: i128,
    /// The type that ends the opcode.
    pub of: Type,
}

pub type Formula = fn(&Integers) -> i128;

impl Integers {
    /// The hardware uses only the low bits of a shift amount.
    fn amount(&self, value: i128) -> u32 {
        value as u32 & (self.of.bits - 1)
    }

    /// The first source, moved to the top of 64 bits.
    fn left_aligned(&self) -> u64 {
        (self.a as u64) << (64 - self.of.bits)
    }

    /// A bit field of the first source, extended as the type says.
    pub fn extract(&self, first: i128, width: u32) -> i128 {
        if width == 0 {
            return 0;
        }
        Type { bits: width.min(self.of.bits), ..self.of }.integer((self.a >> self.amount(first)) as u64)
    }

    /// The first two sources as one number, with the first on top.
    fn joined(&self) -> u64 {
        (self.a << 32 | self.b) as u64
    }
}

/// The number of sources, and the formula. Where generations name an opcode differently, both are here.
pub fn formula(stem: &str) -> Option<(usize, Formula)> {
    Some(match stem {
        "mov" | "sext" => (1, |s| s.a),
        "not" => (1, |s| !s.a),
        "abs" => (1, |s| s.a.abs()),
        "brev" | "bfrev" => (1, |s| s.left_aligned().reverse_bits().into()),
        "bcnt0" => (1, |s| (s.of.bits - s.a.count_ones()).into()),
        "bcnt1" => (1, |s| s.a.count_ones().into()),
        "ff1" | "ffbl" | "ctz" => (1, |s| if s.a == 0 { -1 } else { s.a.trailing_zeros().into() }),
        "flbit" | "ffbh" | "clz" | "cls" => (1, first_significant_bit),
        "bitreplicate" => (1, |s| (0..32).map(|bit| (s.a >> bit & 1) * (3 << (2 * bit))).sum()),

        "add" | "add_nc" => (2, |s| s.a + s.b),
        "sub" | "sub_nc" => (2, |s| s.a - s.b),
        "absdiff" => (2, |s| s.of.integer((s.a - s.b) as u64).abs()),
        "mul" | "mul_lo" => (2, |s| s.a * s.b),
        "mul_hi" => (2, |s| (s.a * s.b) >> 32),
        "min" => (2, |s| s.a.min(s.b)),
        "max" => (2, |s| s.a.max(s.b)),
        "and" => (2, |s| s.a & s.b),
        "or" => (2, |s| s.a | s.b),
        "xor" => (2, |s| s.a ^ s.b),
        "nand" => (2, |s| !(s.a & s.b)),
        "nor" => (2, |s| !(s.a | s.b)),
        "xnor" => (2, |s| !(s.a ^ s.b)),
        "andn1" | "and_not0" => (2, |s| !s.a & s.b),
        "andn2" | "and_not1" => (2, |s| s.a & !s.b),
        "orn1" | "or_not0" => (2, |s| !s.a | s.b),
        "orn2" | "or_not1" => (2, |s| s.a | !s.b),
        "lshl" => (2, |s| s.a << s.amount(s.b)),
        "lshr" | "ashr" => (2, |s| s.a >> s.amount(s.b)),
        "bfm" => (2, |s| i128::from(ones(s.amount(s.a))) << s.amount(s.b)),
        "bcnt" => (2, |s| i128::from(s.a.count_ones()) + s.b),
        "lshl1_add" => (2, |s| (s.a << 1) + s.b),
        "lshl2_add" => (2, |s| (s.a << 2) + s.b),
        "lshl3_add" => (2, |s| (s.a << 3) + s.b),
        "lshl4_add" => (2, |s| (s.a << 4) + s.b),

        "addc" | "add_co_ci" | "add3" => (3, |s| s.a + s.b + s.c),
        "subb" | "sub_co_ci" => (3, |s| s.a - s.b - s.c),
        "cndmask" => (3, |s| if s.c == 0 { s.a } else { s.b }),
        "cselect" => (3, |s| if s.c == 0 { s.b } else { s.a }),
        "mad" => (3, |s| s.a * s.b + s.c),
        "sad" => (3, sum_of_differences),
        "lerp" => (3, |s| (0..32).step_by(8).map(|at| byte_average(s, at) << at).sum()),
        "min3" => (3, |s| s.a.min(s.b).min(s.c)),
        "max3" => (3, |s| s.a.max(s.b).max(s.c)),
        "med3" => (3, |s| s.c.clamp(s.a.min(s.b), s.a.max(s.b))),
        "minmax" => (3, |s| s.a.min(s.b).max(s.c)),
        "maxmin" => (3, |s| s.a.max(s.b).min(s.c)),
        "or3" => (3, |s| s.a | s.b | s.c),
        "xor3" => (3, |s| s.a ^ s.b ^ s.c),
        "and_or" => (3, |s| s.a & s.b | s.c),
        "xad" => (3, |s| (s.a ^ s.b) + s.c),
        "lshl_or" => (3, |s| s.a << s.amount(s.b) | s.c),
        "lshl_add" => (3, |s| (s.a << s.amount(s.b)).wrapping_add(s.c)),
        "add_lshl" => (3, |s| (s.a + s.b) << s.amount(s.c)),
        "bfe" => (3, |s| s.extract(s.b, s.amount(s.c))),
        "bfi" => (3, |s| s.a & s.b | !s.a & s.c),
        "alignbit" => (3, |s| (s.joined() >> (s.c & 31)).into()),
        "alignbyte" => (3, |s| (s.joined() >> (8 * (s.c & 3))).into()),
        "perm" => {
            (3, |s| (0..32).step_by(8).map(|at| select_byte(s.joined(), (s.c >> at) as u8) << at).sum())
        }
        _ => return None,
    })
}

/// Counted from the top, the first bit that is set, or for a signed type that differs from the sign.
fn first_significant_bit(sources: &Integers) -> i128 {
    let a = if sources.a < 0 { !sources.a } else { sources.a };
    if a == 0 { -1 } else { Integers { a, ..*sources }.left_aligned().leading_zeros().into() }
}

fn byte_average(s: &Integers, at: usize) -> i128 {
    ((s.a >> at & 0xff) + (s.b >> at & 0xff) + (s.c >> at & 1)) >> 1
}

fn select_byte(bytes: u64, selector: u8) -> i128 {
    let selector = u32::from(selector);
    let byte = match selector {
        0..8 => bit_field(bytes, 8 * selector, 8),
        8..12 => bit_field(bytes, 16 * (selector - 8) + 15, 1) * 0xff,
        12 => 0,
        _ => 0xff,
    };
    byte.into()
}

/// The elements of a packed 32-bit source.
fn elements(packed: i128, of: Type) -> impl Iterator<Item = i128> {
    (0..32).step_by(of.bits as usize).map(move |at| of.integer((packed >> at) as u64))
}

fn sum_of_differences(s: &Integers) -> i128 {
    elements(s.a, s.of).zip(elements(s.b, s.of)).map(|(a, b)| (a - b).abs()).sum::<i128>() + s.c
}

fn dot_product(s: &Integers, is_signed: [bool; 2]) -> i128 {
    let [a, b] = is_signed
        .map(|is_signed| Type { kind: if is_signed { Kind::Signed } else { Kind::Unsigned }, ..s.of });
    elements(s.a, a).zip(elements(s.b, b)).map(|(a, b)| a * b).sum::<i128>() + s.c
}

/// A dot product, by which of its two packed sources are signed.
pub fn dot_formula(is_signed: [bool; 2]) -> Formula {
    match is_signed {
        [false, false] => |s| dot_product(s, [false, false]),
        [false, true] => |s| dot_product(s, [false, true]),
        [true, false] => |s| dot_product(s, [true, false]),
        [true, true] => |s| dot_product(s, [true, true]),
    }
}

/// The value of a 16-bit immediate.
pub fn immediate16(bits: u64, of: Type) -> u64 {
    if of.kind == Kind::Signed { sign_extend(bits, 16) as u64 } else { bits & 0xffff }
}

/// For which outcomes a comparison holds: less, equal, greater and unordered, from bit 0.
#[derive(Clone, Copy)]
pub struct Predicate(u8);

impl Predicate {
    pub fn named(name: &str) -> Option<Self> {
        let name = match name {
            "ne" => "lg",
            "t" => "tru",
            _ => name,
        };
        let names = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";
        Some(Self(names.split(' ').position(|known| known == name)? as u8))
    }

    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let bit = a.partial_cmp(&b).map_or(3, |ordering| ordering as i8 + 1);
        self.0 >> bit & 1 == 1
    }
}
