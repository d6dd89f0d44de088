//! Asks LLVM whether it knows a CPU and its features, so that there is no table to keep.

use crate::diagnostics::{Diagnostic, Error, Result, nearest};
use crate::llvm::{Llvm, MachineSpec, TargetMachine};

/// A machine for `spec`, unless LLVM does not know a part of it.
pub fn checked_machine(llvm: &Llvm, spec: &MachineSpec) -> Result<TargetMachine> {
    let (machine, complaints) = TargetMachine::with_complaints(llvm, spec)?;
    if complaints.is_empty() {
        return Ok(machine);
    }
    let (_, listing) = TargetMachine::with_complaints(
        llvm,
        &MachineSpec { cpu: "help".into(), features: Vec::new(), ..spec.clone() },
    )?;
    let (cpus, features) = listing.split_once("Available features").unwrap_or((&listing, ""));
    let asked = spec.features.iter().map(|feature| ("target feature", &feature[1..], features));
    let unknown =
        std::iter::once(("GPU", spec.cpu.as_str(), cpus)).chain(asked).filter_map(|(what, name, listing)| {
            let known = || listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
            if known().any(|known| known == name) {
                return None;
            }
            let mut near = nearest(name, known());
            near.sort_by_key(|known| {
                std::cmp::Reverse(known.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count())
            });
            near.truncate(4);
            let help = match (near.is_empty(), what) {
                (false, _) => format!("the nearest names are {}", near.join(", ")),
                (true, "GPU") => format!("it knows {}", known().collect::<Vec<_>>().join(", ")),
                (true, _) => "a newer LLVM may know it".into(),
            };
            Some(
                Diagnostic::new(format!(
                    "unknown {what} `{name}` for {} in LLVM {}",
                    spec.triple, llvm.version
                ))
                .help(help),
            )
        });
    Error::check(unknown.collect())?;
    Err(format!("LLVM cannot generate code for {}: {}", spec.cpu, complaints.trim()).into())
}
