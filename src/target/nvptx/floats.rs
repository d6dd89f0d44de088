//! Rewrites the operations on floats that the back end gets wrong.

use crate::ir;
use crate::legalize::{math::at_least_float, per_lane};
use crate::llvm::{Builder, Call, Cast, Instruction, Module, Opcode, Type, TypeKind};

pub fn repair(module: &Module) {
    for instruction in ir::instructions(module) {
        match instruction.opcode() {
            Opcode::SignedToFloat => convert_boolean(module, instruction),
            Opcode::Call => instruction.as_call().into_iter().for_each(|call| widen(module, call)),
            _ => {}
        }
    }
}

/// As a signed number, true is -1. The back end makes it 1.
fn convert_boolean<'m>(module: &'m Module, conversion: Instruction<'m>) {
    let (from, to) = (conversion.operand(0), conversion.ty());
    if from.ty().scalar().integer_bits() == Some(1) {
        let builder = Builder::before(module, conversion);
        let minus_one = builder.cast(Cast::SignedToFloat, from.ty().scalar().integer(1), to.scalar());
        let choose = |lane: &[_]| builder.select(lane[0], minus_one, to.scalar().zero());
        conversion.replace_with(per_lane(&builder, to, &[from], choose));
    }
}

/// LLVM's own `ldexp` and `frexp` are right only for one `float` or `double`, and LLVM 19 has no
/// `minimum` or `maximum` for `bfloat`.
fn widen<'m>(module: &'m Module, call: Call<'m>) {
    let is_fine = |ty: Type| matches!(ty.kind(), TypeKind::Float | TypeKind::Double);
    let narrow = call.arguments().next().map(|x| x.ty()).filter(|&ty| ty.scalar().is_float() && !is_fine(ty));
    let Some((ty, name)) = narrow.and_then(|ty| Some((ty, call.intrinsic()?))) else { return };
    let (builder, arguments) = (Builder::before(module, *call), call.arguments().collect::<Vec<_>>());
    let (context, is_double) = (builder.context, ty.scalar().kind() == TypeKind::Double);
    let (real, width) = if is_double { (context.double_type(), 64) } else { (context.float_type(), 32) };
    let scalar = |function: &str, result, exponent: Type, lane: &[_]| {
        **builder.call_named(module, &format!("llvm.{function}.f{width}.{exponent}"), result, lane)
    };
    let on_floats = |compute: &dyn Fn(&[_]) -> _| {
        per_lane(&builder, ty, &arguments, |lane| {
            at_least_float(&builder, lane, ty.scalar(), |lane, _| compute(lane))
        })
    };
    if name.starts_with("ldexp.") {
        call.replace_with(on_floats(&|lane| scalar("ldexp", real, lane[1].ty(), lane)));
    } else if let Some((extreme @ ("minimum" | "maximum"), "bf16")) = name.split_once('.') {
        call.replace_with(on_floats(&|lane| {
            **builder.call_named(module, &format!("llvm.{extreme}.f32"), real, lane)
        }));
    } else if let (true, &[_, exponents]) = (name.starts_with("frexp."), &call.ty().fields()[..]) {
        let pair = context.constant_struct(&[real.zero(), exponents.scalar().zero()], false).ty();
        let part = |index, x| {
            let wide = builder.cast(Cast::FloatExtend, x, real);
            builder.field(scalar("frexp", pair, exponents.scalar(), &[wide]), index)
        };
        let fractions = builder.insert_field(call.ty().poison(), on_floats(&|lane| part(0, lane[0])), 0);
        let exponents = per_lane(&builder, exponents, &arguments, |lane| part(1, lane[0]));
        call.replace_with(builder.insert_field(fractions, exponents, 1));
    }
}
