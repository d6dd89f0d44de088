//! Builds an operation from simpler ones: lane by lane, on a wider float, or as a call.

use crate::llvm::{
    Attributed, BinaryOp, Builder, Cast, Instruction, Module, Opcode, Position, Type, TypeKind, Value,
};

/// Applies `scalar` to the operands, or to each of their lanes. Scalar operands serve every lane.
pub fn per_lane<'m>(
    builder: &Builder<'m>,
    result: Type<'m>,
    operands: &[Value<'m>],
    scalar: impl Fn(&[Value<'m>]) -> Value<'m>,
) -> Value<'m> {
    let Some(lanes) = result.lanes() else { return scalar(operands) };
    (0..lanes).fold(result.poison(), |vector, index| {
        let lane = |&operand: &Value<'m>| {
            if operand.ty().lanes().is_some() { builder.extract_element(operand, index) } else { operand }
        };
        builder.insert_element(vector, scalar(&operands.iter().map(lane).collect::<Vec<_>>()), index)
    })
}

/// Replaces an `extractelement` or `insertelement` of integers by shifts of the whole vector's bits.
pub fn access_by_shifts<'m>(module: &'m Module, access: Instruction<'m>) {
    let (builder, vector) = (Builder::before(module, access), access.operand(0));
    let (lane, whole) = (vector.ty().scalar(), builder.context.integer_type(vector.ty().primitive_bits()));
    let index = builder.int_cast(access.operand(access.operand_count() - 1), whole, false);
    let place = builder.binary(BinaryOp::Mul, index, whole.integer(lane.primitive_bits().into()));
    let bits = builder.cast(Cast::BitCast, builder.freeze(vector), whole);
    if access.opcode() == Opcode::ExtractElement {
        let lowered = builder.binary(BinaryOp::LShr, bits, place);
        return access.replace_with(builder.int_cast(lowered, lane, false));
    }
    let placed = |value| builder.binary(BinaryOp::Shl, builder.int_cast(value, whole, false), place);
    let mask = placed(builder.ones(lane));
    let cleared = builder.binary(BinaryOp::Xor, builder.binary(BinaryOp::Or, bits, mask), mask);
    let new = builder.binary(BinaryOp::Or, cleared, placed(builder.freeze(access.operand(1))));
    access.replace_with(builder.cast(Cast::BitCast, new, vector.ty()));
}

/// Computes on `float` what is asked on a narrower type.
pub fn at_least_float<'m>(
    builder: &Builder<'m>,
    operands: &[Value<'m>],
    ty: Type<'m>,
    compute: impl Fn(&[Value<'m>], Type<'m>) -> Value<'m>,
) -> Value<'m> {
    if !matches!(ty.kind(), TypeKind::Half | TypeKind::BFloat) {
        return compute(operands, ty);
    }
    let float = builder.context.float_type();
    let widened: Vec<_> = operands
        .iter()
        .map(|&operand| if operand.ty() == ty { builder.cast(Cast::FPExt, operand, float) } else { operand })
        .collect();
    builder.cast(Cast::FPTrunc, compute(&widened, float), ty)
}

/// A call that may be dropped if its result is not used, as the operation that it replaces may.
pub fn pure_call<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    name: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    let call = builder.call_named(module, name, result, arguments);
    // Inlined there, the routine's operations would become strict ones, which the back ends lack.
    let apart = call.function().has("strictfp").then_some("noinline");
    for attribute in ["memory", "nounwind", "willreturn"].into_iter().chain(apart) {
        call.add_attribute(Position::Function, builder.context.attribute(attribute, 0));
    }
    **call
}

/// Keeps an integer between `least` and `most`. Without `least`, it is taken as unsigned.
pub fn clamp<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    value: Value<'m>,
    least: Option<Value<'m>>,
    most: Value<'m>,
) -> Value<'m> {
    let ty = value.ty();
    let limit =
        |how, value, limit| **builder.call_named(module, &format!("llvm.{how}.{ty}"), ty, &[value, limit]);
    match least {
        Some(least) => limit("smax", limit("smin", value, most), least),
        None => limit("umin", value, most),
    }
}
