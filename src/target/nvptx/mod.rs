//! NVIDIA GPUs. The output is PTX, which the driver compiles when it loads it.

pub mod atomics;
mod constant_bank;
pub mod cubin;
mod extensible;
mod instructions;
mod join;
pub mod limits;
mod nvlink;
mod piece_text;
mod pieces;
pub mod ptxas;
pub mod requirements;
mod selection;
mod stack_size;
mod statics;
mod symbols;
pub mod text;
mod unsupported;
mod usage;
mod verify;

use super::{Assembled, Parts, Target, Tool, VendorFacts};
use crate::cli::options::{Emit, PtxVersion};
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::{assembly::Syntax, fault::Fault, names};
use crate::llvm::{
    CallingConvention, CodegenLevel, FileKind, Function, Llvm, MachineSpec, Module, TargetMachine, Visibility,
};
use crate::session::Session;
use rustc_hash::FxHashSet;

pub const FACTS: VendorFacts = VendorFacts {
    name: "NVIDIA",
    intrinsic_prefix: "llvm.nvvm.",
    universal_intrinsics: &[".read.ptx.sreg."],
    kernel_convention: CallingConvention::PTX_KERNEL,
    export_visibility: Visibility::Default,
    outputs: &[Emit::Ptx, Emit::Asm, Emit::Cubin, Emit::LlvmIr, Emit::LlvmBc],
    joinable_outputs: &[Emit::Ptx, Emit::Asm, Emit::Cubin],
    joins_dwarf: false,
    smallest_unoptimized_unit: 50_000,
    lays_out_kernels: false,
    spreads_structs: false,
    math_library: Tool::Libdevice,
    last_passes: "",
    assembly_syntax: Syntax::Ptx,
    runtime: include_str!("printf.ll"),
};

/// CUDA 12 assembles for nothing older, but reads older PTX.
const OLDEST_ASSEMBLED: u32 = 50;
/// CUDA 13's oldest.
const OLDEST_EVERYWHERE: &str = "sm_75";

fn is_in_driver(symbol: &str) -> bool {
    ["vprintf", "malloc", "free", "__assertfail"].contains(&symbol)
}

#[derive(Debug)]
pub struct Nvptx {
    /// Its last feature is `version`.
    spec: MachineSpec,
    /// The number in the GPU's name.
    pub sm: u32,
    /// A unit may need a higher one, unless this is pinned.
    pub version: PtxVersion,
    pub is_version_pinned: bool,
    llvm_major: u32,
    fast_math: bool,
}

impl Nvptx {
    fn optimizes(&self) -> bool {
        self.spec.level != CodegenLevel::None
    }
}

impl Target for Nvptx {
    fn facts(&self) -> &'static VendorFacts {
        &FACTS
    }

    fn spec(&self) -> &MachineSpec {
        &self.spec
    }

    fn math_routine(&self, function: &str, is_double: bool) -> Option<String> {
        let has_fast_form = ["sin", "cos", "sincos", "tan", "exp", "exp10", "log", "log2", "log10", "pow"]
            .contains(&function);
        Some(match (is_double, self.fast_math && has_fast_form) {
            (true, _) => format!("__nv_{function}"),
            (false, true) => format!("__nv_fast_{function}f"),
            (false, false) => format!("__nv_{function}f"),
        })
    }

    fn libraries_for(&self, symbol: &str, _: Option<&Module>) -> &'static [Tool] {
        if symbol.starts_with("__nv_") { &[Tool::Libdevice] } else { &[] }
    }

    fn supplies(&self, symbol: &str) -> bool {
        is_in_driver(symbol)
            || ["__nvvm_reflect", "__nvvm_reflect_ocl"].contains(&symbol)
            || nvlink::is_in_device_runtime(symbol)
    }

    fn supplies_machine_code(&self, symbol: &str) -> bool {
        self.supplies(symbol) || nvlink::is_reserved(symbol)
    }

    fn objection_to_name(&self, name: &str) -> Option<&'static str> {
        (!names::is_identifier(name)).then_some(
            "a PTX name has only ASCII letters, digits, `_` and `$`, no leading digit, and is not a keyword",
        )
    }

    fn admit_function(&self, function: Function<'_>) -> std::result::Result<(), String> {
        match requirements::in_features(function) {
            Some(version) if self.is_version_pinned && version > self.version => {
                Err(format!("it was compiled for PTX ISA {version}, but --ptx-version is {}", self.version))
            }
            _ => Ok(()),
        }
    }

    fn admit_object(&self, object: &elf::ElfObject) -> std::result::Result<(), String> {
        if object.is_relocatable() {
            Ok(())
        } else {
            Err("it is a finished cubin; compile it with -fgpu-rdc".into())
        }
    }

    fn faults(&self, module: &Module) -> Vec<Fault> {
        requirements::of(module, self)
            .into_iter()
            .filter_map(|need| need.unmet_by(self))
            .chain(unsupported::faults(module, self.llvm_major))
            .collect()
    }

    fn emit(
        &self,
        llvm: &Llvm,
        machine: &TargetMachine,
        module: &mut Module,
        _: Emit,
    ) -> std::result::Result<Vec<u8>, String> {
        statics::prepare_names(module);
        let ptx = match requirements::asked(module).filter(|&asked| asked > self.version) {
            None => machine.emit(module, FileKind::Assembly)?,
            Some(version) => {
                let mut spec = self.spec.clone();
                spec.features.pop();
                spec.features.push(format!("+ptx{}", version.0));
                TargetMachine::new(llvm, &spec)?.emit(module, FileKind::Assembly)?
            }
        };
        let ptx = atomics::with_scopes(module, ptx);
        // LLVM 19 numbers calls with one counter for all threads.
        Ok(if self.llvm_major < 20 {
            text::renumber_calls(&String::from_utf8_lossy(&ptx)).into_bytes()
        } else {
            ptx
        })
    }

    fn join(&self, parts: &Parts, _: Emit) -> Result<Vec<u8>> {
        let texts: Vec<_> = parts.units.iter().map(|code| String::from_utf8_lossy(code)).collect();
        let cubins: Vec<_> = parts
            .objects
            .iter()
            .map(|object| elf::ElfObject::read(object.bytes))
            .collect::<std::result::Result<_, _>>()?;
        let (defined, needed): (Vec<_>, Vec<_>) =
            cubins.iter().flat_map(|cubin| cubin.globals()).partition(|symbol| symbol.is_defined);
        let defined: FxHashSet<_> = defined.iter().map(|symbol| symbol.name).collect();
        let is_allowed =
            |name: &str| parts.options.symbols.allow_undefined.iter().any(|allowed| allowed == name);
        let is_external = |name: &str| self.supplies(name) || is_allowed(name) || defined.contains(name);
        let visible =
            [parts.exports, &needed.iter().map(|symbol| symbol.name.to_owned()).collect::<Vec<_>>()].concat();
        let ptx = join::join(&texts, &visible, !self.optimizes(), is_external)?;
        if parts.options.files.emit != [Emit::Cubin] {
            let cause = match (
                parts.objects.first(),
                text::imports(&ptx).find(|&name| nvlink::is_in_device_runtime(name) && !is_allowed(name)),
            ) {
                (Some(object), _) => Some(format!("{} is already machine code", object.name)),
                (_, Some(routine)) => {
                    Some(format!("a kernel launches another, with `{routine}` from NVIDIA's machine code"))
                }
                _ => None,
            };
            if let Some(cause) = cause {
                return Err(Diagnostic::new(format!("cannot write PTX: {cause}"))
                    .help("pass --emit cubin")
                    .into());
            }
        }
        verify::check(&ptx, &self.spec.cpu)?;
        Ok(ptx.into_bytes())
    }

    fn assemble(
        &self,
        ptx: &[u8],
        objects: &[&Object],
        session: &Session,
        required: bool,
    ) -> Result<Option<Assembled>> {
        let Session { options, toolchains, .. } = *session;
        let tool = match required {
            true => Some(Tool::Ptxas.require(&options.tools, toolchains)?),
            false => Tool::Ptxas.find(&options.tools, toolchains)?.map(|found| found.path),
        };
        let Some(tool) = tool else { return Ok(None) };
        let ptxas = ptxas::Ptxas::new(&tool, &options.speed);
        let is_partial = !options.symbols.allow_undefined.is_empty();
        let assemble = |cpu| {
            let request = cubin::Request { ptx, cpu, objects, is_partial };
            cubin::assemble_all(&ptxas, &[request], session.workers).remove(0)
        };
        let may_stand_in = !options.files.emit.contains(&Emit::Cubin);
        let cpu = if may_stand_in && self.sm < OLDEST_ASSEMBLED { OLDEST_EVERYWHERE } else { &self.spec.cpu };
        let cubin = match assemble(cpu) {
            Err(error) if may_stand_in && self.sm < 75 && error.to_string().contains("gpu-name") => {
                assemble(OLDEST_EVERYWHERE)?
            }
            result => result?,
        };
        Ok(Some(Assembled { usage: cubin.usage, cubin: Some(cubin.bytes) }))
    }
}
