//! No GPU has `f128`, and no back end can call the soft-float routines for it. This calls them.

use super::math::pure_call;
use super::per_lane;
use crate::llvm::{
    BinaryOp, Builder, Call, Cast, Comparison, Instruction, Module, Opcode, Type, TypeKind, Value,
};

/// Whether a name is that of a routine on `f128`.
pub fn is_routine(name: &str) -> bool {
    let is_soft_float =
        ["add", "sub", "mul", "div", "extend", "trunc", "fix", "float", "lt", "gt", "eq", "unord"];
    name.ends_with("f128")
        || name.strip_prefix("__").is_some_and(|name| {
            name.contains("tf") && is_soft_float.iter().any(|verb| name.starts_with(verb))
        })
}

fn is_quad(ty: Type<'_>) -> bool {
    ty.scalar().kind() == TypeKind::Quad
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

pub fn lower<'m>(module: &'m Module, instruction: Instruction<'m>) {
    use Opcode::*;
    let opcode = instruction.opcode();
    let is_arithmetic = matches!(
        opcode,
        FloatAdd | FloatSubtract | FloatMultiply | FloatDivide | FloatRemainder | FloatCompare
    );
    let is_conversion = matches!(
        opcode,
        FloatExtend | FloatTruncate | FloatToSigned | FloatToUnsigned | SignedToFloat | UnsignedToFloat
    );
    if !(is_arithmetic || is_conversion)
        || !(is_quad(instruction.ty()) || is_quad(instruction.operand(0).ty()))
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
                FloatAdd => call("__addtf3", to, lane),
                FloatSubtract => call("__subtf3", to, lane),
                FloatMultiply => call("__multf3", to, lane),
                FloatDivide => call("__divtf3", to, lane),
                FloatRemainder => call("fmodf128", to, lane),
                FloatExtend if from.kind() == TypeKind::Double => call("__extenddftf2", to, lane),
                FloatExtend => call(
                    "__extendsftf2",
                    to,
                    &[builder.cast(Cast::FloatExtend, lane[0], builder.context.float_type())],
                ),
                FloatTruncate => call(&format!("__trunctf{}2", mode(to)), to, lane),
                FloatToSigned => {
                    builder.resize(call(&format!("__fixtf{}", mode(to)), whole(to), lane), to, true)
                }
                FloatToUnsigned => {
                    builder.resize(call(&format!("__fixunstf{}", mode(to)), whole(to), lane), to, false)
                }
                SignedToFloat => call(
                    &format!("__float{}tf", mode(from)),
                    to,
                    &[builder.resize(lane[0], whole(from), true)],
                ),
                UnsignedToFloat => call(
                    &format!("__floatun{}tf", mode(from)),
                    to,
                    &[builder.resize(lane[0], whole(from), false)],
                ),
                _ => compare(module, &builder, instruction.float_predicate(), lane),
            },
        );
    instruction.replace_with(result);
}

/// A predicate is a set of the four ways in which two numbers can stand.
fn compare<'m>(module: &'m Module, builder: &Builder<'m>, predicate: u32, pair: &[Value<'m>]) -> Value<'m> {
    let ways = [
        ("__eqtf2", Comparison::Equal),
        ("__gttf2", Comparison::Greater),
        ("__lttf2", Comparison::Less),
        ("__unordtf2", Comparison::NotEqual),
    ];
    let int = builder.context.integer_type(32);
    let chosen = (0..).zip(ways).filter(|(bit, _)| predicate >> bit & 1 == 1);
    let tests = chosen.map(|(_, (routine, how))| {
        builder.compare(how, pure_call(module, builder, routine, int, pair), int.zero())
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
