//! Random chains of operations, run from the final output and compared with an evaluator of the IR.
//!
//! A seed stands for one link: its chains, their inputs, and the LLVM, GPU and level.

mod builder;
mod chain;
mod evaluate;
mod floats;
mod print;
mod run;
mod samples;
mod shapes;
mod shrink;

use crate::support::build_directory;
use fastrand::Rng;
use run::{Failure, Setup};
use samples::Case;
use std::ops::Range;

const CHAINS_PER_LINK: usize = 200;
/// The back end spends as long on an empty kernel as on a few chains.
const CHAINS_PER_KERNEL: usize = 5;
/// Of the failures in one link.
const MOST_SHRUNK: usize = 4;
/// With the attributes that a compiler would give the kernels. The back end gets the IR as it was
/// written at `-O0`, and skips its own IR passes too for `optnone`.
const LEVELS: [(&str, &str); 9] = [
    ("-O0", ""),
    ("-O2", ""),
    ("-O0", "noinline optnone"),
    ("-O3", ""),
    ("-O1", ""),
    ("-O0", ""),
    ("-O2", ""),
    ("-Os", "optsize"),
    ("-Oz", "minsize optsize"),
];
const AMD_GPUS: [&str; 7] = [
    "gfx90a",
    "gfx1100",
    "gfx942",
    "gfx90a",
    "gfx1100 --target-feature +wavefrontsize64",
    "gfx950",
    "gfx1100",
];
const NVIDIA_GPUS: [&str; 4] = ["sm_70", "sm_90", "sm_50", "sm_80"];
/// The passes that repair them, each with a GPU that has the fault.
const KNOWN_FAULTS: [(&str, &str); 11] = [
    ("form-dot4", "gfx90a"),
    ("select-mul24-late", "gfx90a"),
    ("hide-dividend-width", "gfx90a"),
    ("hide-ashr-i16", "gfx90a"),
    ("hide-sum-before-carry", "gfx90a"),
    ("repeat-branch-compares", "gfx90a"),
    ("hide-shifts-from-perm", "gfx1100"),
    ("hide-fcmp-one-constant", "gfx1100"),
    ("hide-zero-addend", "gfx1100"),
    ("hide-ones-from-or", "gfx1100"),
    ("copy-wide-addends", "gfx1100"),
];
const MOST_LINKS_TO_FIND: usize = 40;

fn cases(seed: usize, llvm: u32) -> Vec<Case> {
    let (mut random, mut cases) = (Rng::with_seed(seed as u64), Vec::new());
    while cases.len() < CHAINS_PER_LINK {
        let chain = builder::generate(&mut random, llvm, shapes::SHAPES);
        cases.extend(samples::with_inputs(chain, &mut random));
    }
    cases
}

/// The kernels that fail.
fn failures<'c>(setup: &Setup, cases: &'c [Case]) -> Vec<(&'c [Case], (usize, Failure))> {
    let kernels: Vec<_> = cases.chunks(CHAINS_PER_KERNEL).collect();
    let results = run::run(setup, &kernels);
    kernels.into_iter().zip(results).filter_map(|(kernel, result)| Some((kernel, result?))).collect()
}

/// The lengths of the three lists share no factor, so that successive seeds go through every mixture.
fn check(llvms: &[u32], gpus: &[&'static str], usual_seeds: Range<usize>) {
    let seeds = std::env::var("PTX_LINK_CHAINS").map_or(usual_seeds, |range| {
        let (first, end) = range.split_once("..").expect("PTX_LINK_CHAINS is a range, such as 0..100");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut reproducers = Vec::new();
    for seed in seeds {
        let (llvm, gpu) = (llvms[seed % llvms.len()], gpus[seed % gpus.len()]);
        let (level, attributes) = LEVELS[seed % LEVELS.len()];
        let setup = Setup { llvm, gpu, level, attributes, skipped_pass: None };
        let cases = cases(seed, llvm);
        let failures = failures(&setup, &cases);
        println!("seed {seed}, {setup}: {} kernels fail", failures.len());
        for (number, (kernel, failure)) in failures.into_iter().take(MOST_SHRUNK).enumerate() {
            let path = build_directory("chains").join(format!("{}-{seed}-{number}.ll", setup.triple()));
            let reproducer = shrink::reproducer(&setup, kernel, failure);
            std::fs::write(&path, &reproducer).unwrap();
            println!("{}:\n{reproducer}", path.display());
            reproducers.push(path);
        }
    }
    assert!(reproducers.is_empty(), "wrong results: {reproducers:#?}");
}

#[test]
fn amdgpu_computes_what_the_ir_says() {
    check(&[20, 21, 22, 23], &AMD_GPUS, 0..28);
}

/// With a repair skipped, chains must go wrong that are right with it.
#[test]
fn chains_find_the_known_faults() {
    for (pass, gpu) in KNOWN_FAULTS {
        let repaired = Setup { llvm: 22, gpu, level: "-O0", attributes: "", skipped_pass: None };
        let faulty = Setup { skipped_pass: Some(pass), ..repaired.clone() };
        let finds_it = |&seed: &usize| {
            failures(&faulty, &cases(seed, faulty.llvm)).into_iter().any(|(kernel, (_, failure))| {
                matches!(failure, Failure::Wrong { .. }) && failures(&repaired, kernel).is_empty()
            })
        };
        let seed = (0..MOST_LINKS_TO_FIND).find(finds_it).unwrap_or_else(|| panic!("no chain needs {pass}"));
        println!("{pass}: found within {} chains", (seed + 1) * CHAINS_PER_LINK);
    }
}

#[test]
fn nvptx_computes_what_the_ir_says() {
    check(&[19, 20, 21, 22, 23], &NVIDIA_GPUS, 0..10);
}
