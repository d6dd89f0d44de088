//! AMD GPUs. The output is a code object: machine code in a shared ELF, which lld finishes.

mod lld;
pub mod outside_calls;
mod requirements;

pub use lld::Lld;

use super::cpu_check::checked_machine;
use super::{Assembled, Hints, Parts, Target, Tool, Usage, VendorFacts};
use crate::cli::options::{CodeOptions, Emit, Options};
use crate::diagnostics::{Diagnostic, Result};
use crate::input::elf;
use crate::ir::fault::Fault;
use crate::llvm::{
    Attributed, CallingConvention, CodegenLevel, FileKind, Function, Llvm, MachineSpec, Module,
    TargetMachine, TypeKind, Visibility,
};
use crate::toolchain::Toolchains;

pub const FACTS: VendorFacts = VendorFacts {
    name: "AMD",
    intrinsic_prefix: "llvm.amdgcn.",
    universal_intrinsics: &[".workitem.", ".workgroup.", ".implicitarg.", ".dispatch."],
    kernel_convention: CallingConvention::AMDGPU_KERNEL,
    export_visibility: Visibility::Protected,
    outputs: &[Emit::Hsaco, Emit::Obj, Emit::Asm, Emit::LlvmIr, Emit::LlvmBc],
    joinable_outputs: &[Emit::Hsaco],
    joins_dwarf: true,
    needs_whole_call_graph: true,
    spreads_structs: true,
    assembly_syntax: crate::ir::assembly::Syntax::Gnu,
    math_library: Tool::Ocml,
    runtime: "",
};

pub const CODE_OBJECT_FLAG: &str = "amdhsa_code_object_version";
/// Features that all the code in an object must agree on.
const MODES: &[&str] = &["wavefrontsize32", "wavefrontsize64", "cumode", "tgsplit", "xnack", "sramecc"];
const CURE_FOR_MACHINE_CODE: &str = "pass -Clinker-plugin-lto to rustc, so that ptx-link gets bitcode";

#[derive(Debug)]
pub struct Amdgpu {
    spec: MachineSpec,
    /// Such as 600 for version 6.
    pub code_object_version: u64,
    flushes_denormals: bool,
    fast_math: bool,
}

/// Splits a target ID such as `gfx90a:xnack+` into a CPU and features.
fn split_target_id(id: &str) -> (&str, Vec<String>) {
    let mut parts = id.split(':');
    let cpu = parts.next().unwrap_or(id);
    (
        cpu,
        parts
            .map(|part| {
                part.strip_suffix('-')
                    .map_or_else(|| format!("+{}", part.trim_end_matches('+')), |name| format!("-{name}"))
            })
            .collect(),
    )
}

pub fn code_object_version(module: &Module) -> Option<u64> {
    module.integer_flag(CODE_OBJECT_FLAG).or_else(|| module.integer_flag("amdgpu_code_object_version"))
}

fn is_opencl(module: Option<&Module>) -> bool {
    module.is_some_and(|module| !module.named_metadata("opencl.ocl.version").is_empty())
}

fn names_a_gpu(cpu: &str) -> bool {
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
        let mode =
            |feature: &str| feature.get(1..).map(|name| name.trim_end_matches(char::is_numeric).to_owned());
        for feature in in_id.into_iter().chain(in_objects).chain(hints.features.iter().cloned()) {
            let is_mode =
                MODES.contains(&feature.get(1..).unwrap_or("")) && !feature.starts_with("-wavefront");
            if is_mode && !spec.features.iter().any(|chosen| mode(chosen) == mode(&feature)) {
                spec.features.push(feature);
            }
        }
        // As in lld. Below this level each value gets a stack slot, which triples the code.
        if spec.level != CodegenLevel::Aggressive {
            spec.level = CodegenLevel::Default;
        }
        let machine = checked_machine(llvm, &spec)?;
        let default = if llvm.version.major >= 20 || spec.cpu.ends_with("-generic") { 600 } else { 500 };
        let code_object_version = hints.code_object_version.unwrap_or(default);
        let target = Self {
            spec,
            code_object_version,
            flushes_denormals: code.flushes_denormals(),
            fast_math: code.fast_math,
        };
        // LLVM takes the feature on any GPU, and then writes no kernel.
        if target.wavefront_size() == 64
            && target.spec.features.iter().any(|feature| feature == "+wavefrontsize32")
        {
            let refusal = match target.isa_version() {
                Some(10_000..) => Diagnostic::new("the wavefront size cannot be both 32 and 64"),
                _ => Diagnostic::new(format!("{} has no wavefronts of 32", target.spec.cpu)),
            };
            return Err(refusal.help("remove +wavefrontsize32").into());
        }
        Ok((target, machine))
    }

    /// ROCm's number for the GPU: gfx90a is 9010, and gfx10-3-generic is 10300.
    pub fn isa_version(&self) -> Option<u64> {
        let name = self.spec.cpu.strip_prefix("gfx")?;
        let (major, minor, stepping) = match name.strip_suffix("generic") {
            Some(family) => family
                .trim_end_matches('-')
                .split_once('-')
                .map_or((family.trim_end_matches('-'), "0", "0"), |(major, minor)| (major, minor, "0")),
            None => name
                .split_at_checked(name.len().checked_sub(2)?)
                .map(|(major, rest)| (major, &rest[..1], &rest[1..]))?,
        };
        Some(
            major.parse::<u64>().ok()? * 1000
                + u64::from_str_radix(minor, 16).ok()? * 100
                + u64::from_str_radix(stepping, 16).ok()?,
        )
    }

    pub fn wavefront_size(&self) -> u64 {
        let has_choice = self.isa_version().is_some_and(|version| version >= 10_000);
        if has_choice && !self.spec.features.iter().any(|feature| feature == "+wavefrontsize64") {
            32
        } else {
            64
        }
    }

    /// The constants that configure ROCm's device libraries.
    pub fn library_setting(&self, name: &str) -> Option<u64> {
        Some(match name.strip_prefix("__oclc_")? {
            "ISA_version" => self.isa_version()?,
            "ABI_version" => self.code_object_version,
            "wavefrontsize64" => (self.wavefront_size() == 64).into(),
            "wavefrontsize_log2" => self.wavefront_size().ilog2().into(),
            "daz_opt" => self.flushes_denormals.into(),
            "unsafe_math_opt" => self.fast_math.into(),
            "correctly_rounded_sqrt32" => (!self.fast_math).into(),
            "finite_only_opt" => 0,
            _ => return None,
        })
    }

    fn check_version(&self, version: u64) -> std::result::Result<(), String> {
        let [theirs, ours] = [version, self.code_object_version].map(|version| version / 100);
        if theirs == ours {
            Ok(())
        } else {
            Err(format!("it is for code object version {theirs}, but an earlier input is for {ours}"))
        }
    }

    fn check_wavefronts(&self, mut sizes: impl Iterator<Item = u64>) -> std::result::Result<(), String> {
        let ours = self.wavefront_size();
        sizes.find(|&size| size != ours).map_or(Ok(()), |theirs| {
            Err(format!("it was compiled for wavefronts of {theirs}, but the target's are of {ours}"))
        })
    }

    fn check_cpu(&self, id: &str) -> std::result::Result<(), String> {
        let cpu = split_target_id(id).0;
        if names_a_gpu(cpu) && cpu != self.spec.cpu {
            Err(format!("it was compiled for {cpu}, but the target is {}", self.spec.cpu))
        } else {
            Ok(())
        }
    }
}

impl Target for Amdgpu {
    fn facts(&self) -> &'static VendorFacts {
        &FACTS
    }

    fn spec(&self) -> &MachineSpec {
        &self.spec
    }

    fn computes(&self, function: &str, on: TypeKind) -> bool {
        matches!(on, TypeKind::Half | TypeKind::BFloat | TypeKind::Float)
            && (function.starts_with("exp") || function.starts_with("log"))
    }

    fn math_routine(&self, function: &str, is_double: bool) -> Option<String> {
        let function = match function {
            // These write only to the stack.
            "sincos" | "sincospi" | "remquo" => return None,
            "cyl_bessel_i0" | "cyl_bessel_i1" => function.replace("cyl_bessel_", ""),
            "normcdf" | "normcdfinv" => function.replace("norm", "n"),
            "norm3d" | "norm4d" | "rnorm3d" | "rnorm4d" => function.replace("norm", "len").replace('d', ""),
            _ => function.to_owned(),
        };
        Some(format!("__ocml_{function}_{}", if is_double { "f64" } else { "f32" }))
    }

    fn libraries_for(&self, symbol: &str, user: Option<&Module>) -> &'static [Tool] {
        match symbol {
            _ if symbol.starts_with("__ocml") => &[Tool::Ocml],
            _ if symbol.starts_with("__ockl") => &[Tool::Ockl],
            "__printf_alloc" => &[Tool::Ockl, Tool::OpenCl],
            _ if symbol.starts_with('_') && is_opencl(user) && !self.supplies(symbol) => &[Tool::OpenCl],
            _ => &[],
        }
    }

    fn printf_routine(&self, symbol: &str, user: Option<&Module>) -> Option<&'static str> {
        (symbol == "printf" && is_opencl(user)).then_some("__printf_alloc")
    }

    fn supplies(&self, symbol: &str) -> bool {
        self.library_setting(symbol).is_some()
    }

    fn described_kernel<'a>(&self, symbol: &'a str) -> Option<&'a str> {
        symbol.strip_suffix(".kd")
    }

    fn objection_to_name(&self, name: &str) -> Option<&'static str> {
        let is_plain = !name
            .contains(|c: char| c.is_control() || c == '@' || c == '"' || c == char::REPLACEMENT_CHARACTER)
            && !name.starts_with(".L");
        (!is_plain).then_some("an ELF name cannot have `@`, `\"` or control characters, or start with `.L`")
    }

    fn admit_module(&self, module: &Module) -> std::result::Result<(), String> {
        code_object_version(module).map_or(Ok(()), |version| self.check_version(version))
    }

    fn admit_function(&self, function: Function<'_>) -> std::result::Result<(), String> {
        let Some(cpu) = function.text_attribute("target-cpu").filter(|cpu| names_a_gpu(cpu)) else {
            return Ok(());
        };
        self.check_cpu(&cpu)?;
        let features = function.text_attribute("target-features").unwrap_or_default();
        self.check_wavefronts(
            features.split(',').filter_map(|feature| feature.strip_prefix("+wavefrontsize")?.parse().ok()),
        )
    }

    fn admit_object(&self, object: &elf::ElfObject) -> std::result::Result<(), String> {
        if !object.is_relocatable {
            return Err("it is a finished code object, not a relocatable one".into());
        }
        if let Some(section) =
            object.sections.iter().find(|section| crate::ir::space::of_section(section).is_some())
        {
            return Err(format!(
                "it is machine code, so its statics in `{section}` cannot be moved to that memory; {CURE_FOR_MACHINE_CODE}"
            ));
        }
        if object.sections.iter().any(|section| section.starts_with(".init_array"))
            && !object.kernels.iter().any(|kernel| kernel.name() == "amdgcn.device.init")
        {
            return Err(format!(
                "it is machine code with constructors that nothing would run; {CURE_FOR_MACHINE_CODE}"
            ));
        }
        self.check_version(object.code_object_version)?;
        self.check_wavefronts(object.kernels.iter().map(|kernel| kernel.number(".wavefront_size")))?;
        self.check_cpu(object.cpu.as_deref().unwrap_or(""))
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        self.isa_version().map_or_else(Vec::new, |isa| requirements::unmet(module, &self.spec.cpu, isa))
    }

    fn emit(
        &self,
        _: &Llvm,
        machine: &TargetMachine,
        module: &mut Module,
        kind: Emit,
    ) -> std::result::Result<Vec<u8>, String> {
        machine.emit(module, if kind == Emit::Asm { FileKind::Assembly } else { FileKind::Object })
    }

    fn join(&self, parts: &Parts, kind: Emit) -> Result<Vec<u8>> {
        match (kind, &parts.units[..]) {
            (Emit::Asm, [unit]) | (Emit::Obj, [unit]) if parts.objects.is_empty() => Ok(unit.to_vec()),
            _ => {
                outside_calls::check(&self.spec, parts)?;
                parts.lld.link(parts, kind)
            }
        }
    }

    fn assemble(&self, output: &[u8], _: &Options, _: &Toolchains, _: bool) -> Result<Option<Assembled>> {
        let object = elf::ElfObject::read(output)?;
        let sizes: rustc_hash::FxHashMap<_, _> =
            object.symbols.iter().map(|symbol| (symbol.name, symbol.size)).collect();
        let usage = object.kernels.iter().map(|kernel| {
            let usage = Usage {
                registers: Some(kernel.number(".vgpr_count")),
                scalar_registers: Some(kernel.number(".sgpr_count")),
                stack_bytes: Some(kernel.number(".private_segment_fixed_size")),
                spill_bytes: Some(
                    4 * (kernel.number(".vgpr_spill_count") + kernel.number(".sgpr_spill_count")),
                ),
                shared_bytes: Some(kernel.number(".group_segment_fixed_size")),
                code_bytes: sizes.get(kernel.name()).copied(),
            };
            (kernel.name().to_owned(), usage)
        });
        Ok(Some(Assembled { usage: usage.collect(), cubin: None }))
    }
}
