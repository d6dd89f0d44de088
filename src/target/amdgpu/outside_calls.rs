//! A kernel's descriptor fixes its registers when its own object is compiled, with no regard for
//! a callee in another. Kernels in bitcode reserve enough; those in machine code are checked.

use super::CURE_FOR_MACHINE_CODE;
use crate::diagnostics::{Diagnostic, Error, Result, demangle};
use crate::input::elf::ElfObject;
use crate::llvm::{MachineSpec, disassemble};
use crate::target::Parts;

/// Each kind of register: its letter, its key in the metadata, and its name.
pub const KINDS: [(char, &str, &str); 3] =
    [('v', ".vgpr_count", "vector"), ('a', ".agpr_count", "accumulation"), ('s', ".sgpr_count", "scalar")];
/// Vector registers are granted in blocks of at least this many.
const GRANULE: u64 = 4;

/// How many registers of each kind an object's device functions use, at most.
pub fn registers_used(spec: &MachineSpec, object: &ElfObject) -> [u64; 3] {
    let functions = object
        .symbols
        .iter()
        .filter(|symbol| !object.kernels.iter().any(|kernel| kernel.name() == symbol.name));
    let mut counts = [0; 3];
    for instruction in functions.flat_map(|function| disassemble(spec, function.code)) {
        // An operand is `v7` or `v[4:7]`.
        for operand in instruction.split([' ', ',', '|', '-', '(', ')']) {
            for (count, (letter, ..)) in counts.iter_mut().zip(KINDS) {
                let last = operand
                    .strip_prefix(letter)
                    .and_then(|rest| rest.trim_matches(['[', ']']).rsplit(':').next()?.parse::<u64>().ok());
                *count = last.map_or(0, |last| last + 1).max(*count);
            }
        }
    }
    counts
}

pub fn check(spec: &MachineSpec, parts: &Parts) -> Result<()> {
    if parts.objects.is_empty() {
        return Ok(());
    }
    let all = parts.units.iter().copied().chain(parts.objects.iter().map(|object| object.bytes));
    let objects: Vec<_> = all.map(ElfObject::read).collect::<std::result::Result<_, _>>()?;
    let mut problems = Vec::new();
    for caller in objects[parts.units.len()..].iter().filter(|object| !object.kernels.is_empty()) {
        for (callee, object) in callees(caller, &objects) {
            for ((_, key, what), used) in KINDS.into_iter().zip(registers_used(spec, object)) {
                // A call that leaves the object makes the stack dynamic.
                for kernel in caller.kernels.iter().filter(|kernel| kernel.uses_dynamic_stack()) {
                    let granted = kernel.number(key).next_multiple_of(GRANULE);
                    if granted < used {
                        let (kernel, callee) = (demangle(kernel.name()), demangle(callee));
                        let message = format!(
                            "kernel `{kernel}` has {granted} {what} registers, but may call `{callee}` in other code, which uses {used}"
                        );
                        problems.push(
                            Diagnostic::new(message)
                                .help(format!("the kernel is machine code; {CURE_FOR_MACHINE_CODE}")),
                        );
                    }
                }
            }
        }
    }
    Error::check(problems)
}

/// The objects that `caller` leads to, each with a function that is called in it.
fn callees<'a>(caller: &'a ElfObject<'a>, objects: &'a [ElfObject<'a>]) -> Vec<(&'a str, &'a ElfObject<'a>)> {
    let mut found: Vec<(&str, &ElfObject)> = Vec::new();
    let mut pending = vec![caller];
    while let Some(object) = pending.pop() {
        for name in object.undefined().map(|symbol| symbol.name) {
            let home = objects
                .iter()
                .find(|object| object.globals().any(|symbol| symbol.name == name && !symbol.code.is_empty()));
            if let Some(home) =
                home.filter(|home| !found.iter().any(|(_, known)| std::ptr::eq(*known, *home)))
            {
                found.push((name, home));
                pending.push(home);
            }
        }
    }
    found
}
