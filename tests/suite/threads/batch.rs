//! Builds many programs as one set of crates, with the real rustc, and runs them.

use super::model::{Expectation, expectation};
use super::program::{CRATES, KERNEL_CRATE, Program};
use super::source::{self, Features};
use crate::support::cpu::RECORD_BYTES;
use crate::support::gpu::INIT_KERNEL;
use crate::support::rust::Rust;
use crate::support::{NVPTX, Run, build_directory, output, repository, text};
use emulator::{Argument, Device, Launch};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// This many seeds in a row have the same settings.
pub const BATCH_SIZE: u64 = 20;
const SCHEDULES: u64 = 4;
/// ptx-link asks for this where it cannot tell whether rustc has doubled a wave operation.
pub const LINE_TABLES: &str = "-Cdebuginfo=line-tables-only";
/// A release that doubles barriers and warp operations.
pub const DOUBLING_RUST: Rust = Rust(Some("1.95"));

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub rust: Rust,
    pub triple: &'static str,
    pub cpu: &'static str,
    pub opt_level: &'static str,
    pub codegen_units: u32,
    /// The linker's own level, where it is not rustc's.
    pub link_level: Option<&'static str>,
    pub has_line_tables: bool,
}

impl Settings {
    /// The lengths of these lists have no common factor, so in time every combination comes up.
    pub fn of_seed(seed: u64, triple: &'static str) -> Self {
        let batch = (seed / BATCH_SIZE) as usize;
        let opt_level = ["3", "2", "0", "s", "1"][batch % 5];
        let cpus = match triple {
            NVPTX => ["sm_70", "sm_90", "sm_61"],
            // Unoptimised code calls `core`, which is built for this one.
            _ if opt_level == "0" => ["gfx90a"; 3],
            _ => ["gfx90a", "gfx1100", "gfx942"],
        };
        let cpu = cpus[batch % 3];
        Self {
            rust: if batch % 13 % 2 == 1 { Rust::newest_for(cpu) } else { DOUBLING_RUST },
            triple,
            cpu,
            opt_level,
            codegen_units: [16, 1][batch % 2],
            link_level: [None, None, None, Some("-O0"), None, Some("-O3"), Some("-O1")][batch % 7],
            has_line_tables: batch % 11 == 4,
        }
    }

    fn features(self) -> Features {
        // For AMDGPU at `opt-level = 0`, rustc 1.95 cannot link its own modules if they have `#[used]`.
        let is_nvptx = self.triple == NVPTX;
        Features { has_assembly: is_nvptx, has_constructors: is_nvptx || self.opt_level != "0" }
    }
}

pub struct Batch {
    pub programs: Vec<Program>,
    settings: Settings,
    directory: TempDir,
}

impl Batch {
    /// Cuts a range of seeds where the settings change.
    pub fn ranges(seeds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let batches = seeds.start / BATCH_SIZE..seeds.end.div_ceil(BATCH_SIZE);
        batches.map(move |batch| seeds.start.max(batch * BATCH_SIZE)..seeds.end.min((batch + 1) * BATCH_SIZE))
    }

    /// Writes the crates, and compiles all but the last.
    pub fn new(seeds: Range<u64>, settings: Settings) -> Self {
        let programs = seeds.map(Program::generate).collect();
        let directory = tempfile::tempdir_in(build_directory("threads")).unwrap();
        let batch = Self { programs, settings, directory };
        let rust = settings.rust;
        let gpu = std::fs::read_to_string(repository("fixtures/threads/gpu.rs")).unwrap();
        std::fs::write(batch.source("gpu"), rust.in_its_words(&gpu)).unwrap();
        for (name, text) in CRATES.iter().zip(source::crates(&batch.programs, settings.features())) {
            std::fs::write(batch.source(name), text).unwrap();
        }
        for name in ["gpu"].iter().chain(&CRATES[..KERNEL_CRATE]) {
            batch.configure(rust.rlib(&batch.source(name), settings.cpu), name).succeeds();
        }
        batch
    }

    fn source(&self, name: &str) -> PathBuf {
        self.directory.path().join(name).with_extension("rs")
    }

    /// Adds the settings, and the crates before this one.
    fn configure(&self, mut rustc: Command, name: &str) -> Command {
        let Settings { opt_level, codegen_units, .. } = self.settings;
        rustc.arg(format!("-Copt-level={opt_level}")).arg(format!("-Ccodegen-units={codegen_units}"));
        rustc.args(self.settings.has_line_tables.then_some(LINE_TABLES));
        rustc.arg("-L").arg(self.directory.path());
        for dependency in ["gpu"].iter().chain(&CRATES).take_while(|&&dependency| dependency != name) {
            rustc.args(["--extern", dependency]);
        }
        rustc
    }

    /// Compiles the last crate, and returns the path of the linker's output.
    pub fn link(&self, link_arguments: &[&str]) -> Result<PathBuf, String> {
        let (name, out) = (CRATES[KERNEL_CRATE], self.directory.path().join("out"));
        let init_kernel = format!("--init-kernel={INIT_KERNEL}");
        let arguments =
            [&[init_kernel.as_str()], self.settings.link_level.as_slice(), link_arguments].concat();
        let rustc = self.settings.rust.rustc(&self.source(name), self.settings.cpu, &out, &arguments);
        let finished = self.configure(rustc, name).finish();
        if finished.status.success() { Ok(out) } else { Err(text(&finished.stderr)) }
    }

    /// Links and runs every program. Returns a message for each that goes wrong.
    pub fn failures(&self, link_arguments: &[&str]) -> Vec<String> {
        let path = match self.link(link_arguments) {
            Ok(path) => path,
            Err(message) => return vec![message],
        };
        assert_eq!(output::check(&path).kernels.len(), self.programs.len() + 1);
        let mut device = output::emulate(&path);
        if let Err(why) = device.launch(INIT_KERNEL, &Launch::linear(1, 1), &mut []) {
            return vec![why];
        }
        self.programs.iter().filter_map(|program| run(program, &mut *device).err()).collect()
    }

    /// Leaves the crates in place, and says where they are and how they were built.
    pub fn keep(self) -> String {
        format!("{} with {:?}", self.directory.keep().display(), self.settings)
    }
}

fn run(program: &Program, device: &mut dyn Device) -> Result<(), String> {
    let (name, Expectation { input, output }) = (program.name(), expectation(program));
    for schedule in 0..SCHEDULES {
        let seed = if schedule == 0 { 0 } else { program.seed * SCHEDULES + schedule };
        let launch = Launch { block: program.block, seed, ..Launch::linear(program.blocks, 1) };
        let mut records = input.clone();
        if let Err(why) = device.launch(&name, &launch, &mut [Argument::Buffer(&mut records)]) {
            return Err(format!("{name}, schedule {seed}: {why}"));
        }
        if records != output {
            let at = records.iter().zip(&output).position(|(actual, expected)| actual != expected).unwrap();
            let (thread, word) = (at / RECORD_BYTES, at % RECORD_BYTES / 4);
            return Err(format!("{name}, schedule {seed}: word {word} of thread {thread} is wrong"));
        }
    }
    Ok(())
}
