//! AMD GPUs. The output is a code object: machine code in a shared ELF, which lld finishes.

mod lld;
mod outside_calls;
mod pipeline;
mod requirements;

pub use lld::Lld;

use super::cpu_check::checked_machine;
use super::{Assembled, Hints, Parts, Target, Tool, Usage, retarget};
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::fault::Fault;
use crate::llvm::{
    Attributed, CallingConvention, CodegenLevel, FileKind, Function, Linkage, Llvm, Machine, MachineSpec,
    Module, Position, Toolchains, TypeKind, Visibility,
};
use crate::options::{Code, Emit, Options};

const CODE_OBJECT_FLAG: &str = "amdhsa_code_object_version";
/// Features that all the code in an object must agree on.
const MODES: &[&str] = &["wavefrontsize32", "wavefrontsize64", "cumode", "tgsplit", "xnack", "sramecc"];
/// Sections that ptx-link gives a meaning, which it cannot do once the code is compiled.
const MEMORY_SECTIONS: &[&str] = &[".shared", ".constant"];
const CURE_FOR_MACHINE_CODE: &str = "pass -Clinker-plugin-lto to rustc, so that ptx-link gets bitcode";

#[derive(Debug)]
pub struct Amdgpu {
    spec: MachineSpec,
    /// Such as 600 for version 6.
    code_object_version: u64,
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

fn names_a_gpu(cpu: &str) -> bool {
    !cpu.is_empty() && !cpu.starts_with("generic")
}

impl Amdgpu {
    pub fn select(llvm: &Llvm, mut spec: MachineSpec, code: &Code, hints: &Hints) -> Result<(Self, Machine)> {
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
        Ok((
            Self {
                spec,
                code_object_version,
                flushes_denormals: code.flushes_denormals(),
                fast_math: code.fast_math,
            },
            machine,
        ))
    }

    /// ROCm's number for the GPU: gfx90a is 9010, and gfx10-3-generic is 10300.
    fn isa_version(&self) -> Option<u64> {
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

    fn wavefront_size(&self) -> u64 {
        let has_choice = self.isa_version().is_some_and(|version| version >= 10_000);
        if has_choice && !self.spec.features.iter().any(|feature| feature == "+wavefrontsize64") {
            32
        } else {
            64
        }
    }

    /// The constants that configure ROCm's device libraries.
    fn library_setting(&self, name: &str) -> Option<u64> {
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
    fn spec(&self) -> &MachineSpec {
        &self.spec
    }

    fn kernel_convention(&self) -> CallingConvention {
        CallingConvention::AMDGPU_KERNEL
    }

    fn export_visibility(&self) -> Visibility {
        Visibility::Protected
    }

    fn outputs(&self) -> &'static [Emit] {
        &[Emit::Hsaco, Emit::Obj, Emit::Asm, Emit::LlvmIr, Emit::LlvmBc]
    }

    fn joins(&self, kind: Emit) -> bool {
        kind == Emit::Hsaco
    }

    fn joins_dwarf(&self) -> bool {
        true
    }

    fn needs_whole_call_graph(&self) -> bool {
        true
    }

    fn spreads_structs(&self) -> bool {
        true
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

    fn math_library(&self) -> Tool {
        Tool::Ocml
    }

    fn libraries_for(&self, symbol: &str, from_opencl: bool) -> &'static [Tool] {
        match symbol {
            _ if symbol.starts_with("__ocml") => &[Tool::Ocml],
            _ if symbol.starts_with("__ockl") => &[Tool::Ockl],
            "__printf_alloc" => &[Tool::Ockl, Tool::OpenCl],
            _ if from_opencl && symbol.starts_with('_') && !self.supplies(symbol) => &[Tool::OpenCl],
            _ => &[],
        }
    }

    fn runtime(&self) -> String {
        String::new()
    }

    fn supplies(&self, symbol: &str) -> bool {
        self.library_setting(symbol).is_some()
    }

    fn lowering_for(&self, symbol: &str, from_opencl: bool) -> Option<(&'static str, &'static str)> {
        (from_opencl && symbol == "printf").then_some(("amdgpu-printf-runtime-binding", "__printf_alloc"))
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

    fn adopt_module(&self, module: &Module) -> std::result::Result<(), String> {
        let Some(version) = code_object_version(module) else { return Ok(()) };
        module.set_integer_flag(CODE_OBJECT_FLAG, version);
        self.check_version(version)
    }

    fn adopt_function<'m>(
        &self,
        module: &'m Module,
        function: Function<'m>,
    ) -> std::result::Result<(), String> {
        if let Some(cpu) = function.text_attribute("target-cpu").filter(|cpu| names_a_gpu(cpu)) {
            self.check_cpu(&cpu)?;
            let features = function.text_attribute("target-features").unwrap_or_default();
            let sizes = features
                .split(',')
                .filter_map(|feature| feature.strip_prefix("+wavefrontsize")?.parse().ok());
            self.check_wavefronts(sizes)?;
        }
        // What the function was found not to need may be needed by what it is now linked with.
        let inferred =
            function.attributes(Position::Function).into_iter().filter_map(|attribute| attribute.key());
        for key in inferred.filter(|key| is_inferred(key)) {
            function.remove_attribute(Position::Function, &key);
        }
        retarget(module, function, &self.spec);
        Ok(())
    }

    fn adopt_object(&self, object: &elf::Compiled) -> std::result::Result<(), String> {
        if !object.is_relocatable {
            return Err("it is a finished code object, not a relocatable one".into());
        }
        if let Some(section) = object.sections.iter().find(|section| MEMORY_SECTIONS.contains(section)) {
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

    fn prepare(&self, module: &mut Module, objects: &[&Object]) -> Result<()> {
        module.set_integer_flag(CODE_OBJECT_FLAG, self.code_object_version);
        for variable in module.variables().filter(|variable| variable.content_type().integer_bits().is_some())
        {
            // An input may define a setting, and only the one for the ABI must be overruled.
            let is_open = variable.is_declaration() || variable.name() == "__oclc_ABI_version";
            if let Some(value) = self.library_setting(&variable.name()).filter(|_| is_open) {
                variable.set_initializer(Some(variable.content_type().integer(value)));
                variable.set_read_only(true);
                variable.set_linkage(Linkage::Internal);
            }
        }
        outside_calls::reserve_registers(module, &self.spec, objects)
    }

    fn optimize(&self, module: &mut Module, machine: &Machine, options: &Options) -> Result<()> {
        Ok(pipeline::run(module, machine, options)?)
    }

    fn improve(&self, _: &mut Module) -> Result<bool> {
        Ok(false)
    }

    fn repair(&self, _: &mut Module, _: &Machine) -> Result<()> {
        Ok(())
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        self.isa_version().map_or_else(Vec::new, |isa| requirements::unmet(module, &self.spec.cpu, isa))
    }

    fn generate(
        &self,
        _: &Llvm,
        machine: &Machine,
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
        let object = elf::Compiled::read(output)?;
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

fn is_inferred(attribute: &str) -> bool {
    attribute == "amdgpu-agpr-alloc"
        || (attribute.starts_with("amdgpu-no-") && attribute != "amdgpu-no-fine-grained-memory")
}
