//! Builds a folder that `tests/gpu/runner.rs` can run on a machine with nothing but a GPU driver.

use super::cpu::RECORD_BYTES;
use super::rust::Rust;
use super::{Run, Sandbox, build_directory, repository};
use emulator::ptx::Module;
use emulator::{Argument, Device, Launch};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const NO_GPU: i32 = 77;
/// The runner first launches the kernel of this name, if there is one, in one thread.
pub const INIT_KERNEL: &str = "run_constructors";

pub struct Folder {
    pub path: PathBuf,
    manifest: String,
}

impl Folder {
    pub fn new(name: &str) -> Self {
        std::fs::remove_dir_all(build_directory(name)).unwrap();
        Self { path: build_directory(name), manifest: String::new() }
    }

    /// `comparison` is `exact`, `none`, or `f32` or `f64` to allow a few units in the last place.
    pub fn add(&mut self, ptx: &str, kernel: &str, input: &[u8], expected: &[u8], comparison: &str) {
        self.add_line(ptx, kernel, [input, expected], comparison);
    }

    /// For a kernel that needs blocks of this shape, and just as many as there are records for.
    pub fn add_with_block(&mut self, ptx: &str, kernel: &str, records: [&[u8]; 2], [x, y, z]: [u32; 3]) {
        self.add_line(ptx, kernel, records, &format!("exact {x} {y} {z}"));
    }

    fn add_line(&mut self, ptx: &str, kernel: &str, records: [&[u8]; 2], rest: &str) {
        let [input, expected] = records.map(|bytes| {
            let name = format!("{:016x}.records", xxhash_rust::xxh3::xxh3_64(bytes));
            std::fs::write(self.path.join(&name), bytes).unwrap();
            name
        });
        writeln!(self.manifest, "{ptx} {kernel} {input} {expected} {rest}").unwrap();
    }

    /// Adds the runner, and returns the command that starts it.
    pub fn finish(&self) -> Command {
        std::fs::write(self.path.join("manifest"), &self.manifest).unwrap();
        rustc("runner.rs", "bin", &self.path.join("run")).succeeds();
        Command::new(self.path.join("run"))
    }

    /// Runs it with the emulator in the driver's place.
    pub fn emulate(&self) -> Output {
        let driver = Sandbox::new();
        build_emulated_driver(&driver.path("libcuda.so.1"));
        self.finish().env("LD_LIBRARY_PATH", driver.path("")).finish()
    }
}

/// Runs a kernel in one thread on each record, as `cpu::run` does.
pub fn emulate_each(ptx: &str, kernel: &str, records: &[u8]) -> Result<Vec<u8>, String> {
    let (mut module, mut records) = (Module::load(ptx), records.to_vec());
    for record in records.chunks_mut(RECORD_BYTES) {
        module.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(record)])?;
    }
    Ok(records)
}

fn build_emulated_driver(output: &Path) {
    let target = build_directory("emulator");
    let mut cargo = Rust::DEFAULT.command("cargo");
    cargo.current_dir(repository("")).args(["build", "--offline", "--package=emulator", "--target-dir"]);
    cargo.arg(&target).succeeds();
    let mut rustc = rustc("emulated_driver.rs", "cdylib", output);
    rustc.arg(format!("--extern=emulator={}", target.join("debug/libemulator.rlib").display()));
    rustc.arg("-L").arg(target.join("debug/deps")).succeeds();
}

fn rustc(source: &str, kind: &str, output: &Path) -> Command {
    let mut rustc = Rust::DEFAULT.command("rustc");
    rustc.args(["--edition=2024", "-O", "-Dwarnings", "-Cstrip=symbols", "--crate-type", kind, "-o"]);
    rustc.arg(output).arg(repository("tests/gpu").join(source));
    rustc
}
