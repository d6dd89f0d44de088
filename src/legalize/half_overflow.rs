//! The optimiser takes an integer with few significant bits to be exact as a `half`, even if it is
//! too large for one. So it is first clamped to a number that has many, and is still too large.

use super::per_lane;
use crate::llvm::{Builder, Instruction, Module, Opcode, TypeKind};

const TOO_LARGE: u64 = 0xffff;

pub fn keep<'m>(module: &'m Module, conversion: Instruction<'m>) {
    let clamps: &[_] = match conversion.opcode() {
        Opcode::UnsignedToFloat => &[("umin", TOO_LARGE)],
        Opcode::SignedToFloat => &[("smin", TOO_LARGE), ("smax", TOO_LARGE.wrapping_neg())],
        _ => return,
    };
    let (whole, ty) = (conversion.operand(0), conversion.operand(0).ty().scalar());
    if conversion.ty().scalar().kind() != TypeKind::Half || ty.integer_bits() <= Some(16) {
        return;
    }
    let builder = Builder::before(module, conversion);
    let clamped = per_lane(&builder, whole.ty(), &[whole], |lane| {
        clamps.iter().fold(lane[0], |value, &(how, limit)| {
            let limit = builder.resize(builder.context.integer_type(64).integer(limit), ty, true);
            **builder.call_named(module, &format!("llvm.{how}.{ty}"), ty, &[value, limit])
        })
    });
    conversion.set_operand(0, clamped);
}
