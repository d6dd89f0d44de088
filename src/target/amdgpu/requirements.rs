//! Operations that some or all AMD GPUs lack. There LLVM may crash, hang, or encode something else.

use crate::ir::{self, fault::Fault};
use crate::llvm::{Module, Opcode};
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
    ("cvt.sr.", 9400..u64::MAX, "gfx942 or later"),
    ("fdot2", 9006..u64::MAX, "gfx906 or later"),
    ("sdot2", 9006..u64::MAX, "gfx906 or later"),
    ("udot2", 9006..u64::MAX, "gfx906 or later"),
    ("make.buffer.rsrc", 8000..u64::MAX, "gfx8 or later"),
    ("interp.inreg", 11_000..u64::MAX, "gfx11 or later"),
    ("s.memtime", 0..11_000, "a GPU before gfx11"),
    ("s.memrealtime", 8000..11_000, "gfx8 to gfx10"),
];

/// Parts of names, with versions that lack them although older and newer ones do not.
const GAPS: &[(&str, Range<u64>, &str)] = &[
    ("amdgcn.exp.", 9010..9011, "a GPU for graphics"),
    ("amdgcn.exp.", 9400..10_000, "a GPU for graphics"),
    ("amdgcn.image.", 9400..10_000, "a GPU with image instructions"),
    ("interp.", 12_500..13_000, "a GPU for graphics"),
    ("bvh.", 12_500..13_000, "a GPU for graphics"),
    ("s.wait.event", 12_500..13_000, "a GPU for graphics"),
    ("atomic.sub.clamp", 10_000..10_300, "gfx1030 or later"),
    ("cvt.scalef32", 10_000..12_500, "gfx950 or gfx1250"),
];

/// LLVM has no code for these on any AMD GPU.
const MISSING_INTRINSICS: &[&str] = &["frameaddress", "addressofreturnaddress", "sponentry", "eh.sjlj."];
const WIDEST_ATOMIC_BYTES: u64 = 8;

pub fn unmet(module: &Module, cpu: &str, isa: u64) -> Vec<Fault> {
    let mut faults = [missing_intrinsics(module, cpu), unsupported_atomics(module, cpu)].concat();
    if isa > 0 {
        faults.extend(intrinsics_of_other_gpus(module, cpu, isa));
    }
    faults
}

fn missing_intrinsics(module: &Module, cpu: &str) -> Vec<Fault> {
    let faults = module.functions().filter(|function| function.is_intrinsic()).filter_map(|function| {
        let name = function.name();
        MISSING_INTRINSICS.iter().find(|prefix| name["llvm.".len()..].starts_with(**prefix))?;
        let call = *function.calls().last()?;
        Some(Fault::new(format!("`{name}` is not available on {cpu}")).of(name).at(*call))
    });
    faults.collect()
}

fn unsupported_atomics(module: &Module, cpu: &str) -> Vec<Fault> {
    let Some(layout) = module.data_layout() else { return Vec::new() };
    let faults = ir::instructions(module).filter_map(|access| {
        let pointer = access.pointer_operand_index().filter(|_| access.is_atomic())?;
        let value = if access.opcode() == Opcode::Load { *access } else { access.operand(1 - pointer) };
        let (bytes, alignment) = (layout.size(value.ty()), access.alignment());
        let message = if bytes > WIDEST_ATOMIC_BYTES {
            format!("{cpu} has no atomic operations on {} bits ({bytes} bytes); the widest is 64", 8 * bytes)
        } else if bytes > alignment.into() {
            format!("{cpu} has no atomic operations on {bytes} bytes that are aligned to only {alignment}")
        } else {
            return None;
        };
        Some(Fault::new(message).at(access))
    });
    faults.collect()
}

fn intrinsics_of_other_gpus(module: &Module, cpu: &str, isa: u64) -> Vec<Fault> {
    let faults = module.functions().filter(|function| function.is_intrinsic()).filter_map(|function| {
        let name = function.name();
        let short = name.strip_prefix("llvm.amdgcn.")?;
        let outside =
            INTRINSICS.iter().find(|(prefix, has, _)| short.starts_with(prefix) && !has.contains(&isa));
        let in_gap = GAPS.iter().find(|(part, lacks, _)| name.contains(part) && lacks.contains(&isa));
        let (.., needed) = outside.or(in_gap)?;
        let call = *function.calls().last()?;
        Some(Fault::new(format!("`{name}` needs {needed}, but the target is {cpu}")).of(name).at(*call))
    });
    faults.collect()
}
