//! Builds a folder that `tests/gpu/runner` can run on a machine with nothing but a GPU driver.

use super::cpu::RECORD_BYTES;
use super::gpu_script::Script;
use super::rust::{Rust, built_files, extern_options, search_options};
use super::{Run, Sandbox, build_directory, output, repository, text};
use emulator::{Argument, Launch};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const NO_GPU: i32 = 77;
/// If a module has a kernel of this name, it is launched first, in one thread.
pub const INIT_KERNEL: &str = "run_constructors";

pub struct Folder {
    pub path: PathBuf,
    /// For each module.
    scripts: BTreeMap<String, Script>,
}

impl Folder {
    pub fn new(name: &str) -> Self {
        std::fs::remove_dir_all(build_directory(name)).unwrap();
        Self { path: build_directory(name), scripts: BTreeMap::new() }
    }

    /// Each thread gets a record. `comparison` is `exact`, `time`, or `f32` or `f64` to allow a few units
    /// in the last place.
    pub fn add(&mut self, module: &str, kernel: &str, input: &[u8], expected: &[u8], comparison: &str) {
        self.add_launch(module, kernel, [input, expected], [64, 1, 1], comparison);
    }

    /// For a kernel that needs blocks of this shape.
    pub fn add_with_block(&mut self, module: &str, kernel: &str, records: [&[u8]; 2], block: [u32; 3]) {
        self.add_launch(module, kernel, records, block, "exact");
    }

    fn add_launch(
        &mut self,
        module: &str,
        kernel: &str,
        records: [&[u8]; 2],
        block: [u32; 3],
        comparison: &str,
    ) {
        let script = self.scripts.entry(module.into()).or_insert_with(|| Script::new(&self.path));
        script.load(module);
        if text(&std::fs::read(self.path.join(module)).unwrap()).contains(INIT_KERNEL) {
            script.launch(INIT_KERNEL, "exact", &Launch::linear(1, 1), &[]);
        }
        let blocks = (records[0].len() / RECORD_BYTES) as u32 / block.iter().product::<u32>();
        script.launch(
            kernel,
            comparison,
            &Launch { block, ..Launch::linear(blocks, 1) },
            &[records.to_vec()],
        );
    }

    /// Adds the runner, and returns the command that starts it.
    pub fn finish(&self) -> Command {
        self.scripts.iter().for_each(|(module, script)| script.save(module));
        build_runner(&self.path)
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
    let (mut module, mut records) = (output::emulate_ptx(ptx), records.to_vec());
    for record in records.chunks_mut(RECORD_BYTES) {
        module.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(record)])?;
    }
    Ok(records)
}

pub fn build_runner(folder: &Path) -> Command {
    rustc("runner/main.rs", "bin", &folder.join("run")).succeeds();
    Command::new(folder.join("run"))
}

fn build_emulated_driver(output: &Path) {
    let target = build_directory("emulator");
    let mut cargo = Rust::DEFAULT.command("cargo");
    cargo.current_dir(repository("")).args(["build", "--offline", "--package=emulator", "--target-dir"]);
    let files = built_files(cargo.arg(&target));
    let mut rustc = rustc("emulated_driver.rs", "cdylib", output);
    rustc.args(extern_options("emulator", &files));
    rustc.args(search_options(&files)).succeeds();
}

fn rustc(source: &str, kind: &str, output: &Path) -> Command {
    let mut rustc = Rust::DEFAULT.command("rustc");
    rustc.args(["--edition=2024", "-O", "-Dwarnings", "-Cstrip=symbols", "--crate-type", kind, "-o"]);
    rustc.arg(output).arg(repository("tests/gpu").join(source));
    rustc
}
