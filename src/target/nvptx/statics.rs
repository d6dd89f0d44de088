//! Rewrites the statics that the back end would print wrongly, or not at all.

use super::text::{FORWARD_SUFFIX, UNIT_MARK};
use crate::ir::{names, space};
use crate::llvm::{BinaryOp, Builder, Layout, Module, Type, TypeKind, Value, Variable};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

fn has_odd_width(ty: Type<'_>) -> bool {
    ty.integer_bits().is_some_and(|bits| ![1, 8, 16, 32, 64].contains(&bits))
}

/// LLVM 23 leaves out even a whole vector, if its lanes are equal floats.
fn is_odd(ty: Type<'_>) -> bool {
    ty.lanes().is_some() || has_odd_width(ty)
}

/// Spells out vectors as their lanes, and as bytes the integers whose bits do not fill their storage.
pub fn flatten_odd_widths(module: &Module) {
    let Some(layout) = module.layout() else { return };
    let odd: Vec<_> =
        module.variables().filter(|variable| variable.content_type().contains(&is_odd)).collect();
    for variable in odd {
        let Some(content) = variable.initializer() else { continue };
        let flat = variable.remade(module, Some(flatten(module, &layout, content)), variable.address_space());
        if flat.alignment() == 0 {
            flat.set_alignment(layout.alignment(content.ty()));
        }
        variable.replace_with(*flat);
    }
}

/// The same bytes, with no odd types.
fn flatten<'m>(module: &'m Module, layout: &Layout, constant: Value<'m>) -> Value<'m> {
    let (context, ty) = (module.context(), constant.ty());
    let bytes = |count| context.integer_type(8).array(count);
    let size = layout.size(ty);
    if !ty.contains(&is_odd) {
        return constant;
    } else if constant.is_undefined() {
        return bytes(size).undefined();
    } else if constant.is_zero() {
        return bytes(size).zero();
    }
    let offsets: Vec<u64> = match (ty.kind(), ty.scalar().integer_bits()) {
        (_, Some(lane_bits)) if lane_bits == 1 || has_odd_width(ty.scalar()) => {
            return context.constant_bytes(&pack_bits(module, constant, lane_bits, size));
        }
        (TypeKind::Struct, _) => layout.field_offsets(ty),
        _ => constant.elements().zip(0..).map(|(element, index)| index * layout.size(element.ty())).collect(),
    };
    let ends = offsets.iter().skip(1).chain([&size]);
    let mut fields = Vec::new();
    for (element, (start, end)) in constant.elements().zip(offsets.iter().zip(ends)) {
        fields.push(flatten(module, layout, element));
        let padding = end - start - layout.size(element.ty());
        fields.extend((padding > 0).then(|| bytes(padding).zero()));
    }
    context.constant_struct(&fields, true)
}

/// An integer, or a vector's lanes end to end, least significant bit first.
fn pack_bits<'m>(module: &'m Module, constant: Value<'m>, lane_bits: u32, size: u64) -> Vec<u8> {
    let folder = Builder::for_constants(module);
    let lanes: Vec<_> =
        if constant.ty().lanes().is_some() { constant.elements().collect() } else { vec![constant] };
    let mut bytes = vec![0; size as usize];
    let bits = lanes.iter().flat_map(|&lane| (0..lane_bits).map(move |place| (lane, place)));
    for (at, (lane, place)) in bits.enumerate() {
        let shifted = folder.binary(BinaryOp::ShiftRight, lane, lane.ty().integer(place.into()));
        let bit = folder.resize(shifted, module.context().integer_type(1), false).as_integer().unwrap_or(0);
        bytes[at / 8] |= (bit as u8) << (at % 8);
    }
    bytes
}

/// Whether a static holds a pointer that is not one of its whole words, which takes PTX's `mask`.
pub fn has_packed_pointer(layout: &Layout, variable: Variable<'_>) -> bool {
    fn is_misplaced(layout: &Layout, ty: Type<'_>, offset: u64, word: u64) -> bool {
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
    let (ty, word) = (variable.content_type(), layout.pointer_size(space::GENERIC).into());
    (!layout.size(ty).is_multiple_of(word) || is_misplaced(layout, ty, 0, word))
        && !variable.references().addresses.is_empty()
}

/// Readies the names for joining. The module is no longer the program after this.
pub fn prepare_names(module: &Module) {
    for global in module.globals().filter(|global| global.is_local()) {
        global.set_name(&format!("{}{UNIT_MARK}", names::spellable(&global.name())));
    }
    // LLVM cannot print a cycle of statics, so each cycle is cut with a stand-in.
    for variable in cycle_entries(module) {
        let stand_in = module.add_variable(
            &format!("{}{FORWARD_SUFFIX}", variable.name()),
            variable.content_type(),
            variable.address_space(),
        );
        stand_in.set_alignment(variable.alignment());
        variable.replace_uses(**stand_in);
    }
}

/// Statics such that every cycle of initialisers passes through one.
fn cycle_entries<'m>(module: &'m Module) -> Vec<Variable<'m>> {
    let mut is_open = FxHashMap::default();
    let mut entries = Vec::new();
    let mut stack: Vec<_> = module.variables().map(|variable| (variable, false)).collect();
    while let Some((variable, is_leaving)) = stack.pop() {
        if is_leaving {
            is_open.insert(variable, false);
        } else if let Entry::Vacant(entry) = is_open.entry(variable) {
            entry.insert(true);
            stack.push((variable, true));
            for next in variable.references().addresses.into_iter().filter_map(|global| global.as_variable())
            {
                match is_open.get_mut(&next) {
                    Some(open) => entries.extend(std::mem::take(open).then_some(next)),
                    None => stack.push((next, false)),
                }
            }
        }
    }
    entries
}
