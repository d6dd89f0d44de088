//! The idioms that chains are made of. Back ends match each of them to special instructions.

use super::builder::{Builder, Id, Shape};
use super::chain::{BFLOAT, Operation, Type, float, int};
use super::floats;

/// With how often each is drawn.
pub const SHAPES: &[(usize, Shape)] = &[
    (6, arithmetic),
    (3, logic),
    (3, mask),
    (5, shift),
    (4, extended_operand),
    (2, funnel_shift),
    (3, count_or_swap),
    (5, byte_pack),
    (4, constant_part),
    (5, widened_multiply),
    (5, sum_of_products),
    (4, carry),
    (2, overflow),
    (5, narrow_division),
    (4, select),
    (3, boolean_arithmetic),
    (4, clamp),
    (5, float_arithmetic),
    (2, float_function),
    (4, float_select),
    (2, scaling),
    (2, sign_bits),
    (3, conversion),
    (3, vector_lanes),
    (2, stack_array),
    (2, control_flow),
    (2, shared_condition),
];

fn arithmetic(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let (left, right) = (b.value(ty), b.operand(ty));
    if b.one_in(4) {
        let name = b.pick(&["uadd.sat", "usub.sat", "sadd.sat", "ssub.sat", "ucmp", "scmp"]);
        return b.intrinsic(name, &[left, right]);
    }
    let name = if b.one_in(4) {
        b.pick(&["add nsw", "add nuw", "sub nsw", "sub nuw", "mul nsw", "mul nuw", "or disjoint"])
    } else {
        b.pick(&["add", "add", "sub", "mul", "and", "or", "xor"])
    };
    b.commuted(name, left, right)
}

/// A tree of bitwise operators in which values recur, as in a bit select or a majority.
fn logic(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let mut values = vec![b.value(ty), b.value(ty), b.operand(ty)];
    let mut last = values[0];
    for _ in 0..b.random.usize(2..6) {
        let (name, other) = (b.pick(&["and", "or", "xor"]), b.pick(&values));
        let other = if b.one_in(4) { b.with_constant("xor", other, u128::MAX) } else { other };
        let first = if b.one_in(4) { b.pick(&values) } else { last };
        last = b.commuted(name, first, other);
        values.push(last);
    }
    last
}

fn byte_mask(b: &mut Builder) -> u128 {
    u128::from_le_bytes([(); 16].map(|()| b.pick(&[0, 0xff])))
}

fn mask(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let value = b.value(ty);
    if b.random.bool() {
        let (name, mask) = (b.pick(&["and", "and", "or", "xor"]), byte_mask(b));
        return b.with_constant(name, value, mask);
    }
    let (offset, is_signed) = (shift_amount(b, ty), b.random.bool());
    let bits = b.random.u32(1..=ty.bits - offset);
    b.field(value, offset, bits, is_signed)
}

fn shift_amount(b: &mut Builder, ty: Type) -> u32 {
    let any = b.random.u32(..ty.bits);
    b.pick(&[any, any, any & !7, any & !7, ty.bits / 2, ty.bits - 8, ty.bits - 1, 1])
}

fn variable_amount(b: &mut Builder, ty: Type) -> Id {
    let (value, limit) = (b.value(ty), 1u32 << ty.bits.ilog2());
    let amount = b.with_constant("and", value, limit - 1);
    if b.one_in(4) { b.with_constant("or", amount, limit / 2) } else { amount }
}

fn shift(b: &mut Builder) -> Id {
    let (ty, name) = (b.integer_type(), b.pick(&["shl", "lshr", "ashr"]));
    let value = b.operand(ty);
    if b.one_in(3) {
        let amount = variable_amount(b, ty);
        return b.binary(name, value, amount);
    }
    let amount = shift_amount(b, ty);
    b.shift(name, value, amount)
}

/// A shifted byte or half word that is extended for a wider operation, which can select it for free.
fn extended_operand(b: &mut Builder) -> Id {
    let (part, whole) = b.pick(&[(8, 16), (8, 32), (16, 32), (16, 32), (16, 32), (16, 64), (32, 64)]);
    let (value, name) = (b.value(int(part)), b.pick(&["shl", "lshr", "ashr"]));
    let (shifted, is_signed) = (b.shift(name, value, part / 2), b.random.bool());
    let (left, right) = (b.resize(shifted, int(whole), is_signed), b.operand(int(whole)));
    let name = b.pick(&["add", "sub", "mul", "and", "or", "xor"]);
    b.commuted(name, left, right)
}

fn funnel_shift(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let high = b.value(ty);
    let low = if b.random.bool() { high } else { b.operand(ty) };
    let (name, fixed) = (b.pick(&["fshl", "fshr"]), shift_amount(b, ty));
    let amount = if b.random.bool() { b.operand(ty) } else { b.splat(ty, fixed.into()) };
    b.intrinsic(name, &[high, low, amount])
}

fn count_or_swap(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let value = b.value(ty);
    let name = b.pick(&["ctpop", "bitreverse", "bswap", "ctlz", "cttz", "abs"]);
    match name {
        "bswap" if !ty.bits.is_multiple_of(16) => value,
        "ctpop" | "bitreverse" | "bswap" => b.intrinsic(name, &[value]),
        _ => {
            let has_poison = b.one_in(4);
            let flag = b.splat(int(1), has_poison.into());
            let count = b.intrinsic(name, &[value, flag]);
            if b.random.bool() {
                return count;
            }
            // The hardware gives -1 for zero, so back ends look for this choice.
            let (zero, for_zero) = (b.splat(ty, 0), b.pick(&[u128::MAX, u128::MAX, 0, ty.bits.into()]));
            let (test, for_zero) = (b.compare(value, zero), b.splat(ty, for_zero));
            if b.random.bool() { b.select(test, for_zero, count) } else { b.select(test, count, for_zero) }
        }
    }
}

/// A word made of the bytes or half words of two others.
fn byte_pack(b: &mut Builder) -> Id {
    let ty = int(b.pick(&[16, 32, 32, 32, 32, 64]));
    let part = if ty.bits == 64 { b.pick(&[8, 16, 16, 32]) } else { b.pick(&[8, 8, 8, ty.bits / 2]) };
    let sources = [(); 2].map(|()| {
        let (bits, is_signed) = (b.pick(&[8, 16, 24, 64, 64]), b.random.bool());
        b.narrow(ty, bits, is_signed)
    });
    let mut packed = None;
    for place in (0..ty.bits).step_by(part as usize) {
        let (source, offset) = (b.pick(&sources), b.random.u32(..ty.bits / part) * part);
        let piece = b.field(source, offset, part, false);
        let placed = b.shift("shl", piece, place);
        let join = if b.one_in(12) { b.pick(&["add", "xor"]) } else { "or" };
        packed = match packed {
            Some(rest) if b.one_in(10) => Some(rest),
            Some(rest) => Some(b.commuted(join, rest, placed)),
            None => Some(placed),
        };
    }
    packed.unwrap()
}

/// An operation on a value of which one half is constant or uniform. That may show only once the value is split.
fn constant_part(b: &mut Builder) -> Id {
    let ty = int(b.pick(&[32, 64, 64, 64, 128]));
    let half = int(ty.bits / 2);
    let any = super::samples::lane(half, b.random);
    let (value, fixed, place) = (b.value(half), b.pick(&[0, half.mask(), any]), b.pick(&[0, half.bits]));
    let mut partly = if b.one_in(5) {
        let uniform = b.push(Operation::Input { is_uniform: true }, half, &[]);
        let [wide, uniform] = [value, uniform].map(|part| b.resize(part, ty, false));
        let (placed, rest) = (b.shift("shl", wide, place), b.shift("shl", uniform, half.bits - place));
        b.binary("or", placed, rest)
    } else if b.one_in(4) {
        let (both, lane) = (b.splat(half.vector(2), fixed), b.splat(int(32), (place / half.bits).into()));
        let pair = b.push(Operation::InsertElement, half.vector(2), &[both, value, lane]);
        b.cast("bitcast", pair, ty)
    } else {
        let wide = b.resize(value, ty, false);
        let (placed, join) = (b.shift("shl", wide, place), b.pick(&["or", "or", "xor", "add"]));
        b.with_constant(join, placed, fixed << (half.bits - place))
    };
    if b.one_in(3) {
        partly = b.with_constant("xor", partly, u128::MAX);
    }
    if b.one_in(4) {
        b.output(partly);
    }
    let other = b.operand(ty);
    match b.pick(&["or", "or", "and", "xor", "add", "sub", "mul", "icmp", "select", "none"]) {
        "icmp" => b.compare(partly, other),
        "select" => {
            let condition = b.condition(ty);
            b.select(condition, partly, other)
        }
        "none" => partly,
        name => b.commuted(name, partly, other),
    }
}

/// Two operands that are narrower than their type, and most often extended alike.
fn narrow_pair(b: &mut Builder, ty: Type, widths: &[u32], is_signed: bool) -> (Id, Id) {
    let bits = b.pick(widths);
    let left = b.narrow(ty, bits, is_signed);
    let bits = if b.random.bool() { bits } else { b.pick(widths) };
    let is_signed = is_signed ^ b.one_in(8);
    if b.one_in(6) {
        let constant = b.constant(ty.with_integers(bits.min(ty.bits)));
        return (left, b.resize(constant, ty, is_signed));
    }
    (left, b.narrow(ty, bits, is_signed))
}

fn wide_type(b: &mut Builder) -> Type {
    if b.one_in(3) { b.integer_type() } else { int(b.pick(&[32, 64])) }
}

fn widened_multiply(b: &mut Builder) -> Id {
    let (ty, is_signed) = (wide_type(b), b.random.bool());
    let (left, right) = narrow_pair(b, ty, &[8, 16, 23, 24, 24, 24, 25, 32, ty.bits / 2], is_signed);
    let product = b.binary("mul", left, right);
    if b.one_in(3) {
        let name = b.pick(&["lshr", "ashr"]);
        return b.shift(name, product, ty.bits / 2);
    }
    let sum = if b.one_in(4) { ty.with_integers(64) } else { ty };
    let (product, addend) = (b.resize(product, sum, is_signed), b.operand(sum));
    let name = b.pick(&["add", "add", "add", "sub"]);
    b.commuted(name, product, addend)
}

/// A dot product, or something that nearly is one.
fn sum_of_products(b: &mut Builder) -> Id {
    let (ty, part) = (int(b.pick(&[16, 32, 32, 32, 64])), b.pick(&[8, 8, 8, 8, 16, 4]));
    let word = int(b.pick(&[32, 32, 32, 64]));
    let (sources, is_signed) = ([b.value(word), b.value(word)], b.random.bool());
    let mut total = b.random.bool().then(|| b.operand(ty));
    for term in 0..b.random.u32(1..5) {
        let [left, right] = sources.map(|source| {
            let is_signed = is_signed ^ b.one_in(16);
            let factor = if b.one_in(8) {
                let bits = b.pick(&[part, part, 12, 16]);
                b.narrow(word, bits, is_signed)
            } else {
                let index = if b.one_in(4) { b.random.u32(..8) } else { term };
                b.field(source, index * part % word.bits, part, is_signed)
            };
            b.resize(factor, ty, is_signed)
        });
        let product = b.binary("mul", left, right);
        total = Some(match total {
            Some(total) if b.one_in(10) => {
                let name = b.pick(&["sub", "xor", "or", "and"]);
                b.commuted(name, total, product)
            }
            Some(total) => b.commuted("add", total, product),
            None if b.one_in(3) => {
                let (name, amount) = (b.pick(&["lshr", "shl", "and"]), b.pick(&[1u32, 7, 8]));
                let scaled = b.with_constant(name, product, amount);
                b.commuted("add", product, scaled)
            }
            None => product,
        });
    }
    total.unwrap()
}

/// The result and the flag, from the intrinsic or from a comparison.
fn with_overflow(b: &mut Builder, name: &'static str, left: Id, right: Id) -> (Id, Id) {
    let ty = b.ty(left);
    if matches!(name, "uadd" | "usub") && b.one_in(3) {
        let result = b.binary(&name[1..], left, right);
        return (
            result,
            if name == "uadd" { b.icmp("ult", result, left) } else { b.icmp("ult", left, right) },
        );
    }
    let result = b.push(Operation::WithOverflow(name), ty, &[left, right]);
    (result, b.push(Operation::WithOverflow(name), ty.with_integers(1), &[left, right]))
}

/// One limb of a long sum or difference.
fn carry(b: &mut Builder) -> Id {
    let (ty, name) = (wide_type(b), b.pick(&["uadd", "usub"]));
    let [high, other_high, low, other_low] = [b.value(ty), b.operand(ty), b.value(ty), b.operand(ty)];
    let carry_in = if b.one_in(4) { b.condition(ty) } else { with_overflow(b, name, low, other_low).1 };
    let carry_in = b.resize(carry_in, ty, false);
    let (partial, first_carry) = if b.random.bool() {
        (b.binary(&name[1..], high, other_high), None)
    } else {
        let (partial, carry) = with_overflow(b, name, high, other_high);
        (partial, Some(carry))
    };
    let (result, mut carry_out) = with_overflow(b, name, partial, carry_in);
    if let Some(first_carry) = first_carry {
        let join = b.pick(&["or", "or", "xor"]);
        carry_out = b.binary(join, first_carry, carry_out);
    }
    let (stored, continued) = b.pick(&[(result, carry_out), (carry_out, result)]);
    b.output(stored);
    continued
}

fn overflow(b: &mut Builder) -> Id {
    let (ty, name) = (b.integer_type(), b.pick(&["uadd", "usub", "umul", "sadd", "ssub", "smul"]));
    let (left, right) = (b.value(ty), b.operand(ty));
    let (result, flag) = with_overflow(b, name, left, right);
    if b.one_in(3) {
        return flag;
    }
    let instead = b.operand(ty);
    b.select(flag, instead, result)
}

fn narrow_division(b: &mut Builder) -> Id {
    let (ty, name) = (wide_type(b), b.pick(&["udiv", "urem", "sdiv", "srem"]));
    // Wide vector divisions are scalarized, and slow to compile.
    let ty = if ty.total_bits() > 64 && !b.one_in(4) { int(64) } else { ty };
    let is_signed = name.starts_with('s') ^ b.one_in(4);
    let (left, right) = narrow_pair(b, ty, &[8, 16, 16, 22, 23, 24, 24, 24, 25, 31, 32, 32, 64], is_signed);
    let right = if b.one_in(4) { b.with_constant("or", right, 1u32) } else { right };
    b.binary(name, left, right)
}

fn select(b: &mut Builder) -> Id {
    let ty = b.integer_type();
    let (left, right) = (b.value(ty), b.operand(ty));
    let mut condition = b.compare(left, right);
    if b.one_in(4) {
        let (other, name) = (b.condition(ty), b.pick(&["and", "or", "xor"]));
        condition = b.binary(name, condition, other);
    }
    let arms = [left, right, b.operand(ty), b.constant(ty), b.binary("sub", left, right)];
    let (then, otherwise) = (b.pick(&arms), b.pick(&arms));
    b.select(condition, then, otherwise)
}

/// An extended comparison as an operand, which can become a carry or a select.
fn boolean_arithmetic(b: &mut Builder) -> Id {
    let ty = wide_type(b);
    let mut result = b.value(ty);
    for _ in 0..b.random.usize(1..3) {
        let (condition, is_signed) = (b.condition(ty), b.random.bool());
        let (number, name) =
            (b.resize(condition, ty, is_signed), b.pick(&["add", "add", "sub", "sub", "and", "xor"]));
        result = b.commuted(name, result, number);
    }
    result
}

/// Minimums and maximums of three, medians, and saturating truncations.
fn clamp(b: &mut Builder) -> Id {
    let ty = b.any_type();
    let names = match (ty.is_float, b.one_in(3)) {
        (true, true) => ["minimum", "maximum"],
        (true, false) if b.llvm >= 21 && b.one_in(3) => ["minimumnum", "maximumnum"],
        (true, false) => ["minnum", "maxnum"],
        (false, true) => ["umin", "umax"],
        (false, false) => ["smin", "smax"],
    };
    let value = b.value(ty);
    let usual = if ty.is_float {
        [floats::encode(ty, 1.0), 0]
    } else {
        b.pick(&[[255, 0], [127, !127], [0x7fff, !0x7fff], [0xffff, 0]])
    };
    let bounds =
        if b.one_in(3) { usual.map(|bound| b.splat(ty, bound)) } else { [b.operand(ty), b.operand(ty)] };
    let first = b.random.usize(..2);
    let inner = b.intrinsic(names[first], &[value, bounds[first]]);
    let outer = b.pick(&[names[first], names[1 - first], names[1 - first]]);
    if b.one_in(4) {
        let other = b.intrinsic(names[1 - first], &[value, bounds[first]]);
        let middle = b.intrinsic(names[first], &[other, bounds[1 - first]]);
        return b.intrinsic(outer, &[inner, middle]);
    }
    b.intrinsic(outer, &[inner, bounds[1 - first]])
}

/// A float with, at times, something around it that can become a source modifier.
fn modified(b: &mut Builder, ty: Type) -> Id {
    let value = b.operand(ty);
    match b.random.u8(..12) {
        0 | 1 => b.push(Operation::FNeg, ty, &[value]),
        2 => b.intrinsic("fabs", &[value]),
        3 | 4 => {
            let zero = b.pick(&[0, 0, ty.sign_bit()]);
            let zero = b.splat(ty, zero);
            b.binary("fsub", zero, value)
        }
        5 => {
            let bits = b.cast("bitcast", value, ty.with_integers(ty.bits));
            let (name, mask) =
                b.pick(&[("xor", ty.sign_bit()), ("or", ty.sign_bit()), ("and", !ty.sign_bit())]);
            let changed = b.with_constant(name, bits, mask);
            b.cast("bitcast", changed, ty)
        }
        6 => {
            let half = b.value(float(16).vector(ty.lanes));
            b.resize(half, ty, false)
        }
        _ => value,
    }
}

fn float_arithmetic(b: &mut Builder) -> Id {
    let ty = b.float_type();
    let (left, right) = (modified(b, ty), modified(b, ty));
    match b.pick(&["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fmul", "fdiv", "fma", "copysign"]) {
        "fma" => {
            let addend = modified(b, ty);
            b.intrinsic("fma", &[left, right, addend])
        }
        "copysign" => b.intrinsic("copysign", &[left, right]),
        name => b.commuted(name, left, right),
    }
}

fn float_function(b: &mut Builder) -> Id {
    let ty = b.float_type();
    let value = modified(b, ty);
    match b.pick(&[
        "floor",
        "ceil",
        "trunc",
        "round",
        "roundeven",
        "sqrt",
        "canonicalize",
        "fract",
        "is.fpclass",
    ]) {
        "fract" => {
            let floor = b.intrinsic("floor", &[value]);
            let (fraction, below_one) =
                (b.binary("fsub", value, floor), b.splat(ty, floats::encode(ty, 1.0) - 1));
            b.intrinsic("minnum", &[fraction, below_one])
        }
        "is.fpclass" => {
            // Both kinds of NaN or neither, since arithmetic may change the kind.
            let classes = b.random.u128(..256) << 2 | b.pick(&[0, 3]);
            let classes = b.splat(int(32), classes);
            b.push(Operation::Intrinsic("is.fpclass"), ty.with_integers(1), &[value, classes])
        }
        name => b.intrinsic(name, &[value]),
    }
}

/// A choice between what was compared, which is not a minimum if zeros differ or one is a NaN.
fn float_select(b: &mut Builder) -> Id {
    let ty = b.float_type();
    let left = modified(b, ty);
    let right = if b.one_in(3) { modified(b, ty) } else { b.constant(ty) };
    let condition = if b.one_in(4) { b.compare(right, left) } else { b.compare(left, right) };
    let negated = b.push(Operation::FNeg, ty, &[left]);
    let others = [left, left, negated, b.value(ty), b.value(ty), b.constant(ty)];
    let (first, second) = (b.pick(&[right, right, right, left]), b.pick(&others));
    if b.random.bool() { b.select(condition, first, second) } else { b.select(condition, second, first) }
}

/// Products with powers of two, and the exponents that they are made from.
fn scaling(b: &mut Builder) -> Id {
    let ty = b.float_type();
    let (value, exponents) = (modified(b, ty), ty.with_integers(32));
    match b.random.u8(..4) {
        0 => {
            let bits = b.pick(&[4, 8, 12, 32]);
            let exponent = b.narrow(exponents, bits, true);
            b.intrinsic("ldexp", &[value, exponent])
        }
        1 => {
            let value = if b.one_in(4) { b.push(Operation::Frexp, ty, &[value]) } else { value };
            let field = b.pick(&[ty, exponents]);
            b.push(Operation::Frexp, field, &[value])
        }
        _ => {
            let (condition, sign) = (b.condition(ty), b.pick(&[1.0, 1.0, -1.0]));
            let [first, second] = [(); 2].map(|()| {
                let power = 2f64.powi(b.pick(&[-64, -14, -1, 0, 1, 2, 5, 15, 32]));
                b.splat(ty, floats::encode(ty, sign * power))
            });
            let (factor, name) = (b.select(condition, first, second), b.pick(&["fmul", "fmul", "fdiv"]));
            b.binary(name, value, factor)
        }
    }
}

/// Operations that must leave a NaN's other bits alone.
fn sign_bits(b: &mut Builder) -> Id {
    let ty = b.float_type();
    let value = modified(b, ty);
    match b.random.u8(..4) {
        0 => b.push(Operation::FNeg, ty, &[value]),
        1 => b.intrinsic("fabs", &[value]),
        2 => value,
        _ => {
            let sign = modified(b, ty);
            b.intrinsic("copysign", &[value, sign])
        }
    }
}

fn conversion(b: &mut Builder) -> Id {
    let from = b.any_type();
    let (bits, is_signed) = (b.pick(&[8, 8, 16, 24, 128, 128]), b.random.bool());
    let value = if from.is_float { modified(b, from) } else { b.narrow(from, bits, is_signed) };
    let to = b.pick(&[int(8), int(16), int(32), int(64), float(16), BFLOAT, float(32), float(32), float(64)]);
    b.convert(value, to.vector(from.lanes))
}

fn vector_lanes(b: &mut Builder) -> Id {
    let scalar = b.pick(&[int(8), int(8), int(16), int(16), int(32), int(64), float(16), float(32)]);
    let ty = b.vector_of(scalar);
    let vector = b.value(ty);
    match b.random.u8(..5) {
        0 if !ty.is_float => {
            let name = b.pick(&["add", "mul", "and", "or", "xor", "umin", "umax", "smin", "smax"]);
            b.push(Operation::Reduce(name), scalar, &[vector])
        }
        choice @ (1 | 2) => {
            let index = b.narrow(int(32), ty.lanes.ilog2(), false);
            if choice == 1 {
                return b.push(Operation::ExtractElement, scalar, &[vector, index]);
            }
            let lane = b.operand(scalar);
            b.push(Operation::InsertElement, ty, &[vector, lane, index])
        }
        _ => {
            let (other, result) = (b.operand(ty), b.vector_of(scalar));
            let mask = (0..result.lanes).map(|_| b.random.usize(..2 * ty.lanes)).collect();
            b.push(Operation::ShuffleVector(mask), result, &[vector, other])
        }
    }
}

/// A small array with an index that is not constant, which back ends keep in registers.
fn stack_array(b: &mut Builder) -> Id {
    let lanes = [int(8), int(16), int(32), int(32), int(64), float(16), float(32)];
    let lane = b.pick(&lanes);
    let ty = b.vector_of(lane);
    let vector = b.value(ty);
    let other = b.pick(&lanes);
    let loaded = if b.one_in(3) && 2 * other.bits <= ty.total_bits() { other } else { lane };
    let index_type = int(b.pick(&[32, 64]));
    let mut index = b.narrow(index_type, (ty.total_bits() / loaded.bits).ilog2(), false);
    if b.one_in(4) {
        let (name, amount) = b.pick(&[("add", 1), ("add", u128::MAX), ("xor", 1), ("shl", 1)]);
        index = b.with_constant(name, index, amount);
    }
    if loaded == lane && b.one_in(3) {
        let stored = b.operand(lane);
        return b.push(Operation::StoreToArray, ty, &[vector, stored, index]);
    }
    b.push(Operation::LoadFromArray, loaded, &[vector, index])
}

/// Values that cross blocks and calls, where they are split into registers and lanes may part.
fn control_flow(b: &mut Builder) -> Id {
    let ty = b.any_type();
    let (first, second) = (b.value(ty), b.operand(ty));
    match b.random.u8(..5) {
        0 => b.push(Operation::Call, ty, &[first]),
        1 | 2 => {
            let condition = b.condition(ty.scalar());
            b.push(Operation::Branch, ty, &[condition, first, second])
        }
        _ => {
            let name = if ty.is_float { b.pick(&["fadd", "fmul"]) } else { b.pick(&["add", "mul", "xor"]) };
            let count = b.narrow(int(32), 2, false);
            b.push(Operation::Loop(name), ty, &[first, second, count])
        }
    }
}

/// One comparison that a branch and a `select` both read, as at the head of a loop whose bound is chosen.
fn shared_condition(b: &mut Builder) -> Id {
    let (compared, ty) =
        (b.pick(&[int(32), int(64), int(64), float(32), float(64)]), b.pick(&[int(32), int(64)]));
    let (left, right) = (b.uniform(compared), b.uniform(compared));
    let (condition, first, second) = (b.compare(left, right), b.uniform(ty), b.uniform(ty));
    let (chosen, other) = (b.push(Operation::Select, ty, &[condition, first, second]), b.value(ty));
    let taken = if b.one_in(4) { condition } else { b.with_constant("xor", condition, 1u8) };
    b.push(Operation::Branch, ty, &[taken, chosen, other])
}
