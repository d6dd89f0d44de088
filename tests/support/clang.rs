//! Runs clang on CUDA and HIP, with the vendors' real headers.

use super::{LINKER, Run, build_directory, isolated, tool};
use std::process::Command;

/// `clang++` for CUDA on an `sm_` GPU, or for HIP on a `gfx` one.
pub fn offloading(cpu: &str) -> Command {
    let mut clang = isolated("clang++-22");
    clang.args(flags(cpu)).env_remove("COMPILER_PATH");
    clang
}

/// What tells clang where the headers and libraries are.
pub fn flags(cpu: &str) -> Vec<String> {
    let mut flags = vec![format!("--offload-arch={cpu}"), "-Qunused-arguments".into(), "-w".into()];
    if cpu.starts_with("gfx") {
        flags.push(format!("--rocm-device-lib-path={}", tool("rocm/lib/amdgcn/bitcode").display()));
        // Debian's HIP headers are from before clang dropped this macro.
        flags.extend(["-D__AMDGCN_WAVEFRONT_SIZE=64".into(), "-xhip".into()]);
    } else {
        flags.push(format!("--cuda-path={}", tool("cuda-sdk").display()));
    }
    flags
}

/// What links a host program with the vendor's runtime.
pub fn runtime(cpu: &str) -> Vec<String> {
    match cpu.starts_with("gfx") {
        true => vec!["-lamdhip64".into()],
        false => vec![format!("-L{}", tool("cuda-sdk/lib64").display()), "-lcudart".into()],
    }
}

/// The value of `COMPILER_PATH` that makes ptx-link the device linker.
pub fn compiler_path() -> String {
    let option = format!("--clang-tools={}", build_directory("clang-tools").display());
    isolated(LINKER).arg(option).succeeds().trim_end().to_owned()
}
