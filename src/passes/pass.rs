//! What a pass is: a row of the table, and what its function is given.

use crate::cli::options::{CodeOptions, Options};
use crate::diagnostics::Result;
use crate::input::Object;
use crate::ir::{fault::Fault, float_mode::Allowances};
use crate::llvm::{Backend, Call, Function, Linkage, Llvm, Module, TargetMachine};
use crate::target::Target;
use std::any::Any;
use std::cell::Cell;

/// Why a pass exists.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// It rewrites what a GPU or its back end does not have.
    Lower,
    /// It makes inputs agree with each other, or with the host.
    Abi,
    /// It avoids a fault in LLVM or rustc, and can go when no supported version has that fault.
    Workaround,
    /// The output is right without it.
    Speed,
    /// It adds routines of ptx-link's own.
    Runtime,
}

/// When a pass runs, and its function. The stages come in this order.
#[derive(Clone, Copy)]
pub enum Stage {
    /// One of LLVM's own options, set before anything is read.
    LlvmOption(&'static str),
    /// On each module as it is opened, before the GPU is chosen. It may have no bodies yet.
    Open(fn(&mut Module, &CodeOptions)),
    /// On each module that takes part in the link. It may have no bodies yet.
    Input(fn(&Module, &PassContext)),
    /// On each needed function as its body is read, so that the calls made here get resolved.
    Function(fn(&LoadedFunction, &PassContext)),
    /// On the linked program.
    Program(fn(&mut Module, &PassContext, &mut ProgramState) -> Result<()>),
    /// On the program once its graph is recorded for messages, just before it is split into units.
    Split(fn(&Module)),
    /// On each unit.
    Unit(fn(&mut Module, &PassContext) -> Result<()>),
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::LlvmOption(_) => "option",
            Self::Open(_) => "open",
            Self::Input(_) => "input",
            Self::Function(_) => "function",
            Self::Program(_) => "program",
            Self::Split(_) => "split",
            Self::Unit(_) => "unit",
        }
    }
}

/// The `-O` levels at which a pass runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Levels {
    All,
    Optimized,
    Unoptimized,
}

#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    pub purpose: Purpose,
    pub stage: Stage,
    /// `None` for both.
    pub backend: Option<Backend>,
    /// The major versions of LLVM with which it runs. `None` leaves that end open.
    pub first_llvm: Option<u32>,
    pub last_llvm: Option<u32>,
    pub levels: Levels,
    /// Such as `llvm#195969`, for an issue or pull request of llvm/llvm-project.
    pub upstream: Option<&'static str>,
}

impl Purpose {
    /// A pass that always runs.
    pub const fn pass(self, name: &'static str, stage: Stage) -> Pass {
        Pass {
            name,
            purpose: self,
            stage,
            backend: None,
            first_llvm: None,
            last_llvm: None,
            levels: Levels::All,
            upstream: None,
        }
    }
}

impl Pass {
    pub const fn nvptx(self) -> Self {
        Self { backend: Some(Backend::Nvptx), ..self }
    }

    pub const fn amdgpu(self) -> Self {
        Self { backend: Some(Backend::Amdgpu), ..self }
    }

    pub const fn since_llvm(self, major: u32) -> Self {
        Self { first_llvm: Some(major), ..self }
    }

    /// `major` is the last version that needs it.
    pub const fn until_llvm(self, major: u32) -> Self {
        Self { last_llvm: Some(major), ..self }
    }

    pub const fn optimized(self) -> Self {
        Self { levels: Levels::Optimized, ..self }
    }

    pub const fn unoptimized(self) -> Self {
        Self { levels: Levels::Unoptimized, ..self }
    }

    pub const fn upstream(self, report: &'static str) -> Self {
        Self { upstream: Some(report), ..self }
    }

    pub fn runs_with(&self, backend: Backend, llvm_major: u32, options: &CodeOptions) -> bool {
        let level = if options.optimizes() { Levels::Optimized } else { Levels::Unoptimized };
        self.backend.is_none_or(|own| own == backend)
            && (self.first_llvm.unwrap_or(0)..=self.last_llvm.unwrap_or(u32::MAX)).contains(&llvm_major)
            && [Levels::All, level].contains(&self.levels)
            && !options.skip_pass.iter().any(|name| name == self.name)
    }
}

/// What a pass may consult. A unit's cache key covers all of it.
pub struct PassContext<'a> {
    pub options: &'a Options,
    pub llvm: &'a Llvm,
    pub target: &'a dyn Target,
    pub machine: &'a TargetMachine,
    /// Set by a pass that leaves calls to inline in an optimised unit.
    pub needs_cleanup: Cell<bool>,
}

impl PassContext<'_> {
    /// The target, for a pass that runs for one vendor.
    pub fn vendor<Vendor: Target>(&self) -> &Vendor {
        (self.target as &dyn Any).downcast_ref().expect("the table limits the pass to its vendor")
    }

    /// Runs LLVM's passes, written as for `opt -passes`.
    pub fn run_llvm(&self, module: &mut Module, pipeline: &str) -> Result<()> {
        Ok(self.machine.run_passes(module, pipeline)?)
    }
}

pub struct LoadedFunction<'m> {
    pub module: &'m Module<'m>,
    pub function: Function<'m>,
    /// Whether it is from a device library, `compiler_builtins` or ptx-link's runtime.
    pub is_library: bool,
    /// Whether it is from the `libm` crate, and a routine that is asked for and at hand can stand in for it.
    pub has_vendor_routine: bool,
    /// Its calls that never return, each with the definition that it reaches, whose passes have run.
    pub noreturn_calls: Vec<(Call<'m>, Function<'m>)>,
}

/// What the resolver found out about the program, and what the passes find wrong with it.
#[derive(Default)]
pub struct ProgramState<'c> {
    /// The inputs that are already machine code.
    pub objects: Vec<&'c Object<'c>>,
    /// The names that the host sees, in the module or in `objects`.
    pub exports: Vec<String>,
    /// The exports that were weak in their inputs, each as `Weak` or `WeakOdr`.
    pub weak_exports: Vec<(String, Linkage)>,
    /// The functions to run before, and after, all kernels, in order. They are still external.
    pub constructors: Vec<String>,
    pub destructors: Vec<String>,
    pub uses_device_library: bool,
    /// How exact the device libraries must be.
    pub library_allowances: Allowances,
    /// Whether calls of `printf` are to be bound to the OpenCL runtime's buffer.
    pub binds_printf: bool,
    /// Those that no optimising can cure.
    pub faults: Vec<Fault>,
}
