//! Times the whole `cargo build` of `examples/`, as its user would see it. `docs/shipping.md` has the figures.
//!
//! `cargo bench --bench example -- sm_75` builds for that list of GPUs, and not for the example's own.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};
use support::rust::Rust;
use support::{LINKER, Run, Sandbox, repository};

/// Each row but the clean build is the median of this many.
const RUNS: usize = 5;

fn main() {
    let (sandbox, gpus) =
        (Sandbox::new(), std::env::args().skip(1).find(|argument| !argument.starts_with('-')));
    for file in support::isolated("git")
        .current_dir(repository(""))
        .args(["ls-files", "examples", "ptx-link-build"])
        .succeeds()
        .lines()
    {
        sandbox.write(file, std::fs::read(repository(file)).unwrap());
    }
    let time = |action: &str| {
        let mut cargo = Rust::DEFAULT.command("cargo");
        cargo.current_dir(sandbox.path("examples")).args([action, "--locked"]).env("PTX_LINK", LINKER);
        cargo.env_remove("PTX_LINK_NO_CACHE").env("PTX_LINK_CACHE_DIR", sandbox.path("cache"));
        cargo.envs(gpus.iter().map(|gpus| ("PTX_LINK_GPUS", gpus)));
        let start = Instant::now();
        cargo.succeeds();
        start.elapsed()
    };
    let show = |what: &str, time: Duration| println!("{what:<26}{:>8.2} s", time.as_secs_f64());
    time("fetch");
    show("clean", time("build"));
    // In each edit, `N` is a number that no earlier build has seen.
    for (what, edit) in [
        ("nothing changed", None),
        ("host edited", Some(("host/src/main.rs", "0..1000", "0..100N"))),
        ("kernel edited", Some(("kernels/src/lib.rs", "map_or(0.0", "map_or(0.N"))),
        ("shared crate edited", Some(("shared/src/lib.rs", "fold(0.0", "fold(0.N"))),
    ] {
        let edit = edit.map(|(file, old, new)| (format!("examples/{file}"), old, new));
        let edit = edit.map(|(file, old, new)| (sandbox.text(&file), file, old, new));
        let mut times = Vec::new();
        for run in 1..=RUNS {
            if let Some((source, file, old, new)) = &edit {
                assert!(source.contains(old), "{file} has no `{old}`");
                sandbox.write(file, source.replace(old, &new.replace('N', &run.to_string())));
            }
            times.push(time("build"));
        }
        times.sort();
        show(what, times[RUNS / 2]);
    }
    support::isolated("nproc").succeeds().lines().for_each(|cores| println!("on {cores} cores"));
}
