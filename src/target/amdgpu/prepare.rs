//! Readies the units and the inputs in machine code for lld, which knows nothing of kernels.
//!
//! Each descriptor is made to cover all that its kernel can reach, and the metadata notes become one.

use super::descriptor::{self, Descriptor};
use super::object_edits::EditedObject;
use super::reach::{self, CallGraph, Demand, FunctionSummary, Summary, UnitObject};
use super::{Amdgpu, CURE_FOR_MACHINE_CODE, metadata};
use crate::cli::options::Emit;
use crate::diagnostics::{Diagnostic, Error, Result, demangle};
use crate::input::elf::{Binding, ElfObject, KernelMetadata};
use crate::llvm::Disassembler;
use crate::target::Parts;
use rustc_hash::FxHashMap;

struct Program<'a> {
    target: &'a Amdgpu,
    parts: &'a Parts<'a>,
    /// The units, and then the inputs.
    objects: &'a [ElfObject<'a>],
    /// The number of the object whose definition of each name lld will take.
    winners: FxHashMap<&'a str, usize>,
}

/// Returns the objects to link.
pub fn run(target: &Amdgpu, parts: &Parts, kind: Emit) -> Result<Vec<Vec<u8>>> {
    let units = parts.units.iter().map(|bytes| UnitObject::from_bytes(bytes));
    let (units, mut summaries): (Vec<_>, Vec<_>) = units.map(|unit| (unit.object, unit.summary)).unzip();
    let files = units.iter().map(|unit| &unit[..]).chain(parts.objects.iter().map(|object| object.bytes));
    let objects = files.map(ElfObject::read).collect::<std::result::Result<Vec<_>, _>>()?;
    let program = Program { target, parts, objects: &objects, winners: winners(&objects) };
    program.summarize_inputs(&mut summaries)?;
    let is_later = |name: &str| parts.options.symbols.allow_undefined.iter().any(|allowed| allowed == name);
    let graph = CallGraph::new(&summaries, &program.winners, is_later);

    let mut edited: Vec<_> = objects.iter().map(EditedObject::new).collect();
    let (mut kernels, mut problems) = (Vec::new(), Vec::new());
    for (number, object) in edited.iter_mut().enumerate() {
        for kernel in objects[number].kernels.iter().filter(|kernel| program.is_linked(kernel, number)) {
            let mut metadata = kernel.clone();
            if let Some(demand) = graph.demand(kernel.name()).filter(|_| program.is_open(kernel, number)) {
                let missing = || format!("the descriptor of kernel `{}` is missing", demangle(kernel.name()));
                let bytes = object.content_of(kernel.symbol()).ok_or_else(missing)?;
                let descriptor = Descriptor { gpu: target.gpu, bytes, metadata: &mut metadata };
                problems.extend(program.cover(descriptor, number, demand, &graph).err());
            }
            kernels.push(metadata);
        }
        if kind == Emit::Hsaco {
            object.blank_named_numbers();
            object.hide_weak_references(|name| !program.winners.contains_key(name) && !is_later(name));
        }
    }
    problems.extend(metadata::printf_conflicts(&objects[units.len()..], parts.objects));
    Error::check(problems)?;
    let mut note = metadata::merge(&objects, kernels);
    for object in edited.iter_mut().filter(|object| object.has_metadata()) {
        object.set_metadata(note.take().as_deref());
    }
    Ok(edited.into_iter().map(EditedObject::finish).collect())
}

/// The first strong definition wins, or else the first weak one.
fn winners<'a>(objects: &'a [ElfObject<'a>]) -> FxHashMap<&'a str, usize> {
    let mut winners = FxHashMap::default();
    for binding in [Binding::Strong, Binding::Weak] {
        for (number, object) in objects.iter().enumerate() {
            for symbol in object.globals().filter(|symbol| symbol.is_defined && symbol.binding == binding) {
                winners.entry(symbol.name).or_insert(number);
            }
        }
    }
    winners
}

impl Program<'_> {
    /// `None` for a unit.
    fn input_name(&self, object: usize) -> Option<&str> {
        Some(&self.parts.objects[object.checked_sub(self.parts.units.len())?].name)
    }

    fn is_linked(&self, kernel: &KernelMetadata, object: usize) -> bool {
        self.winners.get(kernel.symbol()).is_none_or(|&winner| winner == object)
    }

    /// Whether the kernel may run code that its compiler did not count.
    fn is_open(&self, kernel: &KernelMetadata, object: usize) -> bool {
        let mut functions =
            self.objects[object].globals().filter(|symbol| symbol.is_function && symbol.is_defined);
        self.input_name(object).is_none()
            || kernel.uses_dynamic_stack() != Some(false)
            || functions.any(|function| self.winners[function.name] != object)
    }

    /// Disassembles the inputs, unless nothing depends on what they do.
    fn summarize_inputs(&self, summaries: &mut Vec<Summary>) -> Result<()> {
        let inputs = (summaries.len()..).zip(&self.objects[summaries.len()..]);
        let is_needed = summaries.iter().any(|summary| !summary.functions.is_empty())
            || inputs
                .clone()
                .any(|(number, input)| input.kernels.iter().any(|kernel| self.is_open(kernel, number)));
        if !is_needed || self.parts.objects.is_empty() {
            return Ok(());
        }
        if !self.target.gpu.can_be_disassembled() {
            let cpu = &self.target.spec.cpu;
            let refusal =
                format!("cannot check the calls in machine code for {cpu}, which LLVM cannot disassemble");
            return Err(Diagnostic::new(refusal).help(CURE_FOR_MACHINE_CODE).into());
        }
        let disassembler = Disassembler::for_amdgpu(&self.target.spec)?;
        summaries.extend(inputs.map(|(_, input)| reach::summarize(self.target.gpu, &disassembler, input)));
        Ok(())
    }

    fn cover(
        &self,
        mut descriptor: Descriptor,
        object: usize,
        demand: Demand,
        graph: &CallGraph,
    ) -> std::result::Result<(), Diagnostic> {
        let name = descriptor.metadata.name().to_owned();
        let refuse = |why| Diagnostic::new(format!("kernel `{}` {why}", demangle(&name)));
        if !self.parts.objects.is_empty() {
            self.check_callees(&descriptor, object, graph).map_err(|(why, callee_object)| {
                let inputs = [("the kernel", object), ("the function", callee_object)].into_iter();
                let notes = inputs.filter_map(|(what, object)| {
                    Some(format!("{what} is machine code, in {}", self.input_name(object)?))
                });
                notes.fold(refuse(why), Diagnostic::note).help(CURE_FOR_MACHINE_CODE)
            })?;
        }
        let declared = descriptor.metadata.number(".private_segment_fixed_size");
        let stack_bytes = descriptor::stack_bytes(self.target.gpu, demand, declared, self.target.stack_size)
            .map_err(refuse)?;
        descriptor.set_stack(stack_bytes, demand.is_unbounded);
        descriptor.raise_sgprs(demand.registers.sgprs);
        descriptor.raise_vgprs(demand.registers).map_err(refuse)
    }

    /// Finds a function that the kernel cannot be made to suit. Returns why, and that function's object.
    fn check_callees(
        &self,
        descriptor: &Descriptor,
        home: usize,
        graph: &CallGraph,
    ) -> std::result::Result<(), (String, usize)> {
        let (kernel, granted) = (&descriptor.metadata, descriptor.registers().vgprs);
        let is_machine_code = self.input_name(home).is_some();
        let is_laid_out = |function: &FunctionSummary, object| {
            object == home
                && (!is_machine_code
                    || graph.callees_within(kernel.name(), home).any(|own| std::ptr::eq(own, function)))
        };
        for (object, function) in graph.callees(kernel.name()) {
            let (callee, used) = (|| demangle(&function.name), function.registers.vgprs);
            if let Some(lds) = function.own_lds.as_ref().filter(|_| !is_laid_out(function, object)) {
                return Err((
                    format!("has no place for {lds}, which `{}` uses in another object", callee()),
                    object,
                ));
            }
            if !is_machine_code || object == home {
                continue;
            }
            // Its compiler has divided the register file, and that is not changed to suit another object.
            let is_divided = self.target.gpu.has_unified_vgprs() && kernel.number(".agpr_count") > 0;
            if is_divided && used > granted {
                let why = format!(
                    "has {granted} vector registers before its accumulation registers, but may call `{}`, which uses {used}",
                    callee()
                );
                return Err((why, object));
            }
            let may_print = || self.objects[object].printf_formats().next().is_some();
            if may_print() && !kernel.has_argument("hidden_printf_buffer") {
                return Err((
                    format!("has no printf buffer, but may call `{}`, which may print", callee()),
                    object,
                ));
            }
        }
        Ok(())
    }
}
