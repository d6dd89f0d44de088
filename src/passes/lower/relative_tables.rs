//! Some LLVMs turn a `match` into a table of offsets between statics, which PTX cannot hold.
//!
//! ```llvm
//! ; before
//! @table = constant [2 x i32] [@yes - @table, @no - @table]
//! %p = call ptr @llvm.load.relative.i32(ptr @table, i32 4)
//! ; after
//! @table = constant [2 x ptr] [ptr @yes, ptr @no]
//! %p = load ptr, ptr getelementptr (ptr, ptr @table, i32 1)
//! ```

use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::{BinaryOp, Builder, Linkage, Module, Value, Variable};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let context = module.context();
    let pointer = context.pointer_type(space::GENERIC);
    let readers = ["i32", "i64"]
        .into_iter()
        .filter_map(|offset| module.function(&format!("llvm.load.relative.{offset}")));
    let calls: Vec<_> = readers.flat_map(|reader| reader.calls()).collect();
    let mut replaced: Vec<(Variable, Variable)> = Vec::new();
    for call in calls {
        let Some(table) = call.operand(0).strip_pointer_casts().as_variable() else { continue };
        if !replaced.iter().any(|(old, _)| *old == table) {
            let entries = table.initializer().into_iter().flat_map(Value::elements);
            let Some(targets) =
                entries.map(|entry| Some(target_of(entry)?.in_space_of(pointer))).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let absolute =
                table.remade(module, Some(module.constant_array(pointer, &targets)), table.address_space());
            absolute.set_linkage(Linkage::Private);
            absolute.set_alignment(8);
            replaced.push((table, absolute));
        }
        let Some((_, absolute)) = replaced.iter().find(|(old, _)| *old == table) else { continue };
        let (builder, offset) = (Builder::before(module, *call), call.operand(1));
        let index = builder.binary(BinaryOp::LShr, offset, offset.ty().integer(2));
        call.replace_with(*builder.load(pointer, builder.gep(pointer, ***absolute, &[index]), 8));
    }
    for (table, absolute) in replaced {
        table.replace_with(*absolute);
    }
    Ok(())
}

/// An entry is `trunc(ptrtoint(target) - ptrtoint(table))`.
fn target_of(entry: Value<'_>) -> Option<Value<'_>> {
    let mut first_operands =
        std::iter::successors(Some(entry), |value| value.is_constant_expression().then(|| value.operand(0)));
    first_operands.find(|value| value.ty().address_space().is_some())
}
