//! Interprets AMDGPU code objects over LLVM's disassembly, for gfx90a, gfx942, gfx950 and GFX11.
//!
//! A wave gets only the registers, LDS and stack that its kernel descriptor asks for, and they start
//! as garbage. Every instruction completes at once, so wait counts and hazards are not checked.

mod access;
mod addressing;
mod atomics;
mod control;
mod cross_lane;
mod dispatch;
mod division;
mod float;
mod integer;
mod kernel;
mod loader;
mod memory;
mod number;
mod operation;
mod packed;
mod program;
mod salu;
mod syntax;
mod valu;
mod wave;

use crate::{Argument, Counts, Device, Launch};
use kernel::Kernel;
use memory::Global;
use program::Program;
use std::collections::{BTreeMap, BTreeSet};

type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum Gpu {
    Gfx90a,
    Gfx942,
    Gfx11,
}

/// What an instruction's meaning depends on, besides its text.
#[derive(Clone, Copy)]
struct Target {
    gpu: Gpu,
    lanes: usize,
}

pub struct CodeObject {
    global: Global,
    kernels: BTreeMap<String, Kernel>,
    /// The code, for each wavefront size that a kernel has.
    programs: BTreeMap<usize, Program>,
}

impl CodeObject {
    /// Loads an ELF file, and runs its kernels of kind `init`. `objdump` returns what `llvm-objdump`
    /// prints for that file with the given options.
    pub fn load(elf: &[u8], objdump: impl Fn(&[&str]) -> String) -> Result<Self> {
        let loaded = loader::load(elf)?;
        let mut programs = BTreeMap::new();
        for kernel in &loaded.kernels {
            let target = Target { gpu: loaded.gpu, lanes: kernel.descriptor.lanes };
            programs.entry(target.lanes).or_insert_with(|| Program::disassemble(target, &objdump));
        }
        let initializers = loaded.kernels.iter().filter(|kernel| kernel.is_init);
        let initializers: Vec<_> = initializers.map(|kernel| kernel.name.clone()).collect();
        let kernels = loaded.kernels.into_iter().map(|kernel| (kernel.name.clone(), kernel)).collect();
        let mut code_object = Self { global: Global::new(loaded.image), kernels, programs };
        for name in initializers {
            code_object.launch(
                &name,
                &Launch { dynamic_shared_bytes: 0, ..Launch::linear(1, 1) },
                &mut [],
            )?;
        }
        Ok(code_object)
    }

    /// The size of each parameter that the host passes.
    pub fn parameter_sizes(&self, kernel: &str) -> Option<Vec<usize>> {
        let parameters = self.kernels.get(kernel)?.parameters.iter();
        Some(parameters.filter(|one| !one.value_kind.starts_with("hidden_")).map(|one| one.size).collect())
    }

    /// The loaded bytes at a symbol's value.
    pub fn bytes_at(&mut self, value: u64, length: usize) -> Result<&mut [u8]> {
        self.global.bytes(memory::IMAGE_BASE + value, length, false)
    }

    /// Why each instruction that cannot be decoded cannot be. A launch fails only on those it reaches.
    pub fn unknown_instructions(&self) -> BTreeSet<String> {
        self.programs.values().flat_map(Program::unknown_instructions).collect()
    }
}

impl Device for CodeObject {
    fn launch(&mut self, name: &str, launch: &Launch, arguments: &mut [Argument]) -> Result<()> {
        let kernel = self.kernels.get(name).ok_or_else(|| format!("there is no kernel `{name}`"))?;
        let program = &self.programs[&kernel.descriptor.lanes];
        let outcome = dispatch::run(program, kernel, launch, arguments, &mut self.global);
        self.global.free_all();
        outcome.map_err(|why| format!("{name}: {why}"))
    }

    fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.global.counts)
    }
}
