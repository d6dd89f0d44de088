//! What writing statics as PTX takes.

use super::text::{FORWARD_SUFFIX, UNIT_MARK};
use crate::ir::{names, space, walk};
use crate::llvm::{DataLayout, Module, Type, Variable};

/// Whether a static holds a pointer that is not one of its whole words, which takes PTX's `mask`.
pub fn has_packed_pointer(layout: &DataLayout, variable: Variable<'_>) -> bool {
    fn is_misplaced(layout: &DataLayout, ty: Type<'_>, offset: u64, word: u64) -> bool {
        match ty.as_array() {
            Some((element, length)) => (0..length.min(2))
                .any(|index| is_misplaced(layout, element, offset + index * layout.size(element), word)),
            None if ty.address_space().is_some() => !offset.is_multiple_of(word),
            None => ty
                .fields()
                .into_iter()
                .zip(layout.field_offsets(ty))
                .any(|(field, at)| is_misplaced(layout, field, offset + at, word)),
        }
    }
    let (ty, word) = (variable.value_type(), layout.pointer_size(space::GENERIC).into());
    (!layout.size(ty).is_multiple_of(word) || is_misplaced(layout, ty, 0, word))
        && !variable.references().addresses.is_empty()
}

/// Readies the names for joining. The module is no longer the program after this.
pub fn prepare_names(module: &Module) {
    for global in module.globals().filter(|global| global.is_local()) {
        global.set_name(&format!("{}{UNIT_MARK}", names::spellable(&global.name())));
    }
    // Nothing looks launch-sized shared memory up by name.
    for variable in module.variables().filter(|variable| variable.address_space() == space::SHARED) {
        if variable.is_declaration() && !names::is_identifier(&variable.name()) {
            variable.set_name(&format!("{}{UNIT_MARK}", names::spellable(&variable.name())));
        }
    }
    // LLVM cannot print a cycle of statics, so each cycle is cut with a stand-in.
    let search = walk::depth_first(module.variables(), |variable| {
        variable.references().addresses.into_iter().filter_map(|global| global.as_variable())
    });
    for variable in search.cycle_entries {
        let stand_in = module.add_variable(
            &format!("{}{FORWARD_SUFFIX}", variable.name()),
            variable.value_type(),
            variable.address_space(),
        );
        stand_in.set_alignment(variable.alignment());
        variable.replace_at_commit(**stand_in);
    }
}
