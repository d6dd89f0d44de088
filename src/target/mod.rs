//! What differs between GPU vendors: facts, libraries, tools, and writing the output.

pub mod amdgpu;
mod cpu_check;
mod hints;
pub mod nvptx;
pub mod openmp;
mod tools;
mod triple;

pub use amdgpu::Lld;
pub use hints::Hints;
pub use tools::Tool;
pub use triple::Triple;

use crate::cli::options::{CodeOptions, Emit, OptLevel, Options};
use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::{assembly::Syntax, fault::Fault};
use crate::llvm::{
    Backend, CallingConvention, CodegenLevel, Function, Llvm, MachineSpec, Module, TargetMachine, TypeKind,
    Visibility,
};
use crate::session::Session;
use crate::toolchain::Toolchains;
use std::collections::BTreeMap;

/// The parts of a finished link, to be joined.
pub struct Parts<'a> {
    /// Each unit's code.
    pub units: Vec<&'a [u8]>,
    /// Inputs that were already machine code.
    pub objects: &'a [&'a Object<'a>],
    /// The names that stay visible.
    pub exports: &'a [String],
    pub options: &'a Options,
    pub toolchains: &'a Toolchains,
    pub lld: &'a Lld,
}

/// What a kernel costs in machine code, as far as that is known.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    pub stack_bytes: Option<u64>,
    /// Whether `stack_bytes` is enough for every run. If not, it includes an allowance.
    pub stack_is_bounded: Option<bool>,
    pub spill_bytes: Option<u64>,
    pub shared_bytes: Option<u64>,
    pub code_bytes: Option<u64>,
}

/// What the vendor's tools make of a finished output.
#[derive(Default)]
pub struct Assembled {
    pub usage: BTreeMap<String, Usage>,
    pub cubin: Option<Vec<u8>>,
}

/// What holds for all of a vendor's GPUs.
pub struct VendorFacts {
    pub name: &'static str,
    /// How the names of its intrinsics begin.
    pub intrinsic_prefix: &'static str,
    /// Parts of the names of the intrinsics that all its GPUs have.
    pub universal_intrinsics: &'static [&'static str],
    pub kernel_convention: CallingConvention,
    pub export_visibility: Visibility,
    /// What `--emit` takes. The first is the default.
    pub outputs: &'static [Emit],
    /// The kinds of output that can be made from several units.
    pub joinable_outputs: &'static [Emit],
    /// Whether the full debug info of several units can be joined.
    pub joins_dwarf: bool,
    /// In instructions: the least unoptimised code that takes the back end long enough to be worth a unit.
    pub smallest_unoptimized_unit: usize,
    /// Whether the back end gives each kernel its shared memory and registers, from what is in its unit.
    pub lays_out_kernels: bool,
    /// Whether clang may pass a struct as several parameters, and rustc as an unmarked pointer.
    pub spreads_structs: bool,
    /// What clang leaves to the linker of the passes for an optimised kernel, each after a comma.
    pub last_passes: &'static str,
    pub assembly_syntax: Syntax,
    pub math_library: Tool,
    /// Text IR with its additions to the runtime.
    pub runtime: &'static str,
}

pub const VENDORS: [&VendorFacts; 2] = [&nvptx::FACTS, &amdgpu::FACTS];

/// One GPU: facts about it, its libraries, and how its code is written. Only `emit` changes a module.
///
/// Its `Debug` form is part of each cache key, so it must show all that shapes the code.
pub trait Target: std::any::Any + std::fmt::Debug + Sync {
    fn facts(&self) -> &'static VendorFacts;
    fn spec(&self) -> &MachineSpec;
    /// The kernel that a symbol is the descriptor of.
    fn described_kernel<'a>(&self, _symbol: &'a str) -> Option<&'a str> {
        None
    }
    /// Why the host could not look a name up.
    fn objection_to_name(&self, name: &str) -> Option<&'static str>;
    /// Each of these says why an input, or a part of one, cannot be linked for this GPU.
    fn admit_module(&self, _: &Module) -> std::result::Result<(), String> {
        Ok(())
    }
    fn admit_function(&self, function: Function<'_>) -> std::result::Result<(), String>;
    fn admit_object(&self, object: &elf::ElfObject) -> std::result::Result<(), String>;
    /// What is left in a unit that this GPU cannot run.
    fn faults(&self, module: &Module) -> Vec<Fault>;

    /// Whether the back end computes this math function by itself, accurately unless that is not asked for.
    fn computes(&self, _function: &str, _on: TypeKind, _may_approximate: bool) -> bool {
        false
    }
    /// The vendor library's name for a C math function, given without its `f`. `None` if the library
    /// takes other parameters than C does.
    fn math_routine(&self, function: &str, is_double: bool) -> Option<String>;
    /// The vendor libraries that may define a symbol that the module `user` refers to.
    fn libraries_for(&self, symbol: &str, user: Option<&Module>) -> &'static [Tool];
    /// If the symbol is a `printf` that a pass will bind, the routine that it then calls.
    fn printf_routine(&self, _symbol: &str, _user: Option<&Module>) -> Option<&'static str> {
        None
    }
    /// Whether the driver, the back end or a pass supplies a symbol.
    fn supplies(&self, symbol: &str) -> bool;
    /// Whether the driver or the vendor's linker supplies a symbol to an input in machine code.
    fn supplies_machine_code(&self, _symbol: &str) -> bool {
        false
    }

    /// Writes a unit's part of an output of this kind.
    fn emit(
        &self,
        llvm: &Llvm,
        machine: &TargetMachine,
        module: &mut Module,
        kind: Emit,
    ) -> std::result::Result<Vec<u8>, String>;
    fn join(&self, parts: &Parts, kind: Emit) -> Result<Vec<u8>>;
    /// A warning about the inputs in machine code.
    fn doubts(&self, _objects: &[&Object]) -> Option<Diagnostic> {
        None
    }
    /// Measures the default output. `None` if the tool for that is not `required` and is missing.
    fn assemble(
        &self,
        output: &[u8],
        objects: &[&Object],
        session: &Session,
        required: bool,
    ) -> Result<Option<Assembled>>;
}

/// Chooses the GPU, and returns it with a machine for the calling thread.
pub fn select(
    llvm: &Llvm,
    triple: &Triple,
    code: &CodeOptions,
    hints: &Hints,
) -> Result<(Box<dyn Target>, TargetMachine)> {
    let level = match code.level {
        OptLevel::None => CodegenLevel::None,
        OptLevel::Less => CodegenLevel::Less,
        OptLevel::Aggressive => CodegenLevel::Aggressive,
        _ => CodegenLevel::Default,
    };
    let signed = |feature: &String| {
        if feature.starts_with(['+', '-']) { feature.clone() } else { format!("+{feature}") }
    };
    let features = code.target_feature.iter().filter(|feature| !feature.is_empty()).map(signed).collect();
    let spec = MachineSpec {
        attributes: Vec::new(),
        triple: triple.text.clone(),
        cpu: code.target_cpu.clone().unwrap_or_default(),
        features,
        level,
    };
    let (target, machine): (Box<dyn Target>, _) = match triple.backend {
        Backend::Nvptx => nvptx::Nvptx::select(llvm, spec, code, hints)
            .map(|(target, machine)| (Box::new(target) as _, machine))?,
        Backend::Amdgpu => amdgpu::Amdgpu::select(llvm, spec, code, hints)
            .map(|(target, machine)| (Box::new(target) as _, machine))?,
    };
    log::info!("linking for {} ({})", target.spec().cpu, target.spec().triple);
    Ok((target, machine))
}

/// The kinds of output to write, the one that goes to `-o` first.
pub fn outputs(target: &dyn Target, asked: &[Emit]) -> Result<Vec<Emit>> {
    let offered = target.facts().outputs;
    if let Some(kind) = asked.iter().find(|kind| !offered.contains(kind)) {
        let names: Vec<_> = offered.iter().map(Emit::to_string).collect();
        let refusal = Diagnostic::new(format!("cannot emit {kind} for {}", target.spec().triple));
        return Err(refusal.help(format!("choose from {}", names.join(", "))).into());
    }
    let mut kinds = Vec::new();
    let default = (asked.is_empty() || asked.contains(&offered[0])).then_some(&offered[0]);
    for &kind in default.into_iter().chain(asked) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    Ok(kinds)
}
