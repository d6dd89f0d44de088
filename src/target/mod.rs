//! Everything that differs between GPU vendors, behind one trait.

mod amdgpu;
mod cpu_check;
mod hints;
mod nvptx;
mod tools;
mod triple;

pub use amdgpu::Lld;
pub use hints::Hints;
pub use tools::Tool;
pub use triple::Triple;

use crate::diagnostics::{Diagnostic, Result};
use crate::input::{Object, elf};
use crate::ir::fault::Fault;
use crate::llvm::{
    Backend, CallingConvention, CodegenLevel, Function, Llvm, Machine, MachineSpec, Module, Toolchains,
    TypeKind, Visibility,
};
use crate::options::{Code, Emit, OptLevel, Options};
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
#[derive(Clone, Default, serde::Serialize)]
pub struct Usage {
    pub registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    pub stack_bytes: Option<u64>,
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

/// Its `Debug` form is part of each cache key, so it must show all that shapes the code.
pub trait Target: std::fmt::Debug + Sync {
    fn spec(&self) -> &MachineSpec;
    fn kernel_convention(&self) -> CallingConvention;
    fn export_visibility(&self) -> Visibility;
    /// What `--emit` takes. The first is the default.
    fn outputs(&self) -> &'static [Emit];
    /// Whether an output of this kind can be made from several units.
    fn joins(&self, kind: Emit) -> bool;
    /// Whether the full debug info of several units can be joined.
    fn joins_dwarf(&self) -> bool;
    /// Whether a unit must hold every function that its kernels may call, and its own shared memory.
    fn needs_whole_call_graph(&self) -> bool;
    /// Whether clang may pass a struct as several parameters, and rustc as an unmarked pointer.
    fn spreads_structs(&self) -> bool;

    /// Whether the back end computes this math function accurately by itself.
    fn computes(&self, function: &str, on: TypeKind) -> bool;
    /// The vendor library's name for a C math function, given without its `f`. `None` if the library
    /// takes other parameters than C does.
    fn math_routine(&self, function: &str, is_double: bool) -> Option<String>;
    fn math_library(&self) -> Tool;
    /// The vendor libraries that may define a symbol.
    fn libraries_for(&self, symbol: &str, from_opencl: bool) -> &'static [Tool];
    /// Text IR with this vendor's additions to the runtime.
    fn runtime(&self) -> String;
    /// Whether the driver or the back end supplies a symbol.
    fn supplies(&self, symbol: &str) -> bool;
    /// The LLVM pass that rewrites calls of an undefined function, and the routine that it calls.
    fn lowering_for(&self, symbol: &str, from_opencl: bool) -> Option<(&'static str, &'static str)>;
    /// The kernel that a symbol is the descriptor of.
    fn described_kernel<'a>(&self, symbol: &'a str) -> Option<&'a str>;
    /// Why the host could not look a name up.
    fn objection_to_name(&self, name: &str) -> Option<&'static str>;

    /// Fits an input's module to this target, before any of its bodies is loaded.
    fn adopt_module(&self, module: &Module) -> std::result::Result<(), String>;
    /// Fits an input's function to this target, or says why it cannot be.
    fn adopt_function<'m>(
        &self,
        module: &'m Module,
        function: Function<'m>,
    ) -> std::result::Result<(), String>;
    fn adopt_object(&self, object: &elf::Compiled) -> std::result::Result<(), String>;

    /// Prepares the linked program for optimising. `objects` are the inputs that are machine code.
    fn prepare(&self, module: &mut Module, objects: &[&Object]) -> Result<()>;
    /// Runs LLVM's passes on a unit.
    fn optimize(&self, module: &mut Module, machine: &Machine, options: &Options) -> Result<()>;
    /// Rewrites what the back end does slowly. Returns whether that left code to clean up.
    fn improve(&self, module: &mut Module) -> Result<bool>;
    /// Rewrites what the back end gets wrong, in an optimised unit.
    fn repair(&self, module: &mut Module, machine: &Machine) -> Result<()>;
    /// What is left in a unit that this GPU cannot run. It may leave notes there for `generate`.
    fn faults(&self, module: &Module) -> Vec<Fault>;
    /// Generates a unit's part of an output of this kind.
    fn generate(
        &self,
        llvm: &Llvm,
        machine: &Machine,
        module: &mut Module,
        kind: Emit,
    ) -> std::result::Result<Vec<u8>, String>;
    fn join(&self, parts: &Parts, kind: Emit) -> Result<Vec<u8>>;
    /// Measures the default output. `None` if the tool for that is not `required` and is missing.
    fn assemble(
        &self,
        output: &[u8],
        options: &Options,
        toolchains: &Toolchains,
        required: bool,
    ) -> Result<Option<Assembled>>;
}

/// Chooses the GPU, and returns it with a machine for the calling thread.
pub fn select(
    llvm: &Llvm,
    triple: &Triple,
    code: &Code,
    hints: &Hints,
) -> Result<(Box<dyn Target>, Machine)> {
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
    let offered = target.outputs();
    if let Some(kind) = asked.iter().find(|kind| !offered.contains(kind)) {
        let names: Vec<_> = offered.iter().map(Emit::to_string).collect();
        let refusal = Diagnostic::new(format!("cannot emit {kind} for {}", target.spec().triple));
        return Err(refusal.help(format!("choose from {}", names.join(", "))).into());
    }
    let mut kinds = Vec::new();
    let default = (asked.is_empty() || asked.contains(&offered[0])).then_some(&offered[0]);
    for &kind in default.into_iter().chain(asked) {
        kinds.extend((!kinds.contains(&kind)).then_some(kind));
    }
    Ok(kinds)
}

/// Gives a function the target's CPU and features, so that anything can be inlined into anything.
fn retarget<'m>(module: &'m Module, function: Function<'m>, spec: &MachineSpec) {
    use crate::llvm::{Attributed, Position};
    for (key, value) in [("target-cpu", &spec.cpu), ("target-features", &spec.features.join(","))] {
        if value.is_empty() {
            function.remove_attribute(Position::Function, key);
        } else {
            function.add_attribute(Position::Function, module.context().string_attribute(key, value));
        }
    }
}
