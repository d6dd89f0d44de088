//! Some LLVMs turn a `match` into a table of offsets between statics, which PTX cannot hold.

use crate::ir::space;
use crate::llvm::{BinaryOp, Builder, Linkage, Module, Value, Variable};

pub fn make_absolute(module: &Module) {
    let context = module.context();
    let pointer = context.pointer_type(space::GENERIC);
    let readers = ["i32", "i64"]
        .into_iter()
        .filter_map(|offset| module.function(&format!("llvm.load.relative.{offset}")));
    let calls: Vec<_> = readers.flat_map(|reader| reader.calls()).collect();
    let mut replaced: Vec<(Variable, Variable)> = Vec::new();
    for call in calls {
        let Some(table) = call.operand(0).without_casts().as_variable() else { continue };
        if !replaced.iter().any(|(old, _)| *old == table) {
            let entries = table.initializer().into_iter().flat_map(Value::elements);
            let Some(targets) =
                entries.map(|entry| Some(target_of(entry)?.in_space_of(pointer))).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let absolute =
                table.remade(module, Some(pointer.constant_array(&targets)), table.address_space());
            absolute.set_linkage(Linkage::Private);
            absolute.set_alignment(8);
            replaced.push((table, absolute));
        }
        let Some((_, absolute)) = replaced.iter().find(|(old, _)| *old == table) else { continue };
        let (builder, offset) = (Builder::before(module, *call), call.operand(1));
        let index = builder.binary(BinaryOp::ShiftRight, offset, offset.ty().integer(2));
        call.replace_with(*builder.load(pointer, builder.element_pointer(pointer, ***absolute, &[index]), 8));
    }
    for (table, absolute) in replaced {
        table.replace_with(*absolute);
    }
}

/// An entry is `trunc(ptrtoint(target) - ptrtoint(table))`.
fn target_of(entry: Value<'_>) -> Option<Value<'_>> {
    let first_operands =
        std::iter::successors(Some(entry), |value| value.is_constant_expression().then(|| value.operand(0)));
    { first_operands }.find(|value| value.ty().address_space().is_some())
}
