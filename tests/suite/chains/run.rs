//! Links cases, runs them in an emulator, and compares the results.

use super::chain::Value;
use super::samples::{BLOCKS, Case, THREADS};
use super::{floats, print};
use crate::support::toolchain::Toolchain;
use crate::support::{AMDGPU, LINKER, Run, Sandbox, output, text, triple_of};
use emulator::{Argument, Device, Launch};
use std::fmt;

/// One way to link.
#[derive(Clone)]
pub struct Setup {
    pub llvm: u32,
    /// The GPU, and any options that go with it.
    pub gpu: &'static str,
    pub level: &'static str,
    /// Of the kernels.
    pub attributes: &'static str,
    pub skipped_pass: Option<&'static str>,
}

impl Setup {
    pub fn triple(&self) -> &'static str {
        triple_of(self.gpu)
    }

    fn arguments(&self) -> String {
        let skip = self.skipped_pass.map_or(String::new(), |pass| format!(" --skip-pass {pass}"));
        format!("--target-cpu {} {}{skip}", self.gpu, self.level)
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LLVM {}, {}", self.llvm, self.arguments())
    }
}

#[derive(Clone)]
pub enum Failure {
    Link(String),
    /// The emulator met something that it does not know or allow.
    Stopped(String),
    Wrong {
        thread: usize,
        step: usize,
        got: Value,
    },
}

/// Links all the kernels at once, and returns the failure of each, if any, with the case that it is in.
pub fn run(setup: &Setup, kernels: &[&[Case]]) -> Vec<Option<(usize, Failure)>> {
    match link(setup, kernels) {
        Ok(mut device) => {
            let numbered = kernels.iter().enumerate();
            numbered.map(|(number, cases)| launch(&mut *device, &format!("k{number}"), cases)).collect()
        }
        Err(message) if kernels.len() == 1 => vec![Some((0, Failure::Link(message)))],
        Err(_) => kernels.chunks(kernels.len().div_ceil(2)).flat_map(|half| run(setup, half)).collect(),
    }
}

pub fn module(setup: &Setup, kernels: &[&[Case]]) -> String {
    let chains: Vec<_> = kernels.iter().map(|cases| cases.iter().map(|case| &case.chain).collect()).collect();
    print::module(setup.triple(), setup.attributes, &chains)
}

fn link(setup: &Setup, kernels: &[&[Case]]) -> Result<Box<dyn Device>, String> {
    let sandbox = Sandbox::new();
    sandbox.write("chains.ll", module(setup, kernels));
    // Two of LLVM's folds can undo each other for ever.
    let mut linker = sandbox.command("timeout", "60");
    linker.arg(LINKER).args(setup.arguments().split(' ')).args(["-j1", "chains.ll", "-o", "out"]);
    let result = Toolchain::of_llvm(setup.llvm).with_llvm(linker).finish();
    if !result.status.success() {
        return Err(format!("{}\n{}", result.status, text(&result.stderr)));
    }
    // The AMDGPU emulator's loader is itself a check of the code object.
    if setup.triple() != AMDGPU {
        assert_eq!(output::check(&sandbox.path("out")).kernels.len(), kernels.len());
    }
    Ok(output::emulate(&sandbox.path("out")))
}

fn launch(device: &mut dyn Device, kernel: &str, cases: &[Case]) -> Option<(usize, Failure)> {
    let (input_row, output_row) = print::rows(&Vec::from_iter(cases.iter().map(|case| &case.chain)));
    let mut inputs = vec![0; BLOCKS * THREADS * input_row.bytes()];
    let mut outputs = vec![0xa5; BLOCKS * THREADS * output_row.bytes()];
    for (thread, row) in inputs.chunks_mut(input_row.bytes()).enumerate() {
        for slot in &input_row.slots {
            let case = &cases[slot.chain];
            let bytes = case.chain.steps[slot.step].ty.pack(&case.threads[thread][slot.step]);
            row[slot.offset..][..bytes.len()].copy_from_slice(&bytes);
        }
    }
    let arguments = &mut [Argument::Buffer(&mut inputs), Argument::Buffer(&mut outputs)];
    // The back end may have filled LDS with variables.
    let shape = Launch { dynamic_shared_bytes: 0, ..Launch::linear(BLOCKS as u32, THREADS as u32) };
    if let Err(message) = device.launch(kernel, &shape, arguments) {
        return Some((0, Failure::Stopped(message)));
    }
    for (thread, row) in outputs.chunks(output_row.bytes()).enumerate() {
        for slot in &output_row.slots {
            let case = &cases[slot.chain];
            let ty = case.chain.steps[slot.step].ty;
            let got = ty.unpack(&row[slot.offset..]);
            let is_some_nan = |lane| floats::is_nan(ty, lane) && !case.chain.keeps_nan_bits(slot.step);
            let is_right = |(&got, &wanted)| got == wanted || (is_some_nan(got) && is_some_nan(wanted));
            if !got.iter().zip(&case.threads[thread][slot.step]).all(is_right) {
                return Some((slot.chain, Failure::Wrong { thread, step: slot.step, got }));
            }
        }
    }
    None
}
