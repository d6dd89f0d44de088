//! How narrow an integer is, from the instructions that make it. The C API has no `computeKnownBits`.

use crate::llvm::{Opcode, Value};

const DEPTH: u32 = 4;

/// A width that each lane is surely the zero extension of, or the sign extension.
pub fn width(value: Value<'_>, is_signed: bool) -> u32 {
    search(value, is_signed, DEPTH)
}

fn search(value: Value<'_>, is_signed: bool, depth: u32) -> u32 {
    let bits = value.ty().scalar().primitive_bits();
    if let Some(constant) = value.splat_integer() {
        let is_negative = is_signed && constant >> (bits - 1) == 1;
        let size = if is_negative { !constant & (u64::MAX >> (64 - bits)) } else { constant };
        return u64::BITS - size.leading_zeros() + u32::from(is_signed);
    }
    if depth == 0 {
        return bits;
    }
    let operand = |index| search(value.operand(index), is_signed, depth - 1);
    let shift = || value.operand(1).splat_integer().map_or(0, |amount| amount.min(bits.into()) as u32);
    let width = match (value.operation(), is_signed) {
        (Opcode::Trunc | Opcode::ExtractElement, _) | (Opcode::ZExt, false) | (Opcode::SExt, true) => {
            operand(0)
        }
        (Opcode::LShr, false) | (Opcode::AShr, true) => operand(0).saturating_sub(shift()).max(1),
        (Opcode::And, false) => operand(0).min(operand(1)),
        (Opcode::URem, false) => operand(1),
        (Opcode::Or | Opcode::Xor, _) => operand(0).max(operand(1)),
        (Opcode::Select, _) => operand(1).max(operand(2)),
        (_, true) => search(value, false, depth) + 1,
        (_, false) => bits,
    };
    width.min(bits)
}
