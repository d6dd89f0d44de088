//! What each atomic instruction stores.

use super::float::{self, Floats};
use super::integer::{self, Integers};
use super::number::{Kind, Mode, Type, bit_field};

#[derive(Clone, Copy)]
enum Update {
    /// Its sources are the old value, the data, and the value to compare with.
    Integer(integer::Formula),
    Float(float::Formula),
    AddHalves,
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub of: Type,
    /// Whether it takes a second value, as a compare-and-swap does.
    pub has_second: bool,
    update: Update,
}

impl Atomic {
    /// Takes GFX9's names, such as `smin_x2`, and typed ones, such as `min_i64`.
    pub fn named(name: &str) -> Option<Self> {
        let (stem, mut of) = match Type::split_opcode(name) {
            Some((stem, _, of)) => (stem, of),
            None => name.strip_suffix("_x2").map_or((name, Type::U32), |stem| (stem, Type::U64)),
        };
        if stem == "smin" || stem == "smax" {
            of.kind = Kind::Signed;
        }
        let has_second = ["cmpswap", "cmpst", "cmpstore", "mskor"].contains(&stem);
        let update = match stem {
            "pk_add" if of == Type::F16 => {
                of = Type::U32;
                Update::AddHalves
            }
            "add" | "min" | "max" if of.is_float() => Update::Float(float::formula(stem)?.1),
            _ if of.is_float() => return None,
            "add" | "sub" | "and" | "or" | "xor" | "min" | "max" => {
                Update::Integer(integer::formula(stem)?.1)
            }
            "smin" | "umin" | "smax" | "umax" => Update::Integer(integer::formula(&stem[1..])?.1),
            "swap" | "wrxchg" | "storexchg" => Update::Integer(|s| s.b),
            "cmpswap" | "cmpstore" => Update::Integer(|s| if s.a == s.c { s.b } else { s.a }),
            // Before GFX11, LDS takes the value to compare with first.
            "cmpst" => Update::Integer(|s| if s.a == s.b { s.c } else { s.a }),
            "mskor" => Update::Integer(|s| s.a & !s.b | s.c),
            "rsub" => Update::Integer(|s| s.b - s.a),
            "csub" => Update::Integer(|s| (s.a - s.b).max(0)),
            "inc" => Update::Integer(|s| if s.a >= s.b { 0 } else { s.a + 1 }),
            "dec" => Update::Integer(|s| if s.a == 0 || s.a > s.b { s.b } else { s.a - 1 }),
            _ => return None,
        };
        Some(Self { of, has_second, update })
    }

    pub fn apply(self, old: u64, data: u64, second: u64, mode: Mode) -> u64 {
        let of = self.of;
        match self.update {
            Update::Integer(formula) => {
                formula(&Integers { a: of.integer(old), b: of.integer(data), c: of.integer(second), of })
                    as u64
            }
            Update::Float(formula) => {
                of.round(formula(&Floats { a: of.real(old), b: of.real(data), c: 0.0, of, mode }))
            }
            Update::AddHalves => {
                let half = |bits, at| Type::F16.real(bit_field(bits, at, 16));
                let sum = |at| Type::F16.round(half(old, at) + half(data, at)) << at;
                sum(0) | sum(16)
            }
        }
    }
}
