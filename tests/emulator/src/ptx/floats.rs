//! Arithmetic on floats, and conversions. Approximate instructions are exact here. Every NaN that one
//! computes is the canonical NaN, even from `neg` and `abs`, for which PTX promises nothing more.

use super::arithmetic::{Operation, plain};
use super::numbers::{Exact, Kind, Rounding, Type};
use super::opcode::Opcode;

pub fn reader(ty: Type, flushes: bool) -> impl Fn(u64) -> f64 {
    move |register| ty.real(if flushes { ty.without_denormal(register) } else { register })
}

/// Writes a float, as the rounding, `.sat` and `.relu` ask.
fn writer(opcode: &Opcode, ty: Type, flushes: bool) -> impl Fn(Exact) -> u64 + use<> {
    let rounding = opcode.find(Rounding::named).unwrap_or(Rounding::Nearest);
    let (saturates, rectifies) = (opcode.has("sat"), opcode.has("relu"));
    move |result| {
        let clamped = match result.0 {
            value if saturates && (value, result.1) > (1.0, 0.0) => Exact(1.0, 0.0),
            value if saturates && value.is_nan() => Exact(0.0, 0.0),
            value if (saturates || rectifies) && value <= 0.0 => Exact(0.0, 0.0),
            _ => result,
        };
        let bits = ty.encode(clamped, rounding);
        if flushes { ty.without_denormal(bits) } else { bits }
    }
}

pub fn convert(opcode: &Opcode, to: Type, from: Type) -> Option<Operation> {
    // Here `.ftz` applies to `f32` alone.
    let flushes = |ty: Type| ty.kind == Kind::Float { mantissa: 23 } && opcode.has("ftz");
    let Kind::Float { .. } = from.kind else {
        if let Kind::Float { .. } = to.kind {
            let write = writer(opcode, to, flushes(to));
            return plain(move |[a, ..]| {
                let value = from.integer(a);
                write(Exact(value as f64, (value - value as f64 as i128) as f64))
            });
        }
        if opcode.has("sat") {
            return plain(move |[a, ..]| to.saturate(from.integer(a)));
        }
        return plain(move |[a, ..]| to.integer(from.integer(a) as u64) as u64);
    };
    let real = reader(from, flushes(from));
    let whole = opcode.find(|word| Rounding::named(word.strip_suffix('i')?));
    let rounded = move |a| whole.map_or(real(a), |rounding| rounding.to_whole(real(a)));
    if let Kind::Float { .. } = to.kind {
        let write = writer(opcode, to, flushes(to));
        return plain(move |[a, ..]| write(Exact(rounded(a), 0.0)));
    }
    // A conversion to an integer always saturates.
    opcode.allow(&["sat"]);
    plain(move |[a, ..]| match rounded(a) {
        value if value.is_nan() && (from.bits == 64 || to.bits == 64) => 1 << (to.bits - 1),
        value => to.saturate(value as i128),
    })
}

pub fn decode(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let sign = 1 << (ty.bits - 1);
    match name {
        "copysign" => plain(move |[a, b, ..]| a & sign | b & !sign),
        // This one leaves a NaN as it is, sign and all.
        "abs" if ty.bits == 64 => plain(move |[a, ..]| if ty.real(a).is_nan() { a } else { a & !sign }),
        "testp" => classify(opcode, ty),
        _ => compute(name, opcode, ty),
    }
}

fn classify(opcode: &Opcode, ty: Type) -> Option<Operation> {
    let test: fn(f64, bool) -> bool =
        match opcode.one_of(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, is_denormal| value.is_finite() && !is_denormal,
            _ => |_, is_denormal| is_denormal,
        };
    plain(move |[a, ..]| test(ty.real(a), ty.unsigned(ty.without_denormal(a) ^ a) != 0).into())
}

fn compute(name: &str, opcode: &Opcode, ty: Type) -> Option<Operation> {
    let is_nearest = opcode.find(Rounding::named).is_none_or(|rounding| rounding == Rounding::Nearest);
    let is_fused = matches!(name, "fma" | "mad");
    let approximates = || opcode.one_of(&["approx", "full"]).is_some();
    let rounds_or_approximates = || approximates() || opcode.find(Rounding::named).is_some();
    let compute: fn(f64, f64, f64) -> Exact = match name {
        "add" => |a, b, _| Exact::sum(a, b),
        "sub" => |a, b, _| Exact::sum(a, -b),
        "mul" => |a, b, _| Exact(a * b, a.mul_add(b, -(a * b))),
        _ if is_fused && ty.bits < 64 => |a, b, c| Exact::sum(a * b, c),
        _ if !is_nearest => return None,
        _ if is_fused => |a, b, c| Exact(a.mul_add(b, c), 0.0),
        "div" if rounds_or_approximates() => |a, b, _| Exact(a / b, 0.0),
        "rcp" if rounds_or_approximates() => |a, _, _| Exact(1.0 / a, 0.0),
        "sqrt" if rounds_or_approximates() => |a, _, _| Exact(a.sqrt(), 0.0),
        "rsqrt" if approximates() => |a, _, _| Exact(1.0 / a.sqrt(), 0.0),
        "ex2" if approximates() => |a, _, _| Exact(a.exp2(), 0.0),
        "lg2" if approximates() => |a, _, _| Exact(a.log2(), 0.0),
        "sin" if approximates() => |a, _, _| Exact(a.sin(), 0.0),
        "cos" if approximates() => |a, _, _| Exact(a.cos(), 0.0),
        "tanh" if approximates() => |a, _, _| Exact(a.tanh(), 0.0),
        "abs" => |a, _, _| Exact(a.abs(), 0.0),
        "neg" => |a, _, _| Exact(-a, 0.0),
        "min" => |a, b, _| Exact(if a == b { std::cmp::min_by(a, b, f64::total_cmp) } else { a.min(b) }, 0.0),
        "max" => |a, b, _| Exact(if a == b { std::cmp::max_by(a, b, f64::total_cmp) } else { a.max(b) }, 0.0),
        _ => return None,
    };
    let flushes = opcode.has("ftz");
    let (real, write) = (reader(ty, flushes), writer(opcode, ty, flushes));
    // A second type is that of all operands but the addend.
    let narrow = reader(opcode.find_last(Type::named)?, flushes);
    let keeps_nan = matches!(name, "min" | "max") && opcode.has("NaN");
    plain(move |[a, b, c, _]| match [narrow(a), if is_fused { narrow(b) } else { real(b) }, real(c)] {
        [a, b, _] if keeps_nan && (a.is_nan() || b.is_nan()) => write(Exact(f64::NAN, 0.0)),
        [a, b, c] => write(compute(a, b, c)),
    })
}
