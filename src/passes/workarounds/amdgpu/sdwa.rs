//! From gfx8 to gfx10, an instruction can select and extend a byte or a half of its operand (SDWA).
//! The back end folds sign extensions into such operands in two cases where they mean something else.
//!
//! ```llvm
//! ; before
//! %high = ashr i16 %x, 8           ; an operand would extend this to 32 bits, not 16
//! %real = bitcast i32 %signed to float  ; a float operand has no sign extension
//! ; after
//! %wide = zext i16 %high to i32
//! %high.copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %wide)
//! %signed.copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %signed)
//! %real = bitcast i32 %signed.copy to float
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Instruction, Module, Opcode};
use crate::passes::PassContext;
use crate::target::amdgpu::Amdgpu;

fn has_sdwa(context: &PassContext) -> bool {
    context.vendor::<Amdgpu>().isa_version().is_some_and(|version| (8000..11_000).contains(&version))
}

pub fn hide_ashr_i16(module: &mut Module, context: &PassContext) -> Result<()> {
    if !has_sdwa(context) {
        return Ok(());
    }
    for instruction in ir::instructions(module) {
        if super::byte_permutes::fills_bytes_with_sign(instruction)
            && instruction.ty().scalar().primitive_bits() == 16
        {
            opaque::hide_result(module, instruction);
        }
    }
    Ok(())
}

pub fn hide_sext_from_floats(module: &mut Module, context: &PassContext) -> Result<()> {
    if !has_sdwa(context) {
        return Ok(());
    }
    for cast in ir::instructions(module).filter(|&cast| takes_computed_bits_as_float(cast)) {
        if !cast.operand(0).ty().scalar().is_float() && !is_whole_double(cast) {
            opaque::hide_operand(module, cast, 0);
        }
    }
    Ok(())
}

/// Arithmetic on a `double` has no SDWA form.
fn is_whole_double(cast: Instruction<'_>) -> bool {
    let arithmetic = [Opcode::FAdd, Opcode::FSub, Opcode::FMul, Opcode::FCmp];
    cast.ty().scalar().primitive_bits() == 64
        && cast.users().iter().all(|user| arithmetic.contains(&user.operation()))
}

pub fn takes_computed_bits_as_float(cast: Instruction<'_>) -> bool {
    cast.opcode() == Opcode::BitCast
        && cast.ty().scalar().is_float()
        && cast.operand(0).as_instruction().is_some_and(|source| source.opcode() != Opcode::Load)
}
