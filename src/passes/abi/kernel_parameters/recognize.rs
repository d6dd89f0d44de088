//! Finds out what a kernel's parameters were in Rust: from the debug info, or else from their attributes.

use super::{Argument, host_alignment};
use crate::ir::{producer, space};
use crate::llvm::{Attributed, DataLayout, DebugType, Function, Module, Opcode, Position, Value};
use crate::passes::abi::signatures::{is_from_clang, marks_temporaries};

struct Kernel<'m> {
    module: &'m Module<'m>,
    layout: DataLayout,
    function: Function<'m>,
    parameters: Vec<Value<'m>>,
}

/// Empty if the kernel is as the host expects it.
pub fn arguments<'m>(module: &'m Module, function: Function<'m>) -> Vec<Argument> {
    let Some(layout) = module.data_layout().filter(|_| !is_from_clang(function)) else { return Vec::new() };
    let kernel = Kernel { module, layout, function, parameters: function.parameters().collect() };
    let indices = 0..kernel.parameters.len();
    let is_rust = producer::is_rustc(module);
    // A compiler that passes anything as `byref` knows how to pass it all, though rustc aligns a `u128` to 8.
    if indices.clone().any(|index| kernel.has(index, "byref")) {
        return indices.filter(|_| is_rust).map(|index| kernel.scalar(index)).collect();
    }
    if is_rust && module.has_debug_info() {
        // Its debug info is read with its body.
        module.materialize(function);
        if let Some(arguments) =
            module.parameter_debug_types(function).and_then(|types| kernel.by_types(&types))
        {
            return arguments;
        }
    }
    let by_attributes = |index| match (kernel.number(index, "dereferenceable"), kernel.number(index, "align"))
    {
        (Some(size), alignment) if kernel.is_pointer(index) && kernel.has(index, "dead_on_return") => {
            Argument::Indirect { size, alignment: alignment.unwrap_or(1) }
        }
        _ if is_rust => kernel.scalar(index),
        _ => Argument::Unchanged,
    };
    indices.map(by_attributes).collect()
}

impl Kernel<'_> {
    fn has(&self, index: usize, attribute: &str) -> bool {
        self.function.attribute(Position::Parameter(index as u32), attribute).is_some()
    }

    fn number(&self, index: usize, attribute: &str) -> Option<u64> {
        self.function.number(Position::Parameter(index as u32), attribute)
    }

    fn is_pointer(&self, index: usize) -> bool {
        self.parameters[index].ty().address_space() == Some(space::GENERIC)
    }

    fn scalar(&self, index: usize) -> Argument {
        let ty = self.parameters[index].ty();
        match host_alignment(&self.layout, ty) {
            alignment if alignment > self.layout.alignment(ty).into() && !ty.is_compound() => {
                Argument::Fields { count: 1, alignment }
            }
            _ => Argument::Unchanged,
        }
    }

    /// `None` if the types do not account for the parameters.
    fn by_types(&self, types: &[DebugType]) -> Option<Vec<Argument>> {
        let (mut arguments, mut index) = (Vec::new(), 0);
        for &ty in types.iter().filter(|ty| ty.size() > 0) {
            let (size, alignment) = (ty.size(), ty.alignment().max(1));
            let first_size = self.layout.size(self.parameters.get(index)?.ty());
            let found: &[_] = if ty.is_composite() && self.points_to_copy(index, ty) {
                &[Argument::Indirect { size, alignment }]
            } else if first_size == size {
                &[self.scalar(index)]
            } else if ty.name().starts_with(['&', '*']) {
                // A slice has the same bytes either way, and stays two arguments in every kind of build.
                &[Argument::Unchanged; 2]
            } else if ty.is_composite() {
                &[Argument::Fields { count: 2, alignment }]
            } else {
                return None;
            };
            index += found.iter().map(|argument| argument.parameter_count()).sum::<usize>();
            arguments.extend(found);
        }
        (index == self.parameters.len()).then_some(arguments)
    }

    /// Whether a parameter is the address of a `ty`, and not a pointer that lies in one.
    fn points_to_copy(&self, index: usize, ty: DebugType) -> bool {
        if !self.is_pointer(index) {
            return false;
        }
        if self.has(index, "dead_on_return") {
            return true;
        }
        // Both state the alignment of what they point to, but a raw pointer states none.
        let is_reference = |part: DebugType| part.is_pointer() && !part.name().starts_with('*');
        if self.number(index, "align") != Some(ty.alignment()) {
            return false;
        }
        if !ty.contains(&is_reference) {
            return true;
        }
        if !self.has(index, "noundef") {
            // Unoptimised code starts by storing each direct parameter, for the debugger.
            let mut users = self.parameters[index].users().into_iter().filter_map(Value::as_instruction);
            return !users.any(|user| user.opcode() == Opcode::Store && user.source_line().is_none());
        }
        !marks_temporaries(self.module)
            && ty.size() > 8
            && self.number(index, "dereferenceable") == Some(ty.size())
    }
}
