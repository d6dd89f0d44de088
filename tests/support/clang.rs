//! Runs clang on CUDA and HIP, with the vendors' real headers.

use super::{isolated, tool};
use std::process::Command;

/// `clang++` for CUDA on an `sm_` GPU, or for HIP on a `gfx` one.
pub fn offloading(cpu: &str) -> Command {
    let mut clang = isolated("clang++-22");
    clang.args(places()).arg(format!("--offload-arch={cpu}")).args(cpu.starts_with("gfx").then_some("-xhip"));
    clang
}

/// The flags that a user with a standard installation does not need.
pub fn places() -> Vec<String> {
    vec![
        "-Qunused-arguments".into(),
        "-w".into(),
        format!("--cuda-path={}", tool("cuda-sdk").display()),
        format!("-L{}", tool("cuda-sdk/lib64").display()),
        format!("--rocm-device-lib-path={}", tool("rocm/lib/amdgcn/bitcode").display()),
        // Debian's HIP headers are from before clang dropped this macro.
        "-D__AMDGCN_WAVEFRONT_SIZE=64".into(),
    ]
}
