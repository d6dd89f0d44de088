//! The instructions that make one value from others.

use super::floats;
use super::numbers::{Kind, Type};
use super::opcode::Opcode;
use std::cmp::Ordering::{self, Equal, Greater, Less};

/// It gets up to four operands, and the carry flag.
pub type Operation = Box<dyn Fn([u64; 4], &mut bool) -> u64>;

pub fn plain(compute: impl Fn([u64; 4]) -> u64 + 'static) -> Option<Operation> {
    Some(Box::new(move |operands, _| compute(operands)))
}

/// Decodes an instruction that has `count` operands besides its results.
pub fn decode_with_operands(name: &str, opcode: &Opcode, count: usize) -> Option<Operation> {
    let operation = decode(name, opcode)?;
    let expected = match name {
        "min" | "max" if count == 3 && opcode.has("f32") => {
            return Some(Box::new(move |[a, b, c, _], carry| {
                let first = operation([a, b, 0, 0], carry);
                operation([first, c, 0, 0], carry)
            }));
        }
        "cvt" => 1 + usize::from(opcode.is_paired),
        "setp" => 2 + usize::from(opcode.one_of(&COMBINATIONS).is_some()),
        "mov" | "not" | "cnot" | "neg" | "abs" | "popc" | "clz" | "brev" | "bfind" | "testp" => 1,
        "rcp" | "sqrt" | "rsqrt" | "ex2" | "lg2" | "sin" | "cos" | "tanh" => 1,
        "selp" | "fma" | "mad" | "madc" | "mad24" | "sad" | "shf" | "bfe" | "prmt" => 3,
        "bfi" | "lop3" => 4,
        _ => 2,
    };
    if count == expected { Some(operation) } else { None }
}

/// `name` is the opcode's own, or the operation of an atomic or a reduction.
pub fn decode(name: &str, opcode: &Opcode) -> Option<Operation> {
    let ty = opcode.find(Type::named)?;
    let single = match (name, ty.kind) {
        ("mov", _) => plain(|[a, ..]| a),
        ("selp", _) => plain(|[a, b, choice, _]| if choice & 1 == 1 { a } else { b }),
        ("exch", _) => plain(|[_, b, ..]| b),
        ("setp", _) => compare(opcode, ty),
        ("cvt", _) => floats::convert(opcode, ty, opcode.find_last(Type::named)?),
        (_, Kind::Float { .. }) => floats::decode(name, opcode, ty),
        ("add" | "addc" | "sub" | "subc" | "mul" | "mad" | "madc" | "mul24" | "mad24", _) => {
            with_carry(name, opcode, ty)
        }
        _ => on_integers(name, opcode, ty),
    }?;
    Some(if opcode.is_paired { on_pairs(single, ty, name == "cvt") } else { single })
}

fn on_pairs(single: Operation, lane: Type, joins_two: bool) -> Operation {
    Box::new(move |operands, carry| {
        let [a, b, ..] = operands;
        let lanes =
            if joins_two { [[b; 4], [a; 4]] } else { [operands, operands.map(|pair| pair >> lane.bits)] };
        let [low, high] = lanes.map(|operands| lane.unsigned(single(operands, carry)));
        high << lane.bits | low
    })
}

/// How `setp` may combine a comparison with a third operand.
const COMBINATIONS: [&str; 3] = ["and", "or", "xor"];

/// The orders for which a comparison holds, and whether it holds for a NaN.
fn relation(word: &str) -> Option<(&'static [Ordering], bool)> {
    let accepted: &[Ordering] = match word.strip_suffix('u').unwrap_or(word) {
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
    Some((accepted, word.ends_with('u') || word == "nan"))
}

/// The second predicate is in bit 16: the other lane's for a pair, or else that of the opposite comparison.
fn compare(opcode: &Opcode, ty: Type) -> Option<Operation> {
    let (accepted, if_unordered) = opcode.find(relation)?;
    let real = floats::reader(ty, matches!(ty.kind, Kind::Float { .. }) && opcode.has("ftz"));
    let combine: fn(bool, bool) -> bool = match opcode.one_of(&COMBINATIONS) {
        None => |holds, _| holds,
        Some(_) if opcode.is_paired => return None,
        Some("and") => |holds, other| holds & other,
        Some("or") => |holds, other| holds | other,
        Some(_) => |holds, other| holds ^ other,
    };
    plain(move |[a, b, c, _]| {
        let order = match ty.kind {
            Kind::Float { .. } => real(a).partial_cmp(&real(b)),
            _ => Some(ty.integer(a).cmp(&ty.integer(b))),
        };
        let holds = order.map_or(if_unordered, |order| accepted.contains(&order));
        u64::from(combine(holds, c & 1 == 1)) | u64::from(combine(!holds, c & 1 == 1)) << 16
    })
}

/// Sums and products.
fn with_carry(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let (multiplies, subtracts) = (name.starts_with('m'), name.starts_with("sub"));
    let factor = if name.ends_with("24") { Type { bits: 24, ..ty } } else { ty };
    let part = if multiplies { opcode.one_of(&["lo", "hi", "wide"])? } else { "lo" };
    let result = if part == "wide" { Type { bits: 2 * ty.bits, ..ty } } else { ty };
    let shift = if part == "hi" { 2 * factor.bits - ty.bits } else { 0 };
    let (takes_carry, gives_carry, saturates) = (name.ends_with('c'), opcode.has("cc"), opcode.has("sat"));
    Some(Box::new(move |[a, b, c, _], carry| {
        let product = || (factor.integer(a).wrapping_mul(factor.integer(b)) >> shift) as u64;
        let terms = if multiplies { [product(), c] } else { [a, b] };
        let [first, second] =
            terms.map(|term| if saturates { result.integer(term) } else { result.unsigned(term).into() });
        let second = second + i128::from(takes_carry && *carry);
        let total = if subtracts { first - second } else { first + second };
        if gives_carry {
            *carry = total >> result.bits != 0;
        }
        if saturates { result.saturate(total) } else { total as u64 }
    }))
}

/// Brings a number of bits into range, as `.wrap` or `.clamp` asks.
fn bit_count(opcode: &Opcode) -> Option<fn(u64) -> u32> {
    Some(match opcode.one_of(&["wrap", "clamp"])? {
        "wrap" => |count| count as u32 % 32,
        _ => |count| (count as u32).min(32),
    })
}

fn on_integers(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let (value, bits) = (move |register| ty.integer(register), ty.bits);
    let joined = |low: u64, high: u64| high << 32 | u64::from(low as u32);
    match name {
        "and" => plain(|[a, b, ..]| a & b),
        "or" => plain(|[a, b, ..]| a | b),
        "xor" => plain(|[a, b, ..]| a ^ b),
        "not" => plain(|[a, ..]| !a),
        "neg" => plain(|[a, ..]| a.wrapping_neg()),
        "abs" => plain(move |[a, ..]| value(a).unsigned_abs() as u64),
        "min" | "max" => {
            let pick = if name == "min" { i128::min } else { i128::max };
            let least = if opcode.has("relu") { 0 } else { i128::MIN };
            plain(move |[a, b, ..]| pick(value(a), value(b)).max(least) as u64)
        }
        "div" => plain(move |[a, b, ..]| value(a).checked_div(value(b)).unwrap_or(-1) as u64),
        "rem" => plain(move |[a, b, ..]| value(a).checked_rem(value(b)).unwrap_or(-1) as u64),
        "shl" => plain(|[a, count, ..]| a.checked_shl(count as u32).unwrap_or(0)),
        "shr" => plain(move |[a, count, ..]| (value(a) >> (count as u32).min(bits)) as u64),
        "shf" => {
            let (limit, is_left) = (bit_count(opcode)?, opcode.one_of(&["l", "r"])? == "l");
            plain(
                move |[a, b, count, _]| {
                    if is_left { joined(a, b) << limit(count) >> 32 } else { joined(a, b) >> limit(count) }
                },
            )
        }
        "bmsk" => {
            let limit = bit_count(opcode)?;
            plain(move |[start, length, ..]| ((1 << limit(length)) - 1) << limit(start))
        }
        "szext" => {
            let limit = bit_count(opcode)?;
            plain(move |[a, length, ..]| match limit(length) {
                0 => 0,
                bits => Type { bits, ..ty }.integer(a) as u64,
            })
        }
        "bfind" => {
            let gives_shift = opcode.has("shiftamt");
            plain(move |[a, ..]| match value(a).max(!value(a)).checked_ilog2() {
                Some(position) if gives_shift => (bits - 1 - position).into(),
                position => position.unwrap_or(u32::MAX).into(),
            })
        }
        "lop3" => plain(|[a, b, c, table]| {
            let term = |row: u64| {
                let literal = |input: u64, bit: u64| if row & bit == 0 { !input } else { input };
                literal(a, 4) & literal(b, 2) & literal(c, 1)
            };
            (0..8).filter(|row| table >> row & 1 == 1).fold(0, |result, row| result | term(row))
        }),
        "sad" => plain(move |[a, b, c, _]| c.wrapping_add(value(a).abs_diff(value(b)) as u64)),
        "cnot" => plain(move |[a, ..]| (value(a) == 0).into()),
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
        "prmt" => plain(move |[a, b, choices, _]| {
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
