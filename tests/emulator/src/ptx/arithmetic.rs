//! The instructions that make one value from others. Approximate ones are exact here.

use super::numbers::{Exact, Kind, Rounding, Type};
use std::cmp::Ordering::{self, Equal, Greater, Less};

/// It gets up to four operands, and the carry flag.
pub type Operation = Box<dyn Fn([u64; 4], &mut bool) -> u64>;

/// An opcode, cut at its dots.
pub struct Opcode<'a>(pub Vec<&'a str>);

impl Opcode<'_> {
    pub fn has(&self, word: &str) -> bool {
        self.0[1..].contains(&word)
    }

    pub fn find<T>(&self, named: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.0[1..].iter().find_map(|word| named(word))
    }
}

fn plain(compute: impl Fn([u64; 4]) -> u64 + 'static) -> Option<Operation> {
    Some(Box::new(move |operands, _| compute(operands)))
}

pub fn decode(name: &str, opcode: &Opcode) -> Option<Operation> {
    if let Some(lane) = opcode.find(|word| Type::named(word.strip_suffix("x2")?)) {
        return on_pairs(name, opcode, lane);
    }
    let ty = opcode.find(Type::named)?;
    match (name, ty.kind) {
        ("mov", _) => plain(|[a, ..]| a),
        ("selp", _) => plain(|[a, b, choice, _]| if choice & 1 == 1 { a } else { b }),
        ("exch", _) => plain(|[_, b, ..]| b),
        ("setp", _) => compare(opcode, ty),
        ("cvt", _) => convert(opcode, ty, Type::named(opcode.0.last()?)?),
        (_, Kind::Float { .. }) => on_floats(name, opcode, ty),
        ("add" | "addc" | "sub" | "subc" | "mul" | "mad" | "madc", _) => with_carry(name, opcode, ty),
        _ => on_integers(name, opcode, ty),
    }
}

fn on_pairs(name: &str, opcode: &Opcode, lane: Type) -> Option<Operation> {
    let single = decode(name, &Opcode(opcode.0.iter().map(|word| word.trim_end_matches("x2")).collect()))?;
    let joins_two = name == "cvt";
    Some(Box::new(move |operands, carry| {
        let [a, b, ..] = operands;
        let lanes =
            if joins_two { [[b; 4], [a; 4]] } else { [operands, operands.map(|pair| pair >> lane.bits)] };
        let [low, high] = lanes.map(|operands| lane.unsigned(single(operands, carry)));
        high << lane.bits | low
    }))
}

/// Reads a float, as `.ftz` may ask.
fn reader(opcode: &Opcode, ty: Type) -> impl Fn(u64) -> f64 + use<> {
    let flushes = opcode.has("ftz");
    move |register| ty.real(if flushes { ty.without_denormal(register) } else { register })
}

/// Writes a float, as the rounding, `.sat` and `.ftz` ask.
fn writer(opcode: &Opcode, ty: Type) -> impl Fn(Exact) -> u64 + use<> {
    let rounding = opcode.find(Rounding::named).unwrap_or(Rounding::Nearest);
    let (flushes, saturates) = (opcode.has("ftz"), opcode.has("sat"));
    move |result| {
        let clamped = Exact(if result.0 > 0.0 { result.0.min(1.0) } else { 0.0 }, 0.0);
        let bits = ty.encode(if saturates { clamped } else { result }, rounding);
        if flushes { ty.without_denormal(bits) } else { bits }
    }
}

fn compare(opcode: &Opcode, ty: Type) -> Option<Operation> {
    let relation = opcode.0[1];
    let accepted: &[Ordering] = match relation.strip_suffix('u').unwrap_or(relation) {
        "eq" => &[Equal],
        "ne" => &[Less, Greater],
        "lt" | "lo" => &[Less],
        "le" | "ls" => &[Less, Equal],
        "gt" | "hi" => &[Greater],
        "ge" | "hs" => &[Greater, Equal],
        "num" => &[Less, Equal, Greater],
        "nan" => &[],
        _ => return None,
    };
    let (real, if_unordered) = (reader(opcode, ty), relation.ends_with('u') || relation == "nan");
    plain(move |[a, b, ..]| {
        let order = match ty.kind {
            Kind::Float { .. } => real(a).partial_cmp(&real(b)),
            _ => Some(ty.integer(a).cmp(&ty.integer(b))),
        };
        order.map_or(if_unordered, |order| accepted.contains(&order)).into()
    })
}

fn convert(opcode: &Opcode, to: Type, from: Type) -> Option<Operation> {
    let (real, write, saturates) = (reader(opcode, from), writer(opcode, to), opcode.has("sat"));
    let whole = opcode.find(|word| Rounding::named(word.strip_suffix('i')?));
    let rounded = move |a| whole.map_or(real(a), |rounding| rounding.to_whole(real(a)));
    match (to.kind, from.kind) {
        (Kind::Float { .. }, Kind::Float { .. }) => plain(move |[a, ..]| write(Exact(rounded(a), 0.0))),
        (Kind::Float { .. }, _) => plain(move |[a, ..]| {
            let value = from.integer(a);
            write(Exact(value as f64, (value - value as f64 as i128) as f64))
        }),
        (_, Kind::Float { .. }) => plain(move |[a, ..]| match rounded(a) {
            value if value.is_nan() && (from.bits == 64 || to.bits == 64) => 1 << (to.bits - 1),
            value => to.saturate(value as i128),
        }),
        _ if saturates => plain(move |[a, ..]| to.saturate(from.integer(a))),
        _ => plain(move |[a, ..]| to.integer(from.integer(a) as u64) as u64),
    }
}

fn on_floats(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let is_nearest = opcode.find(Rounding::named).is_none_or(|rounding| rounding == Rounding::Nearest);
    let compute: fn(f64, f64, f64) -> Exact = match name {
        "add" => |a, b, _| Exact::sum(a, b),
        "sub" => |a, b, _| Exact::sum(a, -b),
        "mul" => |a, b, _| Exact(a * b, a.mul_add(b, -(a * b))),
        "fma" if ty.bits < 64 => |a, b, c| Exact::sum(a * b, c),
        _ if !is_nearest => return None,
        "fma" => |a, b, c| Exact(a.mul_add(b, c), 0.0),
        "div" => |a, b, _| Exact(a / b, 0.0),
        "rcp" => |a, _, _| Exact(1.0 / a, 0.0),
        "sqrt" => |a, _, _| Exact(a.sqrt(), 0.0),
        "rsqrt" => |a, _, _| Exact(1.0 / a.sqrt(), 0.0),
        "ex2" => |a, _, _| Exact(a.exp2(), 0.0),
        "lg2" => |a, _, _| Exact(a.log2(), 0.0),
        "abs" => |a, _, _| Exact(a.abs(), 0.0),
        "neg" => |a, _, _| Exact(-a, 0.0),
        "copysign" => |a, b, _| Exact(b.copysign(a), 0.0),
        "min" => |a, b, _| Exact(if a == b { std::cmp::min_by(a, b, f64::total_cmp) } else { a.min(b) }, 0.0),
        "max" => |a, b, _| Exact(if a == b { std::cmp::max_by(a, b, f64::total_cmp) } else { a.max(b) }, 0.0),
        _ => return None,
    };
    let (real, write) = (reader(opcode, ty), writer(opcode, ty));
    // A second type is that of all operands but the addend.
    let narrow = reader(opcode, Type::named(opcode.0.last()?)?);
    let (keeps_nan, is_fused) = (opcode.has("NaN"), name == "fma");
    plain(move |[a, b, c, _]| match [narrow(a), if is_fused { narrow(b) } else { real(b) }, real(c)] {
        [a, b, _] if keeps_nan && (a.is_nan() || b.is_nan()) => write(Exact(f64::NAN, 0.0)),
        [a, b, c] => write(compute(a, b, c)),
    })
}

/// Sums and products.
fn with_carry(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let result = if opcode.has("wide") { Type { bits: 2 * ty.bits, ..ty } } else { ty };
    let shift = if opcode.has("hi") { ty.bits } else { 0 };
    let (takes_carry, gives_carry) = (name.ends_with('c'), opcode.has("cc"));
    let (multiplies, subtracts) = (name.starts_with('m'), name.starts_with("sub"));
    Some(Box::new(move |[a, b, c, _], carry| {
        let product = || (ty.integer(a).wrapping_mul(ty.integer(b)) >> shift) as u64;
        let terms = if multiplies { [product(), c] } else { [a, b] };
        let [first, second] = terms.map(|term| i128::from(result.unsigned(term)));
        let second = second + i128::from(takes_carry && *carry);
        let total = if subtracts { first - second } else { first + second };
        if gives_carry {
            *carry = total >> result.bits != 0;
        }
        total as u64
    }))
}

fn on_integers(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let (value, bits) = (move |register| ty.integer(register), ty.bits);
    let joined = |low: u64, high: u64| high << 32 | u64::from(low as u32);
    let limit =
        if opcode.has("wrap") { |count| count as u32 % 32 } else { |count: u64| (count as u32).min(32) };
    match name {
        "and" => plain(|[a, b, ..]| a & b),
        "or" => plain(|[a, b, ..]| a | b),
        "xor" => plain(|[a, b, ..]| a ^ b),
        "not" => plain(|[a, ..]| !a),
        "neg" => plain(|[a, ..]| a.wrapping_neg()),
        "abs" => plain(move |[a, ..]| value(a).unsigned_abs() as u64),
        "min" => plain(move |[a, b, ..]| value(a).min(value(b)) as u64),
        "max" => plain(move |[a, b, ..]| value(a).max(value(b)) as u64),
        "div" => plain(move |[a, b, ..]| value(a).checked_div(value(b)).unwrap_or(-1) as u64),
        "rem" => plain(move |[a, b, ..]| value(a).checked_rem(value(b)).unwrap_or(-1) as u64),
        "shl" => plain(|[a, count, ..]| a.checked_shl(count as u32).unwrap_or(0)),
        "shr" => plain(move |[a, count, ..]| (value(a) >> (count as u32).min(bits)) as u64),
        "shf" if opcode.has("l") => plain(move |[a, b, count, _]| joined(a, b) << limit(count) >> 32),
        "shf" => plain(move |[a, b, count, _]| joined(a, b) >> limit(count)),
        "popc" => plain(move |[a, ..]| ty.unsigned(a).count_ones().into()),
        "clz" => plain(move |[a, ..]| (ty.unsigned(a).leading_zeros() + bits - 64).into()),
        "brev" => plain(move |[a, ..]| a.reverse_bits() >> (64 - bits)),
        "cas" => plain(move |[old, expected, new, _]| if value(old) == value(expected) { new } else { old }),
        "inc" => plain(move |[old, most, ..]| if value(old) >= value(most) { 0 } else { old + 1 }),
        "dec" => {
            plain(move |[old, most, ..]| if old == 0 || value(old) > value(most) { most } else { old - 1 })
        }
        "bfe" => plain(move |[a, start, length, _]| match u32::from(length as u8).min(bits) {
            0 => 0,
            bits => Type { bits, ..ty }.integer((value(a) >> (start as u8).min(64)) as u64) as u64,
        }),
        "bfi" => plain(|[field, base, start, length]| {
            let start = (start as u8).min(64);
            let mask = (((1u128 << (length as u8).min(64)) - 1) << start) as u64;
            base & !mask | (u128::from(field) << start) as u64 & mask
        }),
        "prmt" if opcode.0.len() == 2 => plain(move |[a, b, choices, _]| {
            let byte = |index: usize| {
                let choice = choices >> (4 * index);
                let byte = (joined(a, b) >> (8 * (choice & 7))) as i8;
                (if choice & 8 == 0 { byte } else { byte >> 7 }) as u8
            };
            u32::from_le_bytes(std::array::from_fn(byte)).into()
        }),
        _ => None,
    }
}
