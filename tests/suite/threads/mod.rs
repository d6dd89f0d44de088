//! Random Rust programs of many threads and crates, run in the emulators against a model.

mod batch;
mod model;
mod program;
mod ptx_emulator;
mod source;

use crate::support::{AMDGPU, NVPTX};
use batch::{Batch, Settings};
use program::Program;

/// `PTX_LINK_THREAD_PROGRAMS=FIRST..END` chooses the seeds.
fn programs_match_the_model(triple: &'static str) {
    let seeds = std::env::var("PTX_LINK_THREAD_PROGRAMS").unwrap_or("0..120".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut report = String::new();
    for seeds in Batch::ranges(first.parse().unwrap()..end.parse().unwrap()) {
        let settings = Settings::of_seed(seeds.start, triple);
        let batch = Batch::new(seeds.map(Program::generate).collect(), settings);
        let failures = batch.failures(&[]);
        if !failures.is_empty() {
            report += &format!("In {}:\n{}\n", batch.keep(), failures.join("\n"));
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn programs_match_the_model_on_nvptx() {
    programs_match_the_model(NVPTX);
}

#[test]
fn programs_match_the_model_on_amdgpu() {
    programs_match_the_model(AMDGPU);
}
