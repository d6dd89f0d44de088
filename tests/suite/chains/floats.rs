//! IEEE arithmetic on the bits of `half`, `float` and `double`.

use super::chain::Type;

const HALF_INFINITY: u128 = 0x7c00;

pub fn decode(ty: Type, bits: u128) -> f64 {
    match ty.bits {
        64 => f64::from_bits(bits as u64),
        32 => f32::from_bits(bits as u32).into(),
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
        _ if value.is_nan() => HALF_INFINITY | quiet_bit(ty),
        _ => {
            let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(-14, 16);
            let units = (value.abs() * 2f64.powi(10 - exponent)).round_ties_even().min(4096.0);
            let size = (((exponent + 14) as u128) << 10) + units as u128;
            size.min(HALF_INFINITY) | if value.is_sign_negative() { ty.sign_bit() } else { 0 }
        }
    }
}

fn fraction_bits(ty: Type) -> u32 {
    match ty.bits {
        64 => 52,
        32 => 23,
        _ => 10,
    }
}

fn quiet_bit(ty: Type) -> u128 {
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
        // The sign of a NaN that arithmetic made is unspecified.
        "copysign" if y.is_nan() => return None,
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
        "fma" if to.bits == 32 => (x as f32).mul_add(y as f32, z as f32).into(),
        "fma" => x.mul_add(y, z),
        "fpext" | "fptrunc" => x,
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "trunc" => x.trunc(),
        "round" => x.round(),
        "roundeven" => x.round_ties_even(),
        "minnum" | "maxnum" if are_opposite_zeros => return None,
        "minimum" | "maximum" if x.is_nan() || y.is_nan() => f64::NAN,
        "minimum" if are_opposite_zeros => -0.0,
        "maximum" if are_opposite_zeros => 0.0,
        "minnum" | "minimum" => x.min(y),
        "maxnum" | "maximum" => x.max(y),
        _ => panic!("no float operation {name}"),
    };
    Some(encode(to, value))
}
