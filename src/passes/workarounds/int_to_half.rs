//! InstCombine takes an integer with few significant bits to be exact as a `half`, even if it is too large
//! for one, and so loses the infinity. The integer is clamped to 65535, which has many and still overflows.
//!
//! ```llvm
//! ; before
//! %h = uitofp i32 %x to half
//! ; after
//! %clamped = call i32 @llvm.umin.i32(i32 %x, i32 65535)
//! %h = uitofp i32 %clamped to half
//! ```

use crate::ir::lanes::{clamp, per_lane};
use crate::llvm::{Builder, Instruction, Module, Opcode, TypeKind};
use crate::passes::{LoadedFunction, PassContext};

const TOO_LARGE: u64 = 0xffff;

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    loaded.function.instructions().for_each(|instruction| clamp_operand(loaded.module, instruction));
}

fn clamp_operand<'m>(module: &'m Module, conversion: Instruction<'m>) {
    let is_signed = match conversion.opcode() {
        Opcode::UIToFP => false,
        Opcode::SIToFP => true,
        _ => return,
    };
    let (whole, ty) = (conversion.operand(0), conversion.operand(0).ty().scalar());
    if conversion.ty().scalar().kind() != TypeKind::Half || ty.integer_bits() <= Some(16) {
        return;
    }
    let builder = Builder::before(module, conversion);
    let limit = |limit| builder.int_cast(builder.context.integer_type(64).integer(limit), ty, true);
    let (least, most) = (is_signed.then(|| limit(TOO_LARGE.wrapping_neg())), limit(TOO_LARGE));
    let clamped =
        per_lane(&builder, whole.ty(), &[whole], |lane| clamp(module, &builder, lane[0], least, most));
    conversion.set_operand(0, clamped);
}
