//! An input's data layout may be older than the target's, if it lays out the input's data alike.

use crate::ir::space;
use crate::llvm::{Attributed, Function, Global, Layout, Type};

pub fn check_basics(own: &Layout, target: &Layout) -> Result<(), String> {
    let pointers_differ = [space::GENERIC, space::GLOBAL]
        .iter()
        .any(|&space| own.pointer_size(space) != target.pointer_size(space));
    if pointers_differ || own.is_big_endian() {
        Err(mismatch("pointers or byte order", own, target))
    } else {
        Ok(())
    }
}

fn mismatch(what: &str, own: &Layout, target: &Layout) -> String {
    format!(
        "its data layout `{}` is incompatible with the target's `{}`: they disagree on {what}",
        own.text(),
        target.text()
    )
}

/// Checks the types whose layout a definition depends on.
pub fn check_types(global: Global<'_>, own: &Layout, target: &Layout) -> Result<(), String> {
    let differs =
        |ty: Type| own.size(ty) != target.size(ty) || own.field_offsets(ty) != target.field_offsets(ty);
    let in_code = global.as_function().into_iter().flat_map(Function::instructions).flat_map(|instruction| {
        let in_constants = instruction
            .operands()
            .filter(|operand| operand.is_constant())
            .filter_map(|operand| operand.indexed_type());
        let accessed = instruction
            .address_index()
            .map(|index| if index == 0 { instruction.ty() } else { instruction.operand(0).ty() });
        [instruction.allocated_type(), instruction.indexed_type(), accessed]
            .into_iter()
            .flatten()
            .chain(in_constants)
    });
    let by_value = global.as_function().into_iter().flat_map(|function| {
        (0..function.parameter_count()).filter_map(move |index| function.by_value(index))
    });
    let mut seen = rustc_hash::FxHashSet::default();
    let mut types = global
        .as_variable()
        .map(|variable| variable.content_type())
        .into_iter()
        .chain(in_code)
        .chain(by_value);
    types
        .find(|&ty| seen.insert(ty) && ty.contains(&differs))
        .map_or(Ok(()), |ty| Err(mismatch(&format!("`{ty}`"), own, target)))
}
