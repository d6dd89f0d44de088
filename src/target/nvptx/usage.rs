//! Reads each kernel's costs from what ptxas and nvlink say.

use crate::diagnostics::Result;
use crate::target::Usage;
use std::collections::BTreeMap;

/// The numbers that stand before `unit`.
fn figures<'t>(text: &'t str, unit: &'t str) -> impl Iterator<Item = u64> + 't {
    text.match_indices(unit).filter_map(|(at, _)| text[..at].rsplit([' ', '\n']).next()?.parse().ok())
}

/// The parts of a log that each start with `heading` and a name.
fn parts<'t>(log: &'t str, heading: &'t str) -> impl Iterator<Item = (&'t str, &'t str)> {
    log.split(heading).skip(1).filter_map(|part| part.split_once(['\'', '\r', '\n']))
}

/// From ptxas's log. For a whole program, a kernel's part of it also lists the functions that it calls.
pub fn of_kernels(log: &str) -> BTreeMap<String, Usage> {
    let usage = |part| Usage {
        registers: figures(part, " registers").next(),
        stack_bytes: figures(part, " bytes cumulative stack size")
            .chain(figures(part, " bytes stack frame"))
            .max(),
        spill_bytes: Some(figures(part, " bytes spill stores").sum()),
        shared_bytes: Some(figures(part, " bytes smem").sum()),
        ..Usage::default()
    };
    parts(log, "Compiling entry function '").map(|(name, part)| (name.to_owned(), usage(part))).collect()
}

/// The bytes that each function spills, from ptxas's log.
pub fn spills(log: &str) -> impl Iterator<Item = (&str, u64)> {
    parts(log, "Function properties for ")
        .filter_map(|(name, part)| Some((name, figures(part, " bytes spill stores").next()?)))
}

/// From nvlink's log, which counts the callees of relocatable code, and has no spills.
pub fn after_link(log: &str) -> BTreeMap<String, Usage> {
    let usage = |part| Usage {
        registers: figures(part, " registers").next(),
        stack_bytes: figures(part, " stack").next(),
        shared_bytes: figures(part, " bytes smem").next(),
        ..Usage::default()
    };
    parts(log, "Function properties for '").map(|(name, part)| (name.to_owned(), usage(part))).collect()
}

pub fn with_code_sizes(mut usage: BTreeMap<String, Usage>, cubin: &[u8]) -> Result<BTreeMap<String, Usage>> {
    let elf = goblin::elf::Elf::parse(cubin)
        .map_err(|error| format!("the toolkit wrote a damaged cubin: {error}"))?;
    for section in &elf.section_headers {
        let name = elf.shdr_strtab.get_at(section.sh_name).and_then(|name| name.strip_prefix(".text."));
        if let Some(kernel) = name.and_then(|name| usage.get_mut(name)) {
            kernel.code_bytes = Some(section.sh_size);
        }
    }
    Ok(usage)
}
