//! Random Rust programs of many threads and crates, run in the emulators against a model.

mod batch;
mod model;
mod program;
mod ptx_emulator;
mod source;

use crate::support::gpu::Folder;
use crate::support::{AMDGPU, NVPTX, assert_has, output};
use batch::{BATCH_SIZE, Batch, DOUBLING_RUST, LINE_TABLES, Settings};
use model::{Expectation, expectation};

/// `PTX_LINK_THREAD_PROGRAMS=FIRST..END` chooses the seeds.
fn programs_match_the_model(triple: &'static str) {
    let seeds = std::env::var("PTX_LINK_THREAD_PROGRAMS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut report, mut batches, mut rebuilt) = (String::new(), 0, 0);
    for seeds in Batch::ranges(first.parse().unwrap()..end.parse().unwrap()) {
        let settings = Settings::of_seed(seeds.start, triple);
        let mut batch = Batch::new(seeds.clone(), settings);
        let mut failures = batch.failures(&[]);
        if triple == AMDGPU && failures.iter().any(|message| message.contains(LINE_TABLES)) {
            batch = Batch::new(seeds, Settings { has_line_tables: true, ..settings });
            failures = batch.failures(&[]);
            rebuilt += 1;
        }
        batches += 1;
        if !failures.is_empty() {
            report += &format!("In {}:\n{}\n", batch.keep(), failures.join("\n"));
        }
    }
    println!("{triple}: {rebuilt} of {batches} batches were refused until they had line tables");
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

fn optimized_batch(triple: &'static str, cpu: &'static str, number: u64) -> Batch {
    let settings = Settings {
        rust: DOUBLING_RUST,
        triple,
        cpu,
        opt_level: "3",
        codegen_units: 16,
        link_level: None,
        has_line_tables: false,
    };
    Batch::new(number * BATCH_SIZE..(number + 1) * BATCH_SIZE, settings)
}

/// Runs the first programs without a pass, until each symptom has been seen.
fn assert_found(triple: &'static str, cpu: &'static str, pass: &str, symptoms: &[&str]) {
    let mut failures = String::new();
    for number in 0..6 {
        failures += &optimized_batch(triple, cpu, number).failures(&["--skip-pass", pass]).join("\n");
        if symptoms.iter().all(|symptom| failures.contains(symptom)) {
            break;
        }
    }
    assert_has(&failures, symptoms);
}

#[test]
fn the_programs_find_known_faults() {
    let divergence = ["diverge at an aligned barrier", "diverge at a warp operation"];
    assert_found(NVPTX, "sm_61", "join-doubled-calls", &divergence);
    assert_found(NVPTX, "sm_70", "move-statics-to-global", &["is wrong"]);
    assert_found(AMDGPU, "gfx90a", "join-doubled-calls", &["different barriers", "is wrong"]);
}

/// Adds a batch for a GPU on which warps run in lockstep, and one for a GPU on which they need not.
pub fn add_programs(folder: &mut Folder) {
    for (number, cpu) in [(0, "sm_61"), (1, "sm_75")] {
        let (batch, ptx) = (optimized_batch(NVPTX, cpu, number), format!("threads-{cpu}.ptx"));
        let linked = batch.link(&[]).unwrap();
        std::fs::write(folder.path.join(&ptx), output::check(&linked).text).unwrap();
        for program in &batch.programs {
            let Expectation { input, output } = expectation(program);
            folder.add_with_block(&ptx, &program.name(), [&input, &output], program.block);
        }
    }
}
