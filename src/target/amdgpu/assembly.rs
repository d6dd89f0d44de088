//! Writes a program as assembly text, whose kernels have the stack that its code object would give them.

use super::reach::{CallGraph, Summary, UnitObject};
use super::{Amdgpu, descriptor};
use crate::diagnostics::demangle;
use crate::input::elf::ElfObject;
use crate::llvm::{FileKind, Module, TargetMachine};

/// The descriptors and the metadata each state the size once for each kernel, in the same order.
const DIRECTIVES: [&str; 2] = [".amdhsa_private_segment_fixed_size", ".private_segment_fixed_size:"];

pub fn emit(target: &Amdgpu, machine: &TargetMachine, module: &mut Module) -> Result<Vec<u8>, String> {
    if Summary::of_module(module).functions.is_empty() {
        return machine.emit(module, FileKind::Assembly);
    }
    let sizes =
        stack_sizes(target, machine, &mut module.context().read_bitcode(&module.to_bitcode(), "unit")?)?;
    let text = machine.emit(module, FileKind::Assembly)?;
    let (mut rewritten, mut remaining) = (Vec::new(), DIRECTIVES.map(|_| sizes.iter()));
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let statement = line.trim_ascii_start();
        let found = DIRECTIVES.iter().position(|directive| statement.starts_with(directive.as_bytes()));
        match found.and_then(|index| Some((DIRECTIVES[index], remaining[index].next()?))) {
            Some((directive, size)) => {
                rewritten.extend(&line[..line.len() - statement.len()]);
                rewritten.extend(format!("{directive} {size}\n").bytes());
            }
            None => rewritten.extend(line),
        }
    }
    Ok(rewritten)
}

fn stack_sizes(target: &Amdgpu, machine: &TargetMachine, module: &mut Module) -> Result<Vec<u64>, String> {
    let UnitObject { object, summary } = UnitObject::compile(target, machine, module)?;
    let (object, summaries) = (ElfObject::read(&object)?, [summary]);
    let defined = summaries[0].globals.iter().map(|(name, _)| (name.as_str(), 0)).collect();
    let graph = CallGraph::new(&summaries, &defined, |_| true);
    let sizes = object.kernels.iter().map(|kernel| {
        let (demand, declared) = (graph.demand(kernel.name()), kernel.number(".private_segment_fixed_size"));
        descriptor::stack_bytes(target.gpu, demand.unwrap_or_default(), declared, target.stack_size)
            .map_err(|why| format!("kernel `{}` {why}", demangle(kernel.name())))
    });
    sizes.collect()
}
