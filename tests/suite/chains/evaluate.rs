//! What a chain computes, by LLVM's language reference.
//!
//! `None` means that the reference allows more than one result: poison, undefined behaviour, or the
//! bits of a NaN that arithmetic made. Inputs that give it are never run.

use super::chain::{Chain, Operation, Step, Type, Value};
use super::floats;
use std::cmp::Ordering;

/// The value of every step, in one thread.
pub type Trace = Vec<Value>;

pub fn evaluate(chain: &Chain, mut input: impl FnMut(usize) -> Value) -> Option<Trace> {
    let mut trace = Trace::with_capacity(chain.steps.len());
    for (index, step) in chain.steps.iter().enumerate() {
        let value = match &step.operation {
            Operation::Input { .. } => input(index),
            Operation::Constant(value) => value.clone(),
            _ if reads_unknown_nan(chain, step, &trace) => return None,
            _ => compute(step, chain.steps[step.operands[0]].ty, &trace)?,
        };
        if value.iter().any(|&lane| floats::is_signaling_nan(step.ty, lane)) {
            return None;
        }
        trace.push(value);
    }
    Some(trace)
}

fn reads_unknown_nan(chain: &Chain, step: &Step, trace: &Trace) -> bool {
    let read = match step.operation {
        Operation::Cast("bitcast") | Operation::LoadFromArray => step.operands[0],
        Operation::Intrinsic("copysign") => step.operands[1],
        _ => return false,
    };
    trace[read].iter().any(|&lane| floats::is_nan(chain.steps[read].ty, lane)) && !chain.keeps_nan_bits(read)
}

/// `from` is the type of the first operand.
fn compute(step: &Step, from: Type, trace: &Trace) -> Option<Value> {
    let operand = |index: usize| &trace[step.operands[index]];
    match &step.operation {
        Operation::Cast("bitcast") => Some(step.ty.unpack(&from.pack(operand(0)))),
        Operation::ExtractElement => Some(vec![*operand(0).get(operand(1)[0] as usize)?]),
        Operation::LoadFromArray => {
            let bytes = from.pack(operand(0));
            Some(step.ty.unpack(bytes.chunks_exact(step.ty.bytes()).nth(operand(1)[0] as usize)?))
        }
        Operation::InsertElement | Operation::StoreToArray => {
            let mut vector = operand(0).clone();
            *vector.get_mut(operand(2)[0] as usize)? = operand(1)[0];
            Some(vector)
        }
        Operation::ShuffleVector(mask) => {
            Some(mask.iter().map(|&lane| operand(lane / from.lanes)[lane % from.lanes]).collect())
        }
        Operation::Reduce(name) => {
            let mut total = operand(0)[0];
            for &lane in &operand(0)[1..] {
                total = apply(name, from, from, [total, lane, 0])?;
            }
            Some(vec![total])
        }
        _ => {
            let mut value = Value::with_capacity(step.ty.lanes);
            for lane in 0..step.ty.lanes {
                let mut lanes = [0; 3];
                // A scalar beside vectors, such as a condition, is for all lanes.
                for (slot, &operand) in lanes.iter_mut().zip(&step.operands) {
                    *slot = trace[operand][lane % trace[operand].len()];
                }
                value.push(compute_lane(&step.operation, from, step.ty, lanes)?);
            }
            Some(value)
        }
    }
}

fn compute_lane(operation: &Operation, from: Type, to: Type, lanes: [u128; 3]) -> Option<u128> {
    let [a, b, c] = lanes;
    match *operation {
        Operation::Binary(name) => match name.split_once(' ') {
            Some((name, flag)) if !satisfies(flag, name, from, a, b) => None,
            Some((name, _)) => apply(name, from, to, lanes),
            None => apply(name, from, to, lanes),
        },
        Operation::Cast(name) | Operation::Intrinsic(name) => apply(name, from, to, lanes),
        Operation::Frexp => apply(if to.is_float { "fraction" } else { "exponent" }, from, to, lanes),
        Operation::FNeg => apply("fneg", from, to, lanes),
        Operation::ICmp(predicate) => {
            let order =
                if predicate.starts_with('s') { from.signed(a).cmp(&from.signed(b)) } else { a.cmp(&b) };
            Some(holds(predicate.trim_start_matches(['s', 'u']), order).into())
        }
        Operation::FCmp(predicate) => Some(floats::compare(predicate, from, a, b).into()),
        Operation::Select | Operation::Branch => Some(if a == 1 { b } else { c }),
        Operation::WithOverflow(name) if to.bits == 1 => Some(overflows(name, from, a, b).into()),
        Operation::WithOverflow(name) => apply(&name[1..], from, to, lanes),
        Operation::Loop(name) if c < 16 => {
            (0..=c).try_fold(a, |total, _| apply(name, from, to, [total, b, 0]))
        }
        Operation::Loop(_) => None,
        Operation::Call | Operation::Variable => Some(a),
        _ => panic!("the operation does not work on lanes"),
    }
}

pub fn holds(relation: &str, order: Ordering) -> bool {
    match relation {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => panic!("no relation {relation}"),
    }
}

fn satisfies(flag: &str, name: &str, ty: Type, a: u128, b: u128) -> bool {
    match flag {
        "nsw" => !overflows(&format!("s{name}"), ty, a, b),
        "nuw" => !overflows(&format!("u{name}"), ty, a, b),
        "disjoint" => a & b == 0,
        _ => panic!("no flag {flag}"),
    }
}

fn overflows(name: &str, ty: Type, a: u128, b: u128) -> bool {
    let (x, y) = (ty.signed(a), ty.signed(b));
    let outside_unsigned = |result: Option<u128>| result.is_none_or(|result| result > ty.mask());
    let outside_signed =
        |result: Option<i128>| result.is_none_or(|result| ty.signed(result as u128) != result);
    match name {
        "uadd" => outside_unsigned(a.checked_add(b)),
        "usub" => outside_unsigned(a.checked_sub(b)),
        "umul" => outside_unsigned(a.checked_mul(b)),
        "sadd" => outside_signed(x.checked_add(y)),
        "ssub" => outside_signed(x.checked_sub(y)),
        "smul" => outside_signed(x.checked_mul(y)),
        _ => panic!("no overflow of {name}"),
    }
}

fn apply(name: &str, from: Type, to: Type, lanes: [u128; 3]) -> Option<u128> {
    let result =
        if from.is_float { floats::apply(name, from, to, lanes) } else { integer(name, from, to, lanes) };
    Some(result? & to.mask())
}

fn integer(name: &str, from: Type, to: Type, [a, b, c]: [u128; 3]) -> Option<u128> {
    let (x, y, bits) = (from.signed(a), from.signed(b), u128::from(from.bits));
    let (least, most) = (from.signed(from.sign_bit()), (from.mask() >> 1) as i128);
    Some(match name {
        "add" => a.wrapping_add(b),
        "sub" => a.wrapping_sub(b),
        "mul" => a.wrapping_mul(b),
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "shl" | "lshr" | "ashr" if b >= bits => return None,
        "shl" => a << b,
        "lshr" => a >> b,
        "ashr" => (x >> b) as u128,
        "udiv" => a.checked_div(b)?,
        "urem" => a.checked_rem(b)?,
        "sdiv" | "srem" if x == least && y == -1 => return None,
        "sdiv" => x.checked_div(y)? as u128,
        "srem" => x.checked_rem(y)? as u128,
        "trunc" | "zext" => a,
        "sext" => x as u128,
        "uitofp" => floats::encode(to, floats::from_integer(to, a)),
        "sitofp" => floats::encode(to, floats::from_integer(to, x.unsigned_abs()).copysign(x as f64)),
        "umin" => a.min(b),
        "umax" => a.max(b),
        "smin" => x.min(y) as u128,
        "smax" => x.max(y) as u128,
        "ucmp" => a.cmp(&b) as i128 as u128,
        "scmp" => x.cmp(&y) as i128 as u128,
        "uadd.sat" => a.saturating_add(b).min(from.mask()),
        "usub.sat" => a.saturating_sub(b),
        "sadd.sat" => x.saturating_add(y).clamp(least, most) as u128,
        "ssub.sat" => x.saturating_sub(y).clamp(least, most) as u128,
        // The second operand of these says whether the odd case is poison.
        "abs" if b == 1 && x == least => return None,
        "ctlz" | "cttz" if b == 1 && a == 0 => return None,
        "abs" => x.unsigned_abs(),
        "ctlz" => u128::from(a.leading_zeros()) - (128 - bits),
        "cttz" => u128::from(a.trailing_zeros()).min(bits),
        "ctpop" => a.count_ones().into(),
        "bswap" => a.swap_bytes() >> (128 - bits),
        "bitreverse" => a.reverse_bits() >> (128 - bits),
        "fshl" => a << (c % bits) | b >> 1 >> (bits - 1 - c % bits),
        "fshr" => a << 1 << (bits - 1 - c % bits) | b >> (c % bits),
        _ => panic!("no integer operation {name}"),
    })
}
