//! The back end divides in `float`, or in 32 bits, when it sees that both operands are narrow. It
//! does so wrongly in three ways:
//!
//! - Above 22 bits, the `float` quotient can be one too great (llvm#201186, #202753, #209711).
//! - The most negative value divided by -1 does not fit the operands' width (llvm#203436, #204469).
//! - In `optnone` functions, a sign-extended value counts as narrow for `udiv` (llvm#194829).
//!
//! So it is shown no more of the dividend than a width that is safe.
//!
//! ```llvm
//! ; before
//! %x = sext i16 %short to i32
//! %q = sdiv i32 %x, %y
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %x)
//! %high = shl i32 %copy, 9
//! %x23 = ashr i32 %high, 9
//! %q = sdiv i32 %x23, %y
//! ```

use super::{known_bits, opaque};
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, BinaryOp, Builder, Instruction, Module, Opcode};
use crate::passes::PassContext;

/// The widths up to which each shorter division is right: in `float`, and in 32 bits.
const SAFE_UNSIGNED: [u32; 2] = [22, 32];
const SAFE_SIGNED: [u32; 2] = [23, 32];

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for division in ir::instructions(module) {
        let is_signed = match division.opcode() {
            Opcode::SDiv | Opcode::SRem => true,
            Opcode::UDiv | Opcode::URem => false,
            _ => continue,
        };
        if may_be_narrowed(division) {
            hide_dividend(module, in_whole_words(module, division, is_signed), is_signed);
        }
    }
    Ok(())
}

/// The type itself shows how narrow an `i24` is, so such a division is made one of 32 bits.
fn in_whole_words<'m>(module: &'m Module, division: Instruction<'m>, is_signed: bool) -> Instruction<'m> {
    if !(SAFE_UNSIGNED[0] + 1..32).contains(&division.ty().scalar().primitive_bits()) {
        return division;
    }
    let (builder, wide) =
        (Builder::before(module, division), division.ty().with_scalar(module.context().integer_type(32)));
    let [dividend, divisor] = [0, 1].map(|index| builder.int_cast(division.operand(index), wide, is_signed));
    let operation = match division.opcode() {
        Opcode::SDiv => BinaryOp::SDiv,
        Opcode::SRem => BinaryOp::SRem,
        Opcode::UDiv => BinaryOp::UDiv,
        _ => BinaryOp::URem,
    };
    // Two constants would fold, and leave no instruction.
    let widened = builder.binary(operation, builder.freeze(dividend), divisor);
    division.replace_with(builder.int_cast(widened, division.ty(), false));
    widened.as_instruction().expect("its dividend is not constant")
}

/// A division by a constant becomes shifts or a multiplication, where that is cheap.
fn may_be_narrowed(division: Instruction<'_>) -> bool {
    let (bits, divisor) = (division.ty().scalar().primitive_bits(), division.operand(1));
    let becomes_product = bits <= 32 && !division.function().has("minsize");
    match divisor.splat_integer() {
        Some(constant) => !constant.is_power_of_two() && !becomes_product,
        None => bits <= 64,
    }
}

fn hide_dividend<'m>(module: &'m Module, division: Instruction<'m>, is_signed: bool) {
    let (ty, dividend) = (division.ty(), division.operand(0));
    let bits = ty.scalar().primitive_bits();
    // A signed quotient needs one bit more than the dividend.
    let needed = known_bits::width(dividend, is_signed) + u32::from(is_signed);
    let [in_float, in_word] = if is_signed { SAFE_SIGNED } else { SAFE_UNSIGNED };
    if !is_signed && needed.max(known_bits::width(division.operand(1), false)) <= in_float {
        return;
    }
    let builder = Builder::before(module, division);
    let mut shown = opaque::copy(module, &builder, dividend);
    if let Some(width) = [in_float, in_word].into_iter().find(|&width| needed <= width && width < bits) {
        let spare = ty.splat(u64::from(bits - width));
        let extend = if is_signed { BinaryOp::AShr } else { BinaryOp::LShr };
        shown = builder.binary(extend, builder.binary(BinaryOp::Shl, shown, spare), spare);
    }
    division.set_operand(0, shown);
}
