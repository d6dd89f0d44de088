//! Spells out the initialisers that the back end prints wrongly, or not at all: vectors as their lanes,
//! and as bytes the integers whose bits do not fill their storage.
//!
//! ```llvm
//! ; before
//! @narrow = global i24 66051
//! ; after
//! @narrow = global [4 x i8] c"\03\02\01\00"
//! ```

use crate::diagnostics::Result;
use crate::llvm::{BinaryOp, Builder, DataLayout, Module, Type, TypeKind, Value};
use crate::passes::PassContext;

fn has_odd_width(ty: Type<'_>) -> bool {
    ty.integer_bits().is_some_and(|bits| ![1, 8, 16, 32, 64].contains(&bits))
}

/// LLVM 23 leaves out even a whole vector, if its lanes are equal floats.
fn is_odd(ty: Type<'_>) -> bool {
    ty.lanes().is_some() || has_odd_width(ty)
}

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    let odd: Vec<_> = module.variables().filter(|variable| variable.value_type().contains(&is_odd)).collect();
    for variable in odd {
        let Some(content) = variable.initializer() else { continue };
        let flat = variable.remade(module, Some(flatten(module, &layout, content)), variable.address_space());
        if flat.alignment() == 0 {
            flat.set_alignment(layout.alignment(content.ty()));
        }
        variable.replace_with(*flat);
    }
    Ok(())
}

/// The same bytes, with no odd types.
fn flatten<'m>(module: &'m Module, layout: &DataLayout, constant: Value<'m>) -> Value<'m> {
    let (context, ty) = (module.context(), constant.ty());
    let bytes = |count| context.integer_type(8).array(count);
    let size = layout.size(ty);
    if !ty.contains(&is_odd) {
        return constant;
    } else if constant.is_undef() {
        return bytes(size).undef();
    } else if constant.is_zero() {
        return bytes(size).zero();
    }
    let offsets: Vec<u64> = match (ty.kind(), ty.scalar().integer_bits()) {
        (_, Some(lane_bits)) if lane_bits == 1 || has_odd_width(ty.scalar()) => {
            return module.constant_bytes(&pack_bits(module, constant, lane_bits, size));
        }
        (TypeKind::Struct, _) => layout.field_offsets(ty),
        _ => constant.elements().zip(0..).map(|(element, index)| index * layout.size(element.ty())).collect(),
    };
    let ends = offsets.iter().skip(1).chain([&size]);
    let mut fields = Vec::new();
    for (element, (start, end)) in constant.elements().zip(offsets.iter().zip(ends)) {
        fields.push(flatten(module, layout, element));
        let padding = end - start - layout.size(element.ty());
        if padding > 0 {
            fields.push(bytes(padding).zero());
        }
    }
    module.constant_struct(&fields, true)
}

/// An integer, or a vector's lanes end to end, least significant bit first.
fn pack_bits<'m>(module: &'m Module, constant: Value<'m>, lane_bits: u32, size: u64) -> Vec<u8> {
    let folder = Builder::for_constants(module);
    let lanes: Vec<_> =
        if constant.ty().lanes().is_some() { constant.elements().collect() } else { vec![constant] };
    let mut bytes = vec![0; size as usize];
    let bits = lanes.iter().flat_map(|&lane| (0..lane_bits).map(move |place| (lane, place)));
    for (at, (lane, place)) in bits.enumerate() {
        let shifted = folder.binary(BinaryOp::LShr, lane, lane.ty().integer(place.into()));
        let bit = folder.int_cast(shifted, module.context().integer_type(1), false).as_integer().unwrap_or(0);
        bytes[at / 8] |= (bit as u8) << (at % 8);
    }
    bytes
}
