//! Runs code objects in the emulator.

use super::cpu::RECORD_BYTES;
use super::{Run, isolated};
use emulator::amdgpu::CodeObject;
use emulator::{Argument, Device, Launch};
use std::path::Path;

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
