//! The limits on memory that ptxas or the driver would enforce, with the padding that they add.

use super::symbols::Symbol;
use super::text::{ItemKind, Storage, source_name};
use crate::diagnostics::Diagnostic;
use crate::ir::walk;

pub const CONSTANT_BYTES: u64 = 64 << 10;
const PARAMETER_BYTES: u64 = 32764;
pub const PARAMETER_ALIGNMENT: u64 = 128;
/// ptxas has this limit for every GPU. More must be launch-sized.
const STATIC_SHARED_BYTES: u64 = 48 << 10;
/// ptxas takes more, but CUDA cannot launch the kernel.
const STACK_BYTES: u64 = 512 << 10;

pub fn exceeded(symbols: &[Symbol], cpu: &str) -> Vec<Diagnostic> {
    let storage: Vec<_> = symbols.iter().map(|symbol| symbol.item.storage()).collect();
    let in_space =
        |number: usize, space: &'static str| storage[number].iter().filter(move |one| one.space == space);
    let in_file = |space| (0..symbols.len()).flat_map(move |number| in_space(number, space));
    let references = |number: usize| symbols[number].references.iter().copied();
    let mut problems = Vec::new();

    let bytes = end_of(in_file(".const"));
    if let Some(largest) = in_file(".const").max_by_key(|one| one.bytes).filter(|_| bytes > CONSTANT_BYTES) {
        problems.push(
            Diagnostic::new(format!(
                "the statics in constant memory take {bytes} bytes, but a GPU has {CONSTANT_BYTES}"
            ))
            .note(format!("the largest is `{}`", source_name(largest.name)))
            .help("keep large tables in global memory"),
        );
    }
    for parameter in in_file(".param").filter(|parameter| parameter.alignment > PARAMETER_ALIGNMENT) {
        let Storage { name, alignment, .. } = parameter;
        let problem =
            format!("`{name}` is aligned to {alignment} bytes, but PTX allows {PARAMETER_ALIGNMENT}");
        problems.push(Diagnostic::new(problem).help("pass a pointer instead"));
    }

    let mut stacks = vec![0; symbols.len()];
    for number in walk::depth_first(0..symbols.len(), references).post_order {
        let deepest_callee = references(number).map(|callee| stacks[callee]).max().unwrap_or(0);
        stacks[number] = end_of(in_space(number, ".local")).saturating_add(deepest_callee);
    }
    let most_shared =
        in_file(".shared").fold(0u64, |sum, one| sum.saturating_add(one.bytes).saturating_add(one.alignment));
    for (number, kernel) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.item.is_kernel()) {
        let mut reached = Vec::new();
        if most_shared > STATIC_SHARED_BYTES {
            reached.extend(walk::reachable([number], references));
        }
        // ptxas lays out the functions' own statics first, and then the file's, in order.
        reached.sort_by_key(|&number| (symbols[number].item.kind == ItemKind::Variable, number));
        let shared = end_of(reached.into_iter().flat_map(|number| in_space(number, ".shared")));
        for (what, used, limit, help) in [
            ("parameters", end_of(in_space(number, ".param")), PARAMETER_BYTES, "pass a pointer instead"),
            ("static shared memory", shared, STATIC_SHARED_BYTES, "use launch-sized shared memory for more"),
            ("stack", stacks[number], STACK_BYTES, "keep large arrays in global memory"),
        ] {
            if used > limit {
                let name = source_name(kernel.item.name);
                let problem = format!("kernel `{name}` has {used} bytes of {what}, but {cpu} allows {limit}");
                problems.push(Diagnostic::new(problem).help(help));
            }
        }
    }
    problems
}

/// Where the last of these ends, when they are laid out in order.
fn end_of<'a>(all: impl Iterator<Item = &'a Storage<'a>>) -> u64 {
    all.fold(0u64, |end, one| {
        end.checked_next_multiple_of(one.alignment).unwrap_or(end).saturating_add(one.bytes)
    })
}
