//! IEEE arithmetic on the bits of `half`, `bfloat`, `float` and `double`.

use super::chain::Type;

pub fn decode(ty: Type, bits: u128) -> f64 {
    match ty.bits {
        64 => f64::from_bits(bits as u64),
        32 => f32::from_bits(bits as u32).into(),
        _ if ty.is_bfloat => f32::from_bits((bits as u32) << 16).into(),
        _ => {
            let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64);
            let size = match exponent {
                0 => fraction * 2f64.powi(-24),
                31 if fraction == 0.0 => f64::INFINITY,
                31 => f64::NAN,
                _ => (1024.0 + fraction) * 2f64.powi(exponent - 25),
            };
            if bits & ty.sign_bit() == 0 { size } else { -size }
        }
    }
}

/// Rounds to the nearest, and ties to even.
pub fn encode(ty: Type, value: f64) -> u128 {
    match ty.bits {
        64 => value.to_bits().into(),
        32 => (value as f32).to_bits().into(),
        _ if value.is_nan() => infinity(ty) | quiet_bit(ty),
        _ => {
            let (places, bias) = (fraction_bits(ty), if ty.is_bfloat { 127 } else { 15 });
            let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - bias, 1 + bias);
            let units = (value.abs() * 2f64.powi(places as i32 - exponent)).round_ties_even().min(4096.0);
            let size = (((exponent + bias - 1) as u128) << places) + units as u128;
            size.min(infinity(ty)) | if value.is_sign_negative() { ty.sign_bit() } else { 0 }
        }
    }
}

/// A value that rounds to `ty` as `whole` does. The bits that no `double` holds are kept as one sticky bit.
pub fn from_integer(ty: Type, whole: u128) -> f64 {
    let excess = if ty.bits == 64 { 0 } else { 75u32.saturating_sub(whole.leading_zeros()) };
    ((whole >> excess | u128::from(whole.trailing_zeros() < excess)) << excess) as f64
}

/// In steps, since the power itself may be out of range. Only the last step can round.
fn ldexp(x: f64, exponent: i32) -> f64 {
    if x == 0.0 || !x.is_finite() {
        return x;
    }
    let (fraction, own) = frexp(x);
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    fraction * 2f64.powi(total / 2) * 2f64.powi(total - total / 2)
}

fn frexp(x: f64) -> (f64, i32) {
    if x == 0.0 || !x.is_finite() {
        return (x, 0);
    }
    let raised = if x.is_normal() { 0 } else { 64 };
    let bits = (x * 2f64.powi(raised)).to_bits();
    (f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52), (bits >> 52 & 0x7ff) as i32 - 1022 - raised)
}

fn infinity(ty: Type) -> u128 {
    ty.sign_bit() - (1 << fraction_bits(ty))
}

fn fraction_bits(ty: Type) -> u32 {
    match ty.bits {
        64 => 52,
        32 => 23,
        _ if ty.is_bfloat => 7,
        _ => 10,
    }
}

pub fn quiet_bit(ty: Type) -> u128 {
    1 << (fraction_bits(ty) - 1)
}

pub fn is_nan(ty: Type, bits: u128) -> bool {
    ty.is_float && decode(ty, bits).is_nan()
}

pub fn is_signaling_nan(ty: Type, bits: u128) -> bool {
    is_nan(ty, bits) && bits & quiet_bit(ty) == 0
}

/// The bit that stands for a value's class in the mask of `llvm.is.fpclass`.
fn class(ty: Type, bits: u128) -> u32 {
    let value = decode(ty, bits);
    let rank = match bits & !ty.sign_bit() {
        _ if value.is_nan() => return 1,
        _ if value.is_infinite() => 3,
        0 => 0,
        size if size >> fraction_bits(ty) == 0 => 1,
        _ => 2,
    };
    if value.is_sign_negative() { 5 - rank } else { 6 + rank }
}

pub fn compare(predicate: &str, ty: Type, left: u128, right: u128) -> bool {
    let Some(order) = decode(ty, left).partial_cmp(&decode(ty, right)) else {
        return predicate.starts_with('u');
    };
    match predicate {
        "ord" => true,
        "uno" => false,
        _ => super::evaluate::holds(&predicate[1..], order),
    }
}

/// One lane of an operation whose first operand is a float of type `from`.
pub fn apply(name: &str, from: Type, to: Type, lanes: [u128; 3]) -> Option<u128> {
    let [x, y, z] = lanes.map(|lane| decode(from, lane));
    let are_opposite_zeros = x == 0.0 && y == 0.0 && lanes[0] != lanes[1];
    let (least, most) = if name.starts_with("fptosi") { (-1.0, to.bits - 1) } else { (0.0, to.bits) };
    let integers = least * 2f64.powi(most as i32)..2f64.powi(most as i32);
    let value = match name {
        "fneg" => return Some(lanes[0] ^ to.sign_bit()),
        "fabs" => return Some(lanes[0] & !to.sign_bit()),
        "copysign" => return Some(lanes[0] & !to.sign_bit() | lanes[1] & to.sign_bit()),
        "is.fpclass" => return Some(lanes[1] >> class(from, lanes[0]) & 1),
        "fptosi" | "fptoui" if !integers.contains(&x.trunc()) => return None,
        "fptosi" | "fptosi.sat" => {
            return Some((x as i128).clamp(to.signed(to.sign_bit()), (to.mask() >> 1) as i128) as u128);
        }
        "fptoui" | "fptoui.sat" => return Some((x as u128).min(to.mask())),
        // A `double` has over twice the digits of the others, so rounding twice does these no harm.
        "fadd" => x + y,
        "fsub" => x - y,
        "fmul" => x * y,
        "fdiv" => x / y,
        "sqrt" => x.sqrt(),
        "fma" if to.bits < 64 => emulator::narrow_fma(x, y, z),
        "fma" => x.mul_add(y, z),
        "ldexp" => ldexp(x, lanes[1] as i32),
        "fraction" => frexp(x).0,
        "exponent" if !x.is_finite() => return None,
        "exponent" => return Some(frexp(x).1 as u128),
        "fpext" | "fptrunc" | "canonicalize" => x,
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "trunc" => x.trunc(),
        "round" => x.round(),
        "roundeven" => x.round_ties_even(),
        "minnum" | "maxnum" if are_opposite_zeros => return None,
        "minimum" | "maximum" if x.is_nan() || y.is_nan() => f64::NAN,
        "minimum" | "minimumnum" if are_opposite_zeros => -0.0,
        "maximum" | "maximumnum" if are_opposite_zeros => 0.0,
        "minnum" | "minimum" | "minimumnum" => x.min(y),
        "maxnum" | "maximum" | "maximumnum" => x.max(y),
        _ => panic!("no float operation {name}"),
    };
    Some(encode(to, value))
}
