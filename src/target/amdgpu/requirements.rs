//! Intrinsics that only some GPUs have. On the others LLVM may crash, or encode something else.

use crate::ir::fault::Fault;
use crate::llvm::Module;
use std::ops::Range;

/// Prefixes of intrinsic names, with the ISA versions that have them, and those in words.
const INTRINSICS: &[(&str, Range<u64>, &str)] = &[
    ("mfma", 9008..10_000, "gfx908 or a later gfx9"),
    ("smfmac", 9400..10_000, "gfx942 or a later gfx9"),
    ("permlane16.i", 10_000..u64::MAX, "gfx10 or later"),
    ("permlanex16", 10_000..u64::MAX, "gfx10 or later"),
    ("mov.dpp8", 10_000..u64::MAX, "gfx10 or later"),
    ("permlane64", 11_000..u64::MAX, "gfx11 or later"),
    ("wmma", 11_000..u64::MAX, "gfx11 or later"),
    ("s.sendmsg.rtn", 11_000..u64::MAX, "gfx11 or later"),
    ("swmmac", 12_000..u64::MAX, "gfx12 or later"),
    ("s.barrier.signal", 12_000..u64::MAX, "gfx12 or later"),
    ("s.barrier.wait", 12_000..u64::MAX, "gfx12 or later"),
    ("cvt.scalef32", 9500..u64::MAX, "gfx950 or gfx1250"),
    ("interp.inreg", 11_000..u64::MAX, "gfx11 or later"),
    ("s.memtime", 0..11_000, "a GPU before gfx11"),
    ("s.memrealtime", 8000..11_000, "gfx8 to gfx10"),
];

/// Prefixes again, with versions that lack them although older and newer ones do not.
const GAPS: &[(&str, Range<u64>, &str)] = &[
    ("exp.", 9010..9011, "a GPU for graphics"),
    ("exp.", 9400..10_000, "a GPU for graphics"),
    ("cvt.scalef32", 10_000..12_500, "gfx950 or gfx1250"),
];

pub fn unmet(module: &Module, cpu: &str, isa: u64) -> Vec<Fault> {
    let faults = module.functions().filter(|function| function.is_intrinsic()).filter_map(|function| {
        let name = function.name();
        let short = name.strip_prefix("llvm.amdgcn.")?;
        let outside = INTRINSICS.iter().filter(|(_, has, _)| !has.contains(&isa));
        let in_gap = GAPS.iter().filter(|(_, lacks, _)| lacks.contains(&isa));
        let (.., needed) = outside.chain(in_gap).find(|(prefix, ..)| short.starts_with(prefix))?;
        let call = *function.calls().last()?;
        Some(Fault::new(format!("`{name}` needs {needed}, but the target is {cpu}")).of(name).at(*call))
    });
    faults.collect()
}
