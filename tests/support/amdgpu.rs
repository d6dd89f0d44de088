//! Runs code objects in the emulator, and shows them to ROCm's metadata reader.

use super::cpu::RECORD_BYTES;
use super::rust::Rust;
use super::{AMDGPU, Run, Sandbox, build_directory, isolated, repository, tool};
use emulator::amdgpu::CodeObject;
use emulator::{Argument, Device, Launch};
use std::path::Path;
use std::process::Command;

pub fn try_load(path: &Path) -> Result<CodeObject, String> {
    let objdump = |options: &[&str]| isolated("llvm-objdump-22").args(options).arg(path).succeeds();
    CodeObject::load(&std::fs::read(path).unwrap(), objdump)
}

#[track_caller]
pub fn load(path: &Path) -> impl Device + use<> {
    match try_load(path) {
        Ok(code_object) => code_object,
        Err(why) => panic!("cannot load {}: {why}", path.display()),
    }
}

/// Runs a kernel of `fixtures/record.rs`, with a thread for each record and 64 to a block.
pub fn run_records(device: &mut impl Device, kernel: &str, records: &[u8]) -> Result<Vec<u8>, String> {
    let (mut records, count) = (records.to_vec(), (records.len() / RECORD_BYTES) as u32);
    let launch = Launch::linear(count.div_ceil(64), count.min(64));
    device.launch(kernel, &launch, &mut [Argument::Buffer(&mut records)])?;
    Ok(records)
}

/// The kernels that HIP would see, sorted.
#[track_caller]
pub fn kernels_by_comgr(path: &Path) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.command("cc", "-o list-kernels").arg(repository("tests/support/list_kernels.c")).succeeds();
    let mut list = isolated(sandbox.path("list-kernels"));
    list.arg(tool("comgr/lib/libamd_comgr.so")).stdin(std::fs::File::open(path).unwrap());
    let mut kernels: Vec<_> = list.succeeds().lines().map(str::to_owned).collect();
    kernels.sort();
    kernels
}

/// `Rust::rustc` for any AMD GPU. That one's `core` is for gfx90a, and each GPU needs its own.
pub fn rustc(source: &Path, cpu: &str, output: &Path, link_arguments: &[&str]) -> Command {
    let mut rustc = Rust::DEFAULT.rustc(source, cpu, output, link_arguments);
    if cpu == "gfx90a" {
        return rustc;
    }
    let (package, directory) = (repository("fixtures/core"), build_directory(&format!("core-{cpu}")));
    let mut cargo = Rust::DEFAULT.cargo_build(&package, &directory, cpu, "-Cembed-bitcode=yes");
    for message in cargo.args(["--release", "--message-format=json"]).succeeds().lines() {
        let message: serde_json::Value = serde_json::from_str(message).unwrap();
        if let Some(name @ ("core" | "compiler_builtins")) = message["target"]["name"].as_str() {
            rustc.arg(format!("--extern={name}={}", message["filenames"][0].as_str().unwrap()));
        }
    }
    rustc.arg("-L").arg(directory.join(AMDGPU).join("release/deps"));
    rustc
}
