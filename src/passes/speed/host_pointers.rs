//! A pointer that the host gives a kernel is to global memory. LLVM knows that of a pointer parameter,
//! but for NVPTX rustc passes a slice or a struct as integers, and without what its references promise.
//!
//! ```llvm
//! ; before, for `fn k(from: &[f32])`
//! %address = extractvalue [2 x i64] %from, 0
//! %p = inttoptr i64 %address to ptr
//! %x = load float, ptr %p
//! ; after
//! %global = addrspacecast ptr %p to ptr addrspace(1)
//! %generic = addrspacecast ptr addrspace(1) %global to ptr
//! %x = load float, ptr %generic, !invariant.load !{}
//! ```
//!
//! Only the debug info tells `&[T]` from `&mut [T]` and `&[Cell<T>]`, so the first pass notes that.

use crate::cli::options::CodeOptions;
use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access};
use crate::ir::{producer, space};
use crate::llvm::{
    Attributed, DataLayout, DebugType, Function, Instruction, Module, Opcode, Position, Value,
};
use crate::passes::PassContext;

/// An attribute with a kernel's number of parameters, and the `Place` of each read-only pointer, as JSON.
const TAG: &str = "ptx-link-read-only";

/// The index of a parameter, and an offset in it.
type Place = (u32, u64);

pub fn note_read_only(module: &mut Module, _: &CodeOptions) {
    let Some(layout) = module.data_layout().filter(|_| module.has_debug_info() && producer::is_rustc(module))
    else {
        return;
    };
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        // Its debug info is read with its body.
        module.materialize(kernel);
        // rustc makes an alias of a kernel with the same code, whatever its types.
        if kernel.users().into_iter().any(Value::is_alias) {
            continue;
        }
        let mut types = module.parameter_debug_types(kernel).unwrap_or_default();
        types.retain(|ty| ty.size() > 0);
        if !types.iter().map(|ty| ty.size()).eq(kernel.parameters().map(|one| layout.size(one.ty()))) {
            continue;
        }
        let places = (0..)
            .zip(types)
            .flat_map(|(index, ty)| read_only_offsets(ty).into_iter().map(move |at| (index, at)));
        let places: Vec<Place> = places.collect();
        if !places.is_empty() {
            let text =
                serde_json::to_string(&(kernel.parameter_count(), places)).expect("it has only numbers");
            kernel.add_attribute(Position::Function, module.context().string_attribute(TAG, &text));
        }
    }
}

/// Where in a `ty` lie shared references to memory that cannot change. One in a struct counts as an
/// argument does: it is live for the whole call.
fn read_only_offsets(ty: DebugType) -> Vec<u64> {
    let name = ty.name();
    let is_named = |wrappers: &[&str]| wrappers.iter().any(|wrapper| name.starts_with(wrapper));
    if is_named(&["&mut ", "*", "UnsafeCell<", "ManuallyDrop<", "MaybeDangling<"]) {
        return Vec::new();
    }
    let fields = ty.fields();
    if !name.starts_with('&') {
        let inner = |(_, start, field)| read_only_offsets(field).into_iter().map(move |at| start + at);
        return fields.into_iter().flat_map(inner).collect();
    }
    let (offset, pointer) = match fields.into_iter().find(|(name, ..)| name == "data_ptr") {
        Some((_, offset, pointer)) => (offset, pointer),
        None => (0, ty),
    };
    let is_cell = |part: DebugType| part.name().starts_with("UnsafeCell<");
    let is_frozen =
        pointer.pointee().is_some_and(|pointee| pointee.size() > 0 && !pointee.contains(&is_cell));
    if is_frozen { vec![offset] } else { Vec::new() }
}

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let noted =
            kernel.text_attribute(TAG).and_then(|text| serde_json::from_str::<(u32, Vec<Place>)>(&text).ok());
        let read_only = noted.filter(|&(count, _)| count == kernel.parameter_count()).unwrap_or_default().1;
        let is_read_only = |value| place(&layout, value).is_some_and(|place| read_only.contains(&place));
        let may_be_root = |one: &Instruction| {
            matches!(one.opcode(), Opcode::IntToPtr | Opcode::ExtractValue | Opcode::Load)
                && one.ty().address_space() == Some(space::GENERIC)
        };
        if !read_only.is_empty() {
            for load in kernel.instructions().filter(|one| one.opcode() == Opcode::Load) {
                let is_simple = !load.is_volatile() && !load.is_atomic();
                if is_simple && origins(load.operand(0)).all(is_read_only) {
                    module.set_tag(load, "invariant.load");
                }
            }
        }
        for pointer in kernel.instructions().filter(may_be_root).collect::<Vec<_>>() {
            if origins(*pointer).all(is_from_host) {
                space::assume(module, *pointer, space::GLOBAL);
            }
        }
    }
    Ok(())
}

/// The pointers, or the integers that were made pointers, from which this one may be derived.
fn origins(pointer: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    pointer_uses::origins(pointer).into_iter().flat_map(|object| match object.operation() {
        Opcode::IntToPtr => pointer_uses::origins(object.operand(0)),
        _ => vec![object],
    })
}

/// Whether it is a kernel's parameter or a part of one, or is read from memory that only the host has written.
fn is_from_host(value: Value<'_>) -> bool {
    match value.operation() {
        Opcode::ExtractValue => is_from_host(value.operand(0)),
        // Two words of a struct that is aligned to 16 bytes.
        Opcode::Trunc | Opcode::LShr if value.operand(0).ty().integer_bits() == Some(128) => {
            is_from_host(value.operand(0))
        }
        Opcode::Load => parameter(value.operand(0).underlying_object()).is_some_and(is_constant_memory),
        _ => parameter(value).is_some_and(|(kernel, index)| kernel.byval_type(index).is_none()),
    }
}

fn parameter(value: Value<'_>) -> Option<(Function<'_>, u32)> {
    let kernel = value.parameter_of()?;
    Some((kernel, kernel.parameters().position(|parameter| parameter == value)? as u32))
}

/// Whether nothing writes what a pointer parameter points to while the kernel runs.
fn is_constant_memory((kernel, index): (Function<'_>, u32)) -> bool {
    let has = |name| kernel.attribute(Position::Parameter(index), name).is_some();
    has("readonly") && (has("noalias") || has("byval"))
}

/// Where in the kernel's parameters a value lies.
fn place(layout: &DataLayout, value: Value<'_>) -> Option<Place> {
    let Some(instruction) = value.as_instruction() else {
        let (kernel, index) = parameter(value)?;
        return kernel.byval_type(index).is_none().then_some((index, 0));
    };
    if let Some(element) = instruction.extracted_index() {
        let whole = instruction.operand(0);
        return Some((parameter(whole)?.1, u64::from(element) * layout.size(whole.ty().as_array()?.0)));
    }
    let copy = (instruction.opcode() == Opcode::Load).then(|| instruction.operand(0).underlying_object())?;
    let (_, index) = parameter(copy).filter(|&(kernel, index)| {
        kernel.byval_type(index).is_some() && is_constant_memory((kernel, index))
    })?;
    let mut uses = pointer_uses::of(copy, &[Opcode::GetElementPtr]).into_iter();
    Some((index, uses.find(|used| used.instruction == instruction && used.access == Access::Load)?.offset?))
}
