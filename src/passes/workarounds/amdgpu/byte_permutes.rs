//! The back end makes one `v_perm_b32` of an `or` of bytes. It takes the bytes that an `ashr` fills
//! with the sign for zeros, or for other bytes of the source. It does the latter for an `lshr` too, if a
//! second user, or a shift before it, keeps the shift from being simplified.
//!
//! ```llvm
//! ; before
//! %signed = ashr i32 %x, 24
//! %word = or i32 %signed, %others
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %signed)
//! %word = or i32 %copy, %others
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Instruction, Module, Opcode, Value};
use crate::passes::PassContext;

/// The back end looks through this many nodes, but some instructions make none.
const DEPTH: u32 = 8;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for instruction in ir::instructions(module) {
        if (fills_bytes_with_sign(instruction) || is_unsimplified_byte_shift(instruction))
            && reaches_or(*instruction, DEPTH)
        {
            opaque::hide_result(module, instruction);
        }
    }
    Ok(())
}

/// A `sext` of the top of a word becomes an `ashr`, and shifts by other amounts may be joined.
pub fn fills_bytes_with_sign(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::AShr => instruction.operand(1).is_constant(),
        Opcode::SExt => instruction.operand(0).ty().scalar().primitive_bits() > 1,
        _ => false,
    }
}

fn is_unsimplified_byte_shift(shift: Instruction<'_>) -> bool {
    shift.opcode() == Opcode::LShr
        && shift.operand(1).splat_integer().is_some_and(|amount| amount % 8 == 0)
        && (shift.users().len() > 1 || shift.operand(0).operation() == Opcode::LShr)
}

/// Whether its bytes may be moved whole into an `or`, or into something that becomes one.
fn reaches_or(value: Value<'_>, depth: u32) -> bool {
    value.users().into_iter().filter_map(Value::as_instruction).any(|user| {
        let moves_bytes = match user.opcode() {
            Opcode::Or => return true,
            // Narrow lanes are packed with `or`. Others are registers of their own.
            Opcode::InsertElement | Opcode::ShuffleVector => {
                return has_narrow_lanes(*user) || reaches_or(*user, depth);
            }
            Opcode::Trunc | Opcode::BitCast if has_narrow_lanes(*user) && value.ty().lanes().is_some() => {
                return true;
            }
            // The back end makes a vector of a small array on the stack.
            Opcode::Store => {
                let is_narrow = value.ty().primitive_bits() < 32;
                return is_narrow && user.operand(1).underlying_object().operation() == Opcode::Alloca;
            }
            // These become `or` when their operands have no bits in common, which takes a mask or a shift.
            Opcode::Add | Opcode::Xor => return depth < DEPTH && value.operation() != Opcode::SExt,
            Opcode::And | Opcode::Shl | Opcode::LShr | Opcode::AShr => user.operand(1).is_constant(),
            Opcode::Trunc | Opcode::ZExt | Opcode::SExt | Opcode::BitCast => true,
            Opcode::Freeze | Opcode::ExtractElement => true,
            _ => return user.calls_intrinsic(&["bswap.", "fshl.", "fshr."]),
        };
        moves_bytes && depth > 0 && reaches_or(*user, depth - 1)
    })
}

fn has_narrow_lanes(value: Value<'_>) -> bool {
    value.ty().lanes().is_some() && value.ty().scalar().primitive_bits() < 32
}
