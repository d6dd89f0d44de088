//! Tests of the `ptx-link` program, as its users run it.

#[path = "../support/mod.rs"]
mod support;

mod amdgpu;
mod cargo;
mod chains;
mod clang;
mod command_line;
mod compute;
mod cubins;
mod differential;
mod examples;
mod gpu;
#[cfg(not(feature = "static-llvm"))]
mod hosts;
mod instructions;
mod intrinsics;
mod kernel_code;
mod launch;
mod resolution;
mod robustness;
mod shipping;
mod threads;
mod units;
mod unoptimized;
