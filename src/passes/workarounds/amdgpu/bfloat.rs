//! The back end finds no instruction for a `bfloat` that takes its sign from a `half`, which it reaches
//! through conversions, that is converted from an `i1`, or that is taken apart into bytes. And it packs
//! the least or greatest of two beside a `half` as if it were one, which changes what looks like a signalling NaN.
//!
//! ```llvm
//! ; before
//! %sign = fptrunc float %extended_half to bfloat
//! %y = call bfloat @llvm.copysign.bf16(bfloat %x, bfloat %sign)
//! ; after, where %copy is an opaque copy of %sign
//! %y = call bfloat @llvm.copysign.bf16(bfloat %x, bfloat %copy)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Module, Opcode, TypeKind};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for instruction in ir::instructions(module).filter(|one| one.ty().scalar().primitive_bits() == 16) {
        let (opcode, kind) = (instruction.opcode(), instruction.ty().scalar().kind());
        if instruction.calls_intrinsic(&["copysign."]) {
            if instruction.operand(1).as_instruction().is_some_and(|sign| sign.opcode() != Opcode::Load) {
                opaque::hide_operand(module, instruction, 1);
            }
        } else if kind == TypeKind::BFloat
            && instruction.calls_intrinsic(&["minimum", "maximum", "minnum.", "maxnum."])
        {
            opaque::hide_result(module, instruction);
        } else if opcode == Opcode::FPTrunc && kind == TypeKind::BFloat {
            if instruction
                .operand(0)
                .as_instruction()
                .is_some_and(|source| source.calls_intrinsic(&["copysign."]))
            {
                opaque::hide_operand(module, instruction, 0);
            }
        } else if matches!(opcode, Opcode::SIToFP | Opcode::UIToFP)
            && kind == TypeKind::BFloat
            && instruction.operand(0).ty().scalar().primitive_bits() < 32
        {
            let builder = Builder::before(module, instruction);
            let words = instruction.ty().with_scalar(builder.context.integer_type(32));
            let wide = builder.int_cast(instruction.operand(0), words, opcode == Opcode::SIToFP);
            instruction.set_operand(0, opaque::copy(module, &builder, wide));
        }
    }
    for cast in ir::instructions(module).filter(|cast| cast.opcode() == Opcode::BitCast) {
        if cast.operand(0).ty().scalar().kind() == TypeKind::BFloat && cast.ty().lanes_of(8).is_some() {
            opaque::hide_operand(module, cast, 0);
        }
    }
    Ok(())
}
