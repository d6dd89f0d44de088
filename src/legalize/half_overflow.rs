//! The optimiser takes an integer with few significant bits to be exact as a `half`, even if it is
//! too large for one. So it is first clamped to a number that has many, and is still too large.

use super::{clamp, per_lane};
use crate::llvm::{Builder, Instruction, Module, Opcode, TypeKind};

const TOO_LARGE: u64 = 0xffff;

pub fn keep<'m>(module: &'m Module, conversion: Instruction<'m>) {
    let is_signed = match conversion.opcode() {
        Opcode::UnsignedToFloat => false,
        Opcode::SignedToFloat => true,
        _ => return,
    };
    let (whole, ty) = (conversion.operand(0), conversion.operand(0).ty().scalar());
    if conversion.ty().scalar().kind() != TypeKind::Half || ty.integer_bits() <= Some(16) {
        return;
    }
    let builder = Builder::before(module, conversion);
    let limit = |limit| builder.resize(builder.context.integer_type(64).integer(limit), ty, true);
    let (least, most) = (is_signed.then(|| limit(TOO_LARGE.wrapping_neg())), limit(TOO_LARGE));
    let clamped =
        per_lane(&builder, whole.ty(), &[whole], |lane| clamp(module, &builder, lane[0], least, most));
    conversion.set_operand(0, clamped);
}
