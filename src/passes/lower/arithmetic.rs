//! Sends to the runtime the arithmetic that back ends do inexactly, or not at all: `frem`, `llvm.powi`,
//! and conversions of integers over 64 bits.
//!
//! ```llvm
//! ; before
//! %r = frem float %x, %y
//! ; after
//! %r = call float @ptx-link.remainder.float(float %x, float %y)
//! ```

use crate::diagnostics::Result;
use crate::ir::{
    self,
    lanes::{at_least_float, clamp, per_lane, pure_call},
};
use crate::llvm::{BinaryOp, Builder, Cast, Instruction, Module, Opcode, Type, TypeKind, Value};
use crate::passes::PassContext;

enum Routine {
    /// Its operands and result have one float type.
    OnFloats(&'static str),
    FromWide {
        is_signed: bool,
    },
    ToWide {
        is_signed: bool,
    },
}

fn is_wide(ty: Type<'_>) -> bool {
    matches!(ty.scalar().integer_bits(), Some(65..=128))
}

/// Back ends go from an integer to `bfloat` by way of `float`.
fn rounds_twice(conversion: Instruction<'_>) -> bool {
    conversion.ty().scalar().kind() == TypeKind::BFloat
        && matches!(conversion.operand(0).ty().scalar().integer_bits(), Some(25..=64))
}

fn routine_for(instruction: Instruction<'_>) -> Option<Routine> {
    let opcode = instruction.opcode();
    let routine = match opcode {
        Opcode::FRem => Routine::OnFloats("remainder"),
        Opcode::SIToFP | Opcode::UIToFP
            if is_wide(instruction.operand(0).ty()) || rounds_twice(instruction) =>
        {
            Routine::FromWide { is_signed: opcode == Opcode::SIToFP }
        }
        Opcode::FPToSI | Opcode::FPToUI if is_wide(instruction.ty()) => {
            Routine::ToWide { is_signed: opcode == Opcode::FPToSI }
        }
        Opcode::Call if instruction.ty().scalar().is_float() || is_wide(instruction.ty()) => {
            match instruction.as_call()?.intrinsic()?.split('.').next()? {
                "powi" => Routine::OnFloats("power"),
                "fptosi" => Routine::ToWide { is_signed: true },
                "fptoui" => Routine::ToWide { is_signed: false },
                _ => return None,
            }
        }
        _ => return None,
    };
    let is_fp128 = [instruction.ty(), instruction.operand(0).ty()]
        .iter()
        .any(|ty| ty.scalar().kind() == TypeKind::FP128);
    (!is_fp128).then_some(routine)
}

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    for instruction in ir::instructions(module) {
        if !(context.options.code.fast_math && instruction.opcode() == Opcode::FRem) {
            lower(module, instruction);
        }
    }
    Ok(())
}

fn lower<'m>(module: &'m Module, instruction: Instruction<'m>) {
    let Some(routine) = routine_for(instruction) else { return };
    let builder = Builder::before(module, instruction);
    let (context, to) = (module.context(), instruction.ty().scalar());
    let (wide, sign) = (context.integer_type(128), |is_signed| if is_signed { "signed" } else { "unsigned" });
    let call = |name: String, result, arguments: &[Value<'m>]| {
        pure_call(module, &builder, &format!("ptx-link.{name}"), result, arguments)
    };
    let count = instruction.as_call().map_or(instruction.operand_count(), |call| call.argument_count());
    let operands: Vec<_> = instruction.operands().take(count as usize).collect();
    let result = per_lane(&builder, instruction.ty(), &operands, |lane| match routine {
        Routine::OnFloats(name) => at_least_float(&builder, lane, to, |lane, ty| {
            let second = if lane[1].ty() == ty {
                lane[1]
            } else {
                builder.int_cast(lane[1], context.integer_type(32), true)
            };
            call(format!("{name}.{ty}"), ty, &[lane[0], second])
        }),
        Routine::FromWide { is_signed } => at_least_float(&builder, lane, to, |lane, ty| {
            // A second rounding, to a narrower type, is right only after rounding to odd.
            let name = if ty == to {
                format!("from_{}.{ty}", sign(is_signed))
            } else {
                format!("from_{}.odd", sign(is_signed))
            };
            call(name, ty, &[builder.int_cast(lane[0], wide, is_signed)])
        }),
        Routine::ToWide { is_signed } => {
            let real = builder.cast(Cast::FPExt, lane[0], context.double_type());
            let mut whole = call(format!("to_{}", sign(is_signed)), wide, &[real]);
            // Saturating to a narrower type takes a second clamp.
            if let Some(bits) = to.integer_bits().filter(|&bits| bits < 128) {
                let ones = builder.ones(wide);
                let most = builder.binary(
                    BinaryOp::LShr,
                    ones,
                    wide.integer((128 - bits + u32::from(is_signed)).into()),
                );
                let least = builder.binary(BinaryOp::Xor, most, ones);
                whole = clamp(module, &builder, whole, is_signed.then_some(least), most);
            }
            builder.int_cast(whole, to, is_signed)
        }
    });
    instruction.replace_with(result);
}
