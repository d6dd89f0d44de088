//! An addition of over 64 bits loses its carry if its low half is uniform and its high half is not: the
//! scalar unit leaves the carry in SCC, and the vector unit reads it from VCC. One copy of a whole operand
//! makes all of its words uniform, or none. An operand that is too wide for that is moved to the vector unit.
//!
//! ```llvm
//! ; before
//! %sum = add i128 %x, %y
//! ; after
//! %words = bitcast i128 %x to <4 x i32>
//! %copy = call <4 x i32> @llvm.amdgcn.softwqm.v4i32(<4 x i32> %words)
//! %whole = bitcast <4 x i32> %copy to i128
//! %sum = add i128 %whole, %y
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, lanes::per_lane};
use crate::llvm::{BinaryOp, Builder, Cast, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;

/// The widest register tuple.
const MOST_BITS: u32 = 1024;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    for sum in ir::instructions(module).filter(|&instruction| may_carry(instruction)) {
        for (index, operand) in (0..).zip(sum.operands()).filter(|&(_, operand)| is_wide(operand)) {
            if !is_whole(module, operand, context.options.code.optimizes()) {
                let builder = Builder::before(module, sum);
                let copy = |lane: &[_]| copy_whole(module, &builder, lane[0]);
                sum.set_operand(index, per_lane(&builder, operand.ty(), &[operand], copy));
            }
        }
    }
    Ok(())
}

fn is_wide(value: Value<'_>) -> bool {
    value.ty().scalar().integer_bits().is_some_and(|bits| bits > 64)
}

fn may_carry(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::SDiv | Opcode::SRem => is_wide(*instruction),
        Opcode::Call => {
            is_wide(instruction.operand(0))
                && instruction
                    .calls_intrinsic(&["uadd.", "sadd.", "usub.", "ssub.", "umul.", "smul.", "abs."])
        }
        _ => false,
    }
}

/// Whether all of it is uniform if its low half is.
fn is_whole<'m>(module: &'m Module, value: Value<'m>, is_optimized: bool) -> bool {
    let Some(instruction) = value.as_instruction() else { return true };
    match instruction.opcode() {
        Opcode::ZExt | Opcode::SExt => !is_wide(instruction.operand(0)),
        Opcode::Add | Opcode::Sub | Opcode::Phi | Opcode::LShr | Opcode::AShr => true,
        Opcode::And => is_short_constant(module, instruction.operand(1)),
        Opcode::Mul => {
            instruction.operands().all(|factor| !factor.is_constant() || is_short_constant(module, factor))
        }
        // The back end may take a load's value from a store.
        Opcode::Load => is_optimized,
        _ => false,
    }
}

fn is_short_constant<'m>(module: &'m Module, value: Value<'m>) -> bool {
    let folder = Builder::for_constants(module);
    let short = value.ty().with_scalar(folder.context.integer_type(64));
    value.is_constant()
        && !value.is_constant_expression()
        && folder.int_cast(folder.int_cast(value, short, false), value.ty(), false) == value
}

fn copy_whole<'m>(module: &'m Module, builder: &Builder<'m>, value: Value<'m>) -> Value<'m> {
    let bits = value.ty().primitive_bits().next_power_of_two();
    let (padded, tuple) =
        (builder.context.integer_type(bits), builder.context.integer_type(32).vector(bits / 32));
    let whole = builder.int_cast(value, padded, false);
    let copy = if bits <= MOST_BITS {
        let words = builder.cast(Cast::BitCast, whole, tuple);
        let copy =
            builder.call_named(module, &format!("llvm.amdgcn.softwqm.{}", tuple.mangled()), tuple, &[words]);
        builder.cast(Cast::BitCast, **copy, padded)
    } else {
        // It counts the bits of an empty mask. LLVM takes that to differ between threads.
        let word = tuple.scalar();
        let count = builder.call_named(module, "llvm.amdgcn.mbcnt.lo", word, &[word.zero(), word.zero()]);
        let zero = builder.int_cast(opaque::copy(module, builder, **count), padded, true);
        builder.binary(BinaryOp::Xor, whole, zero)
    };
    builder.int_cast(copy, value.ty(), false)
}
