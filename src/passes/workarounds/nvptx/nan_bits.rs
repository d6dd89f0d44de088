//! `fneg`, `llvm.fabs` and `llvm.copysign` change only the sign, but PTX's `neg` and `abs` may change all
//! of a NaN, and with `.ftz` a denormal too. Where the bits can be seen, they are changed as an integer's.
//! Arithmetic keeps the float instruction, which ptxas folds into an operand.
//!
//! ```llvm
//! ; before
//! %y = fneg float %x
//! store float %y, ptr %p
//! ; after
//! %bits = bitcast float %x to i32
//! %flipped = xor i32 %bits, -2147483648
//! %copy = call i32 asm "", "=r,0"(i32 %flipped) ; or the back end would make `neg` of it again
//! %y = bitcast i32 %copy to float
//! store float %y, ptr %p
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, walk};
use crate::llvm::{BinaryOp, Builder, Cast, FastMath, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;
use crate::passes::workarounds::opaque;
use rustc_hash::FxHashSet;

/// Their results do not depend on which NaN they get.
const ARITHMETIC: [&str; 19] = [
    "fma.",
    "fmuladd.",
    "sqrt.",
    "min",
    "max",
    "floor.",
    "ceil.",
    "trunc.",
    "round",
    "rint.",
    "nearbyint.",
    "fpto",
    "canonicalize.",
    "ldexp.",
    "nvvm.f",
    "nvvm.add.",
    "nvvm.mul.",
    "nvvm.div.",
    "nvvm.sqrt.",
];

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let signs: Vec<_> = ir::instructions(module).filter(|&one| becomes_neg_or_abs(one)).collect();
    if signs.is_empty() {
        return Ok(());
    }
    let seen = values_with_visible_bits(module);
    for sign in signs.into_iter().filter(|sign| seen.contains(&**sign)) {
        let users: Vec<_> = sign.users().into_iter().filter_map(Value::as_instruction).collect();
        let builder = Builder::after(module, sign);
        let bits = opaque::copy(module, &builder, on_integers(&builder, sign));
        let exact = builder.cast(Cast::BitCast, bits, sign.ty());
        for user in users.into_iter().filter(|&user| !is_arithmetic(user)) {
            user.replace_operand(*sign, exact);
        }
    }
    Ok(())
}

fn becomes_neg_or_abs(instruction: Instruction<'_>) -> bool {
    let lane_bits = instruction.ty().scalar().primitive_bits();
    if !instruction.ty().scalar().is_float() || lane_bits > 64 {
        return false;
    }
    let changes_sign = match instruction.opcode() {
        Opcode::FNeg => true,
        Opcode::BitCast => return changes_sign_bit(instruction.operand(0)),
        _ => instruction.calls_intrinsic(&["fabs.", "copysign."]),
    };
    changes_sign && !instruction.has_fast_math(FastMath::NO_NANS)
}

/// Whether it is integer code for `neg` or `abs`, which the back end would recognise.
fn changes_sign_bit(value: Value<'_>) -> bool {
    matches!(
        value.operation(),
        Opcode::And | Opcode::Or | Opcode::Xor | Opcode::Add | Opcode::Sub | Opcode::LShr
    ) && value.operands().any(Value::is_constant)
}

fn is_arithmetic(user: Instruction<'_>) -> bool {
    match user.opcode() {
        Opcode::FAdd | Opcode::FSub | Opcode::FMul | Opcode::FDiv | Opcode::FRem | Opcode::FCmp => true,
        Opcode::FPExt | Opcode::FPTrunc | Opcode::FPToSI | Opcode::FPToUI => true,
        _ => user.calls_intrinsic(&ARITHMETIC),
    }
}

/// Whether its result has the bits of a float operand, or all but their sign.
fn passes_bits_on(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::Select | Opcode::Phi | Opcode::Freeze | Opcode::FNeg => true,
        Opcode::ExtractElement | Opcode::InsertElement | Opcode::ShuffleVector => true,
        _ => instruction.calls_intrinsic(&["fabs."]),
    }
}

/// The floats that may be stored, returned, passed to a call or read as integers.
fn values_with_visible_bits<'m>(module: &'m Module) -> FxHashSet<Value<'m>> {
    let floats_in = |user: Value<'m>| user.operands().filter(|operand| operand.ty().scalar().is_float());
    let readers = ir::instructions(module).filter(|&user| !is_arithmetic(user) && !passes_bits_on(user));
    let sources = |value: Value<'m>| {
        value
            .as_instruction()
            .filter(|&one| passes_bits_on(one))
            .into_iter()
            .flat_map(move |one| floats_in(*one))
    };
    walk::reachable(readers.flat_map(|reader| floats_in(*reader)), sources).collect()
}

fn on_integers<'m>(builder: &Builder<'m>, sign: Instruction<'m>) -> Value<'m> {
    if sign.opcode() == Opcode::BitCast {
        return sign.operand(0);
    }
    let lane_bits = sign.ty().scalar().primitive_bits();
    let ty = sign.ty().as_integers(builder.context);
    let bits = |index| builder.cast(Cast::BitCast, sign.operand(index), ty);
    let sign_bit = 1 << (lane_bits - 1);
    if sign.opcode() == Opcode::FNeg {
        return builder.binary(BinaryOp::Xor, bits(0), ty.splat(sign_bit));
    }
    let size = builder.binary(BinaryOp::And, bits(0), ty.splat(sign_bit - 1));
    if sign.calls_intrinsic(&["fabs."]) {
        return size;
    }
    builder.binary(BinaryOp::Or, size, builder.binary(BinaryOp::And, bits(1), ty.splat(sign_bit)))
}
