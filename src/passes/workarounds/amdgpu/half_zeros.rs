//! Two ways in which the back end turns a 16-bit -0 into +0.
//!
//! It packs a pair of which one is a constant zero by clearing that half, whatever the zero's sign. And it
//! rounds a product to `half` with a mixed-precision multiply-add, whose addend is +0.
//!
//! ```llvm
//! ; before
//! %pair = insertelement <2 x half> <half 0xH0000, half 0xH8000>, half %x, i32 0
//! %y = fptrunc float %product to half
//! ; after, with opaque copies of the constant and of the product
//! %pair = insertelement <2 x half> %zeros, half %x, i32 0
//! %y = fptrunc float %copy to half
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, lanes::per_lane};
use crate::llvm::{Builder, FastMath, Module, Opcode, Value};
use crate::passes::PassContext;

pub fn hide_from_packing(module: &mut Module, _: &PassContext) -> Result<()> {
    for user in ir::instructions(module) {
        let is_at_risk: fn(f64) -> bool = match user.opcode() {
            // The back end may move an `fneg` into the lanes.
            Opcode::InsertElement | Opcode::ShuffleVector => |lane| lane == 0.0,
            // It makes pairs of neighbouring stores, and of the lanes of a choice.
            Opcode::Store | Opcode::Select => |lane| lane == 0.0 && lane.is_sign_negative(),
            _ => continue,
        };
        for (index, operand) in (0..).zip(user.operands()) {
            if operand.ty().scalar().primitive_bits() == 16 && operand.has_float_lane(is_at_risk) {
                // A copy of the whole constant would pack it too.
                let builder = Builder::before(module, user);
                let hide = |lane: &[_]| opaque::copy(module, &builder, lane[0]);
                user.set_operand(index, per_lane(&builder, operand.ty(), &[operand], hide));
            }
        }
    }
    Ok(())
}

pub fn hide_rounded_products(module: &mut Module, _: &PassContext) -> Result<()> {
    for rounding in ir::instructions(module).filter(|rounding| rounding.opcode() == Opcode::FPTrunc) {
        if rounding.ty().scalar().primitive_bits() == 16 && may_be_product(rounding.operand(0), 3) {
            opaque::hide_operand(module, rounding, 0);
        }
    }
    Ok(())
}

fn may_be_product(value: Value<'_>, depth: u32) -> bool {
    let Some(instruction) = value.as_instruction().filter(|_| depth > 0) else { return false };
    match instruction.opcode() {
        // A division by a power of two becomes a product.
        Opcode::FMul | Opcode::FDiv => !instruction.has_fast_math(FastMath::NO_SIGNED_ZEROS),
        Opcode::FNeg | Opcode::ExtractElement | Opcode::InsertElement | Opcode::ShuffleVector => {
            value.operands().any(|operand| may_be_product(operand, depth - 1))
        }
        _ => instruction.calls_intrinsic(&["fma."]) && instruction.operand(2).is_constant(),
    }
}
