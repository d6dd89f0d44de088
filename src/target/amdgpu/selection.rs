//! Chooses the GPU, its features and the code object version, from the options and else from the inputs.

use super::Amdgpu;
use super::gpu::{Gpu, split_target_id};
use crate::cli::options::CodeOptions;
use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::{CodegenLevel, Llvm, MachineSpec, TargetMachine};
use crate::target::Hints;
use crate::target::cpu_check::checked_machine;

/// Features that all the code in an object must agree on.
const MODES: &[&str] = &["wavefrontsize32", "wavefrontsize64", "cumode", "tgsplit", "xnack", "sramecc"];
/// What the feature `tgsplit` is from LLVM 23 on.
pub const TG_SPLIT: &str = "amdgpu-tg-split";

pub fn names_a_gpu(cpu: &str) -> bool {
    !cpu.is_empty() && !cpu.starts_with("generic")
}

impl Amdgpu {
    pub fn select(
        llvm: &Llvm,
        mut spec: MachineSpec,
        code: &CodeOptions,
        hints: &Hints,
    ) -> Result<(Self, TargetMachine)> {
        let in_triple = spec
            .triple
            .strip_prefix("amdgpu")
            .and_then(|rest| rest.split('-').next()?.split_once('.'))
            .map(|(major, rest)| format!("gfx{major}{rest}"));
        let ids = std::iter::once(&spec.cpu).chain(hints.cpus()).chain(&in_triple).chain(&code.fallback_arch);
        let Some(id) = ids.into_iter().find(|cpu| names_a_gpu(cpu)).cloned() else {
            let refusal = Diagnostic::new("AMDGPU has no default GPU, and the inputs name none");
            return Err(refusal
                .help("pass --target-cpu, such as gfx90a (in rustc, -Ctarget-cpu=gfx90a)")
                .into());
        };
        let (cpu, in_id) = split_target_id(&id);
        spec.cpu = cpu.to_owned();
        let in_objects = hints.cpus().iter().flat_map(|id| split_target_id(id).1);
        let features = in_id.into_iter().chain(in_objects).chain(hints.features.iter().cloned());
        add_features(&mut spec, features.filter(|feature| is_mode(feature)));
        if llvm.version.major >= 23 {
            let modes: Vec<_> =
                spec.features.extract_if(.., |feature| feature.get(1..) == Some("tgsplit")).collect();
            spec.attributes.extend(modes.last().filter(|mode| mode.starts_with('+')).map(|_| TG_SPLIT));
        }
        // As in lld. Below this level each value gets a stack slot, which triples the code.
        if spec.level != CodegenLevel::Aggressive {
            spec.level = CodegenLevel::Default;
        }
        let machine = machine_with_hinted_features(llvm, &mut spec, hints)?;

        let gpu = Gpu::of(&spec);
        // LLVM takes the feature on any GPU, and then writes no kernel.
        if gpu.wavefront_size == 64 && spec.features.iter().any(|feature| feature == "+wavefrontsize32") {
            let refusal = match gpu.isa {
                10_000.. => Diagnostic::new("the wavefront size cannot be both 32 and 64"),
                _ => Diagnostic::new(format!("{} has no wavefronts of 32", spec.cpu)),
            };
            return Err(refusal.help("remove +wavefrontsize32").into());
        }
        let stack_size = code.stack_size.map(u64::from);
        if let Some(asked) = stack_size.filter(|&asked| asked > gpu.most_stack_bytes()) {
            let (cpu, most) = (&spec.cpu, gpu.most_stack_bytes());
            return Err(format!("--stack-size {asked}: a thread on {cpu} can have only {most} bytes").into());
        }
        let is_generic = spec.cpu.ends_with("-generic");
        let asked_version = asked_version(code)?;
        let default = if llvm.version.major >= 20 || is_generic { 600 } else { 500 };
        let code_object_version = asked_version.or(hints.code_object_version).unwrap_or(default);
        if is_generic && code_object_version < 600 {
            return Err(format!("{} needs code object version 6", spec.cpu).into());
        }
        let target =
            Self { spec, gpu, code_object_version, is_version_asked: asked_version.is_some(), stack_size };
        Ok((target, machine))
    }
}

/// A wavefront size that is off says nothing of which is on.
fn is_mode(feature: &str) -> bool {
    MODES.contains(&feature.get(1..).unwrap_or("")) && !feature.starts_with("-wavefront")
}

/// Adds the features that the link has not yet turned on or off.
fn add_features(spec: &mut MachineSpec, features: impl Iterator<Item = String>) {
    let setting = |feature: &str| match feature.get(1..).unwrap_or("") {
        name if name.starts_with("wavefrontsize") => "wavefrontsize".to_owned(),
        name => name.to_owned(),
    };
    for feature in features {
        if !spec.features.iter().any(|chosen| setting(chosen) == setting(&feature)) {
            spec.features.push(feature);
        }
    }
}

/// Adds the kernels' other features. An input may name one that this LLVM has dropped, which the user may not.
fn machine_with_hinted_features(llvm: &Llvm, spec: &mut MachineSpec, hints: &Hints) -> Result<TargetMachine> {
    let chosen = spec.features.len();
    let hinted = hints.kernel_features.iter().filter(|feature| feature.starts_with(['+', '-']));
    add_features(spec, hinted.filter(|feature| !feature.contains("wavefrontsize")).cloned());
    let (machine, complaints) = TargetMachine::with_complaints(llvm, spec)?;
    if complaints.is_empty() {
        return Ok(machine);
    }
    let hinted = spec.features.split_off(chosen);
    spec.features.extend(hinted.into_iter().filter(|feature| !complaints.contains(&format!("'{feature}'"))));
    checked_machine(llvm, spec)
}

/// From `--code-object-version`, or else from LLVM's own option for it.
fn asked_version(code: &CodeOptions) -> Result<Option<u64>> {
    let value_in = |argument: &String| {
        Some(argument.trim_start_matches('-').strip_prefix("amdhsa-code-object-version=")?.to_owned())
    };
    match (code.code_object_version, code.llvm_arg.iter().rev().find_map(value_in)) {
        (Some(version), _) => Ok(Some(u64::from(version) * 100)),
        (None, Some(text)) => match text.parse::<u64>() {
            Ok(version @ 4..=6) => Ok(Some(version * 100)),
            _ => Err(format!("there is no code object version {text}: choose 4, 5 or 6").into()),
        },
        (None, None) => Ok(None),
    }
}
