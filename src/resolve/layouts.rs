//! An input's data layout may be older than the target's, if it lays out the input's data alike.

use crate::ir::space;
use crate::llvm::{Attributed, DataLayout, Function, Global, Type};

pub fn check_basics(own: &DataLayout, target: &DataLayout) -> Result<(), String> {
    let pointers_differ = [space::GENERIC, space::GLOBAL]
        .iter()
        .any(|&space| own.pointer_size(space) != target.pointer_size(space));
    if pointers_differ || own.is_big_endian() {
        Err(mismatch("pointers or byte order", own, target))
    } else {
        Ok(())
    }
}

fn mismatch(what: &str, own: &DataLayout, target: &DataLayout) -> String {
    format!(
        "its data layout `{}` is incompatible with the target's `{}`: they disagree on {what}",
        own.text(),
        target.text()
    )
}

/// Checks the types whose layout a definition depends on.
pub fn check_types(global: Global<'_>, own: &DataLayout, target: &DataLayout) -> Result<(), String> {
    let differs =
        |ty: Type| own.size(ty) != target.size(ty) || own.field_offsets(ty) != target.field_offsets(ty);
    let in_code = global.as_function().into_iter().flat_map(Function::instructions).flat_map(|instruction| {
        let in_constants = instruction
            .operands()
            .filter(|operand| operand.is_constant())
            .filter_map(|operand| operand.source_element_type());
        let accessed = instruction
            .pointer_operand_index()
            .map(|index| if index == 0 { instruction.ty() } else { instruction.operand(0).ty() });
        [instruction.allocated_type(), instruction.source_element_type(), accessed]
            .into_iter()
            .flatten()
            .chain(in_constants)
    });
    let byval_type = global.as_function().into_iter().flat_map(|function| {
        (0..function.parameter_count()).filter_map(move |index| function.byval_type(index))
    });
    let mut seen = rustc_hash::FxHashSet::default();
    let mut types = global
        .as_variable()
        .map(|variable| variable.value_type())
        .into_iter()
        .chain(in_code)
        .chain(byval_type);
    types
        .find(|&ty| seen.insert(ty) && ty.contains(&differs))
        .map_or(Ok(()), |ty| Err(mismatch(&format!("`{ty}`"), own, target)))
}
