//! AMDGPU kernels can be launched as they are written: their arguments, descriptors and metadata.

mod arguments;
mod descriptors;
mod runtime;

use crate::support::toolchain::Toolchain;
use crate::support::{AMDGPU, Sandbox, amdgpu};
use emulator::{Argument, Device, Launch};

const LEVELS: [&str; 6] = ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"];

/// Every level with the default LLVM, and two with the others.
fn toolchains_and_levels() -> Vec<(Toolchain, &'static str)> {
    let mut pairs = Vec::new();
    for (index, toolchain) in Toolchain::all_for_amdgpu().into_iter().enumerate() {
        let levels = if index == 0 { &LEVELS[..] } else { &["-O0", "-O2"] };
        pairs.extend(levels.iter().map(|&level| (toolchain, level)));
    }
    pairs
}

/// Writes `NAME.ll` and `NAME.o`. `gpu` may be followed by other options for llc.
fn compile(sandbox: &Sandbox, name: &str, gpu: &str, ir: &str) {
    sandbox.assemble(name, AMDGPU, ir);
    sandbox.run(&format!("llc-22 -filetype=obj {name}.bc -mcpu={gpu}"));
}

/// Runs one thread of a kernel in `out` on a word, and returns what that becomes.
#[track_caller]
fn run(sandbox: &Sandbox, kernel: &str, input: u32) -> u32 {
    let mut word = input.to_le_bytes();
    let mut device = amdgpu::load(&sandbox.path("out"));
    device.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(&mut word)]).unwrap();
    u32::from_le_bytes(word)
}

/// A kernel that replaces the word at its pointer, `%x`, by the `%y` that `code` computes.
fn kernel(name: &str, code: &str) -> String {
    format!(
        "define KERNEL void @{name}(ptr %p) {{\n%x = load i32, ptr %p\n{code}\nstore i32 %y, ptr %p\nret void\n}}\n"
    )
}
