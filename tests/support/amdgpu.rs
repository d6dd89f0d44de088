//! Runs code objects in the emulator, and shows them to ROCm's metadata reader.

use super::cpu::RECORD_BYTES;
use super::rust::{Rust, built_files, extern_options, search_options};
use super::{Run, Sandbox, build_directory, isolated, repository, tool};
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
pub fn run_records(
    device: &mut (impl Device + ?Sized),
    kernel: &str,
    records: &[u8],
) -> Result<Vec<u8>, String> {
    run_records_with_lds(device, kernel, records, Launch::linear(1, 1).dynamic_shared_bytes)
}

/// The same, with this much LDS beyond the kernel's own.
pub fn run_records_with_lds(
    device: &mut (impl Device + ?Sized),
    kernel: &str,
    records: &[u8],
    dynamic_shared_bytes: u32,
) -> Result<Vec<u8>, String> {
    let (mut records, count) = (records.to_vec(), (records.len() / RECORD_BYTES) as u32);
    let launch = Launch { dynamic_shared_bytes, ..Launch::linear(count.div_ceil(64), count.min(64)) };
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
    let files = built_files(cargo.arg("--release"));
    for name in ["core", "compiler_builtins"] {
        rustc.args(extern_options(name, &files));
    }
    rustc.args(search_options(&files));
    rustc
}

/// A kernel's record in a code object's metadata, which must be one note.
#[track_caller]
pub fn metadata(path: &Path, kernel: &str) -> rmpv::Value {
    let bytes = std::fs::read(path).unwrap();
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let notes: Vec<_> = elf.iter_note_sections(&bytes, None).unwrap().map(Result::unwrap).collect();
    assert_eq!(notes.len(), 1);
    let note = rmpv::decode::read_value(&mut { notes[0].desc }).unwrap();
    let mut kernels = note["amdhsa.kernels"].as_array().unwrap().iter();
    kernels.find(|record| record[".name"].as_str() == Some(kernel)).unwrap().clone()
}
