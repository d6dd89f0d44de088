//! The back end has no instruction for a `bitcast` between `half` and `bfloat`, and joins two by way of
//! `i16` into one.
//!
//! ```llvm
//! ; before
//! %y = bitcast half %x to bfloat
//! ; after
//! %bits = bitcast half %x to i16 ; then an opaque copy of it
//! %y = bitcast i16 %copy to bfloat
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Cast, Module, Opcode, TypeKind, Value};
use crate::passes::PassContext;
use crate::passes::workarounds::opaque;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for instruction in ir::instructions(module) {
        for (index, operand) in (0..).zip(instruction.operands()) {
            if operand.is_constant_expression() && changes_format(operand) {
                let builder = Builder::for_constants(module);
                instruction.set_operand(
                    index,
                    builder.cast(Cast::BitCast, bits_of(&builder, operand), operand.ty()),
                );
            }
        }
        if changes_format(*instruction) {
            let builder = Builder::before(module, instruction);
            instruction.set_operand(0, opaque::copy(module, &builder, bits_of(&builder, *instruction)));
        }
    }
    Ok(())
}

fn bits_of<'m>(builder: &Builder<'m>, cast: Value<'m>) -> Value<'m> {
    builder.cast(Cast::BitCast, cast.operand(0), cast.ty().as_integers(builder.context))
}

fn changes_format(cast: Value<'_>) -> bool {
    let other = match cast.ty().scalar().kind() {
        TypeKind::Half => TypeKind::BFloat,
        TypeKind::BFloat => TypeKind::Half,
        _ => return false,
    };
    // Unreachable code may compute a value from itself.
    std::iter::successors(Some(cast), |value| {
        (value.operation() == Opcode::BitCast).then(|| value.operand(0))
    })
    .take(4)
    .any(|value| value.ty().scalar().kind() == other)
}
