//! No GPU has `fp128`, and no back end can call the soft-float routines for it. This calls them.
//!
//! ```llvm
//! ; before
//! %p = fmul fp128 %a, %b
//! ; after
//! %p = call fp128 @__multf3(fp128 %a, fp128 %b)
//! ```

use crate::ir::lanes::{per_lane, pure_call};
use crate::llvm::{
    BinaryOp, Builder, Call, Cast, Instruction, IntPredicate, Module, Opcode, Type, TypeKind, Value,
};
use crate::passes::{LoadedFunction, PassContext};

fn is_fp128(ty: Type<'_>) -> bool {
    ty.scalar().kind() == TypeKind::FP128
}

/// A type as the routines' names spell it.
fn mode(ty: Type<'_>) -> &'static str {
    match (ty.kind(), ty.integer_bits()) {
        (_, Some(..=32)) => "si",
        (_, Some(..=64)) => "di",
        (_, Some(_)) => "ti",
        (TypeKind::Double, _) => "df",
        (TypeKind::Half, _) => "hf",
        (TypeKind::BFloat, _) => "bf",
        _ => "sf",
    }
}

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    loaded.function.instructions().for_each(|instruction| lower(loaded.module, instruction));
}

fn lower<'m>(module: &'m Module, instruction: Instruction<'m>) {
    use Opcode::*;
    let opcode = instruction.opcode();
    let is_arithmetic = matches!(opcode, FAdd | FSub | FMul | FDiv | FRem | FCmp);
    let is_conversion = matches!(opcode, FPExt | FPTrunc | FPToSI | FPToUI | SIToFP | UIToFP);
    if !(is_arithmetic || is_conversion)
        || !(is_fp128(instruction.ty()) || is_fp128(instruction.operand(0).ty()))
    {
        return;
    }
    let (from, to) = (instruction.operand(0).ty().scalar(), instruction.ty().scalar());
    if [from, to].iter().any(|ty| ty.integer_bits() > Some(128)) {
        return;
    }
    let builder = Builder::before(module, instruction);
    let call =
        |name: &str, result, arguments: &[Value<'m>]| pure_call(module, &builder, name, result, arguments);
    let whole =
        |ty: Type| builder.context.integer_type(ty.integer_bits().unwrap_or(0).next_power_of_two().max(32));
    let result =
        per_lane(
            &builder,
            instruction.ty(),
            &instruction.operands().collect::<Vec<_>>(),
            |lane| match opcode {
                FAdd => call("__addtf3", to, lane),
                FSub => call("__subtf3", to, lane),
                FMul => call("__multf3", to, lane),
                FDiv => call("__divtf3", to, lane),
                FRem => call("fmodf128", to, lane),
                FPExt if from.kind() == TypeKind::Double => call("__extenddftf2", to, lane),
                FPExt => call(
                    "__extendsftf2",
                    to,
                    &[builder.cast(Cast::FPExt, lane[0], builder.context.float_type())],
                ),
                FPTrunc => call(&format!("__trunctf{}2", mode(to)), to, lane),
                FPToSI => builder.int_cast(call(&format!("__fixtf{}", mode(to)), whole(to), lane), to, true),
                FPToUI => {
                    builder.int_cast(call(&format!("__fixunstf{}", mode(to)), whole(to), lane), to, false)
                }
                SIToFP => call(
                    &format!("__float{}tf", mode(from)),
                    to,
                    &[builder.int_cast(lane[0], whole(from), true)],
                ),
                UIToFP => call(
                    &format!("__floatun{}tf", mode(from)),
                    to,
                    &[builder.int_cast(lane[0], whole(from), false)],
                ),
                _ => compare(module, &builder, instruction.fcmp_predicate(), lane),
            },
        );
    instruction.replace_with(result);
}

/// An `fcmp` predicate has one bit each for equal, greater, less and unordered.
fn compare<'m>(module: &'m Module, builder: &Builder<'m>, predicate: u32, pair: &[Value<'m>]) -> Value<'m> {
    let ways = [
        ("__eqtf2", IntPredicate::Eq),
        ("__gttf2", IntPredicate::Sgt),
        ("__lttf2", IntPredicate::Slt),
        ("__unordtf2", IntPredicate::Ne),
    ];
    let int = builder.context.integer_type(32);
    let chosen = (0..).zip(ways).filter(|(bit, _)| predicate >> bit & 1 == 1);
    let tests = chosen.map(|(_, (routine, how))| {
        builder.icmp(how, pure_call(module, builder, routine, int, pair), int.zero())
    });
    tests
        .reduce(|either, test| builder.binary(BinaryOp::Or, either, test))
        .unwrap_or(builder.context.integer_type(1).zero())
}

/// The routines saturate by themselves, but differ on NaN.
pub fn lower_saturating<'m>(module: &'m Module, call: Call<'m>, is_signed: bool) {
    const UNORDERED: u32 = 8;
    let (ty, x) = (call.ty(), call.operand(0));
    if matches!(ty.integer_bits(), Some(32 | 64 | 128)) {
        let builder = Builder::before(module, *call);
        let whole = pure_call(
            module,
            &builder,
            &format!("__fix{}tf{}", if is_signed { "" } else { "uns" }, mode(ty)),
            ty,
            &[x],
        );
        call.replace_with(builder.select(compare(module, &builder, UNORDERED, &[x, x]), ty.zero(), whole));
    }
}
