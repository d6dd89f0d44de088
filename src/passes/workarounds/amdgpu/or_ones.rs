//! On machine code, the back end folds `x | -1` to `x`. It meets that once it has split a wide `or` into
//! words, if one word of an operand is constant.
//!
//! ```llvm
//! ; before
//! %wide = zext i32 %y to i64
//! %not = xor i64 %wide, -1
//! %z = or i64 %x, %not
//! ; after, where %copy is both words of %not, each passed through llvm.amdgcn.softwqm
//! %z = or i64 %x, %copy
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode, Value};
use crate::passes::PassContext;

const DEPTH: u32 = 6;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for or in ir::instructions(module) {
        let operands = match or.opcode() {
            // A scalar with a constant operand is split early enough.
            Opcode::Or if or.ty().lanes().is_some() || !or.operands().any(Value::is_constant) => 0..2,
            _ if or.calls_intrinsic(&["vector.reduce.or."]) => 0..1,
            _ => continue,
        };
        for index in operands {
            if is_or_was_wide(or.operand(index)) && may_have_word_of_ones(or.operand(index), DEPTH) {
                opaque::hide_operand(module, or, index);
            }
        }
    }
    Ok(())
}

fn is_or_was_wide(value: Value<'_>) -> bool {
    let is_part = matches!(value.operation(), Opcode::Trunc | Opcode::ExtractElement);
    let bits = value.ty().primitive_bits();
    bits > 32 || (bits == 32 && is_part)
}

/// Such a word starts as a constant that is negative, or has 32 ones.
fn may_have_word_of_ones(value: Value<'_>, depth: u32) -> bool {
    if value.is_constant() {
        return match value.splat_integer() {
            Some(lane) => lane.count_ones() >= 32 || lane >> (value.ty().scalar().primitive_bits() - 1) == 1,
            None => !value.is_zero() && !value.is_undef(),
        };
    }
    let Some(instruction) = value.as_instruction().filter(|_| depth > 0) else { return false };
    let has_it = |operand| may_have_word_of_ones(operand, depth - 1);
    match instruction.opcode() {
        Opcode::Shl | Opcode::LShr | Opcode::AShr | Opcode::ExtractElement => has_it(value.operand(0)),
        Opcode::ZExt | Opcode::SExt | Opcode::Trunc | Opcode::BitCast | Opcode::Freeze => {
            has_it(value.operand(0))
        }
        Opcode::And | Opcode::Phi => value.operands().all(has_it),
        Opcode::Select => value.operands().skip(1).all(has_it),
        Opcode::Or | Opcode::Xor | Opcode::Add | Opcode::Sub => value.operands().any(has_it),
        Opcode::InsertElement | Opcode::ShuffleVector => value.operands().take(2).any(has_it),
        _ => {
            instruction.calls_intrinsic(&[
                "umax.",
                "smin.",
                "smax.",
                "bswap.",
                "bitreverse.",
                "fshl.",
                "fshr.",
            ]) && value.as_call().is_some_and(|call| call.arguments().any(has_it))
        }
    }
}
