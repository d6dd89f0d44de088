//! Chooses the GPU and the PTX ISA version.

use super::{Nvptx, text};
use crate::cli::options::{CodeOptions, PtxVersion};
use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::{Context, FileKind, Llvm, MachineSpec, TargetMachine};
use crate::target::{Hints, cpu_check::checked_machine};

const DEFAULT_CPU: &str = "sm_70";
const LOWEST_VERSION: PtxVersion = PtxVersion(70);
/// The newest GPU that the lowest version has.
const NEWEST_IN_LOWEST_VERSION: u32 = 80;

pub fn sm_number(cpu: &str) -> Option<u32> {
    cpu.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok()
}

pub fn version_in_feature(feature: &str) -> Option<PtxVersion> {
    feature.strip_prefix("+ptx")?.parse().ok().map(PtxVersion)
}

impl Nvptx {
    pub fn select(
        llvm: &Llvm,
        mut spec: MachineSpec,
        code: &CodeOptions,
        hints: &Hints,
    ) -> Result<(Self, TargetMachine)> {
        if spec.cpu.is_empty() {
            let newest = hints
                .cpus()
                .iter()
                .filter(|cpu| sm_number(cpu).is_some())
                .max_by_key(|cpu| (sm_number(cpu), *cpu));
            spec.cpu = newest.or(code.fallback_arch.as_ref()).map_or(DEFAULT_CPU, String::as_str).to_owned();
        }
        // rustc also takes the GPU as a feature.
        for cpu in spec.features.iter().filter_map(|feature| feature.strip_prefix('+')) {
            if sm_number(&spec.cpu).is_some() && sm_number(cpu) > sm_number(&spec.cpu) {
                spec.cpu = cpu.to_owned();
            }
        }
        let asked = spec
            .features
            .iter()
            .chain(&hints.features)
            .filter_map(|feature| version_in_feature(feature))
            .max();
        spec.features
            .retain(|feature| sm_number(&feature[1..]).is_none() && version_in_feature(feature).is_none());
        let sm = sm_number(&spec.cpu).unwrap_or(0);
        let needed = if sm > NEWEST_IN_LOWEST_VERSION || code.ptx_version.is_some() {
            first_version_with(llvm, &spec)?
        } else {
            LOWEST_VERSION
        };
        let version = match code.ptx_version {
            Some(pinned) if pinned < needed => {
                let refusal = Diagnostic::new(format!(
                    "{} needs PTX ISA {needed}, but --ptx-version is {pinned}",
                    spec.cpu
                ));
                return Err(refusal.help("raise or remove --ptx-version").into());
            }
            Some(pinned) if asked > Some(pinned) => {
                let asked = asked.unwrap_or(pinned);
                return Err(format!(
                    "+ptx{} asks for PTX ISA {asked}, but --ptx-version is {pinned}",
                    asked.0
                )
                .into());
            }
            Some(pinned) => pinned,
            None => needed.max(LOWEST_VERSION).max(asked.unwrap_or(needed)),
        };
        spec.features.push(format!("+ptx{}", version.0));
        let machine = checked_machine(llvm, &spec)?;
        let target = Self {
            spec,
            sm,
            version,
            is_version_pinned: code.ptx_version.is_some(),
            llvm_major: llvm.version.major,
            fast_math: code.fast_math,
        };
        Ok((target, machine))
    }
}

/// The version that LLVM writes for a GPU when it is not told one.
fn first_version_with(llvm: &Llvm, spec: &MachineSpec) -> Result<PtxVersion> {
    let machine = checked_machine(llvm, spec)?;
    let context = Context::new(llvm);
    let mut module = context.empty_module();
    module.set_target(&spec.triple, &machine.data_layout());
    let ptx = machine.emit(&mut module, FileKind::Assembly)?;
    Ok(text::PtxFile::parse(&String::from_utf8_lossy(&ptx))?.version)
}
