//! AMD GPUs. The output is a code object: machine code in a shared ELF, which lld finishes.

mod assembly;
mod descriptor;
pub mod gpu;
mod lld;
pub mod metadata;
mod object_edits;
mod prepare;
mod reach;
mod requirements;
mod selection;

pub use lld::Lld;
pub use reach::LDS_TAG;

use super::{Assembled, Parts, Target, Tool, Usage, VendorFacts};
use crate::cli::options::Emit;
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::{assembly::Syntax, fault::Fault, float_mode::Allowances};
use crate::llvm::{
    Attributed, CallingConvention, Function, Llvm, MachineSpec, Module, TargetMachine, TypeKind, Visibility,
};
use crate::session::Session;
use gpu::Gpu;
use reach::UnitObject;
pub use selection::TG_SPLIT;
use selection::names_a_gpu;

pub const FACTS: VendorFacts = VendorFacts {
    name: "AMD",
    intrinsic_prefix: "llvm.amdgcn.",
    universal_intrinsics: &[".workitem.", ".workgroup.", ".implicitarg.", ".dispatch."],
    kernel_convention: CallingConvention::AMDGPU_KERNEL,
    export_visibility: Visibility::Protected,
    outputs: &[Emit::Hsaco, Emit::Obj, Emit::Asm, Emit::LlvmIr, Emit::LlvmBc],
    joinable_outputs: &[Emit::Hsaco],
    joins_dwarf: true,
    smallest_unoptimized_unit: 2000,
    lays_out_kernels: true,
    spreads_structs: true,
    last_passes: ",amdgpu-attributor",
    assembly_syntax: Syntax::Gnu,
    math_library: Tool::Ocml,
    runtime: "",
};

pub const CODE_OBJECT_FLAG: &str = "amdhsa_code_object_version";
const CURE_FOR_MACHINE_CODE: &str =
    "give ptx-link bitcode: pass -Clinker-plugin-lto to rustc, or -flto to clang";

#[derive(Debug)]
pub struct Amdgpu {
    spec: MachineSpec,
    gpu: Gpu,
    /// Such as 600 for version 6.
    pub code_object_version: u64,
    /// Whether an option chose that, and not an input.
    is_version_asked: bool,
    /// For a kernel whose stack has no bound.
    stack_size: Option<u64>,
}

pub fn code_object_version(module: &Module) -> Option<u64> {
    module.integer_flag(CODE_OBJECT_FLAG).or_else(|| module.integer_flag("amdgpu_code_object_version"))
}

fn is_opencl(module: Option<&Module>) -> bool {
    module.is_some_and(|module| !module.named_metadata("opencl.ocl.version").is_empty())
}

impl Amdgpu {
    /// ROCm's number for the GPU: gfx90a is 9010, and gfx10-3-generic is 10300.
    pub fn isa_version(&self) -> Option<u64> {
        Some(self.gpu.isa).filter(|&isa| isa > 0)
    }

    pub fn wavefront_size(&self) -> u64 {
        self.gpu.wavefront_size
    }

    /// The constants that configure ROCm's device libraries.
    pub fn library_setting(&self, name: &str, allowed: Allowances) -> Option<u64> {
        Some(match name.strip_prefix("__oclc_")? {
            "ISA_version" => self.isa_version()?,
            "ABI_version" => self.code_object_version,
            "wavefrontsize64" => (self.wavefront_size() == 64).into(),
            "wavefrontsize_log2" => self.wavefront_size().ilog2().into(),
            "daz_opt" => allowed.flushing.into(),
            "unsafe_math_opt" => allowed.approximation.into(),
            "correctly_rounded_sqrt32" => (!allowed.approximation).into(),
            "finite_only_opt" => 0,
            _ => return None,
        })
    }

    fn check_version(&self, version: u64) -> std::result::Result<(), String> {
        let [theirs, ours] = [version, self.code_object_version].map(|version| version / 100);
        if theirs == ours {
            return Ok(());
        }
        let other = if self.is_version_asked { "the options ask" } else { "an earlier input is" };
        Err(format!("it is for code object version {theirs}, but {other} for {ours}"))
    }

    fn check_wavefronts(&self, mut sizes: impl Iterator<Item = u64>) -> std::result::Result<(), String> {
        let ours = self.wavefront_size();
        sizes.find(|&size| size != ours).map_or(Ok(()), |theirs| {
            Err(format!("it was compiled for wavefronts of {theirs}, but the target's are of {ours}"))
        })
    }

    fn check_cpu(&self, id: &str) -> std::result::Result<(), String> {
        let cpu = gpu::split_target_id(id).0;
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

    fn computes(&self, function: &str, on: TypeKind, may_approximate: bool) -> bool {
        matches!(on, TypeKind::Half | TypeKind::BFloat | TypeKind::Float)
            && (function.starts_with("exp")
                || function.starts_with("log")
                || (may_approximate && ["sin", "cos"].contains(&function)))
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
        self.library_setting(symbol, Allowances::default()).is_some()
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
        match code_object_version(module) {
            // These versions differ in the file's header, and not in what a kernel is passed.
            Some(500 | 600) if self.is_version_asked && self.code_object_version >= 500 => Ok(()),
            version => version.map_or(Ok(()), |version| self.check_version(version)),
        }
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
        if !object.is_relocatable() {
            return Err("it is a finished code object, not a relocatable one".into());
        }
        if let Some(section) =
            object.section_names().find(|section| crate::ir::space::of_section(section).is_some())
        {
            return Err(format!(
                "it is machine code, so its statics in `{section}` cannot be moved to that memory; {CURE_FOR_MACHINE_CODE}"
            ));
        }
        if object.section_names().any(|section| section.starts_with(".init_array"))
            && !object.kernels.iter().any(|kernel| kernel.name() == "amdgcn.device.init")
        {
            return Err(format!(
                "it is machine code with constructors that nothing would run; {CURE_FOR_MACHINE_CODE}"
            ));
        }
        // LLVM adds a kernel that calls each constructor, though clang has made each a kernel of that kind too.
        if object.kernels.iter().filter(|kernel| kernel.0[".kind"].as_str() == Some("init")).count() > 1
            && object.section_names().any(|section| section.starts_with(".init_array"))
        {
            return Err(format!(
                "it is machine code whose constructors HIP would run twice; {CURE_FOR_MACHINE_CODE}"
            ));
        }
        self.check_version(object.code_object_version())?;
        self.check_wavefronts(object.kernels.iter().map(|kernel| kernel.number(".wavefront_size")))?;
        self.check_cpu(&gpu::target_id(object).unwrap_or_default())
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        requirements::unmet(module, &self.spec.cpu, self.gpu.isa)
    }

    fn emit(
        &self,
        _: &Llvm,
        machine: &TargetMachine,
        module: &mut Module,
        kind: Emit,
    ) -> std::result::Result<Vec<u8>, String> {
        if kind == Emit::Asm {
            return assembly::emit(self, machine, module);
        }
        let unit = UnitObject::compile(self, machine, module)?;
        if kind == Emit::Hsaco {
            // LLVM makes such a function trap. The link is refused if any kernel can call it.
            module.context().retain_warnings(|warning| !warning.contains("used by non-kernel function"));
        }
        Ok(unit.to_bytes())
    }

    fn join(&self, parts: &Parts, kind: Emit) -> Result<Vec<u8>> {
        if kind == Emit::Asm {
            return Ok(parts.units.concat());
        }
        match prepare::run(self, parts, kind)? {
            unit if kind == Emit::Obj && parts.objects.is_empty() => Ok(unit.concat()),
            objects => parts.lld.link(parts, &objects, kind),
        }
    }

    fn doubts(&self, objects: &[&Object]) -> Option<Diagnostic> {
        // rustc compiles `compiler_builtins` to machine code whatever it is told.
        let (object, release) =
            objects.iter().filter(|object| !object.is_compiler_builtins()).find_map(|object| {
                let code = elf::ElfObject::read(object.bytes).ok()?;
                let release = code.producers().find_map(|text| text.strip_prefix("rustc version "))?;
                let has_code = code.symbols.iter().any(|symbol| symbol.is_function && symbol.is_defined);
                has_code.then_some((&object.name, release.split(' ').next()?))
            })?;
        let warning = Diagnostic::new(format!(
            "{object} is machine code from rustc {release}, whose LLVM is known to compute wrong values on AMD GPUs"
        ));
        let warning =
            warning.note("ptx-link can neither repair it, nor give its kernels the host's layout of structs");
        Some(warning.help("pass -Clinker-plugin-lto to rustc, so that ptx-link gets bitcode"))
    }

    fn assemble(&self, output: &[u8], _: &[&Object], _: &Session, _: bool) -> Result<Option<Assembled>> {
        let object = elf::ElfObject::read(output)?;
        let sizes: rustc_hash::FxHashMap<_, _> =
            object.symbols.iter().map(|symbol| (symbol.name, symbol.size)).collect();
        let usage = object.kernels.iter().map(|kernel| {
            let usage = Usage {
                registers: Some(kernel.number(".vgpr_count")),
                scalar_registers: Some(kernel.number(".sgpr_count")),
                stack_bytes: Some(kernel.number(".private_segment_fixed_size")),
                stack_is_bounded: kernel.uses_dynamic_stack().map(|is_dynamic| !is_dynamic),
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
