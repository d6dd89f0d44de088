//! Times ptx-link beside LLVM's own tools. `docs/performance.md` has the method.
//!
//! `cargo bench --bench link -- heavy-sm_70-release` runs the rows whose names start so.

mod shapes;
#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../workloads/timing.rs"]
mod timing;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::path::Path;
use std::process::Command;
use support::{Run, Sandbox};
use timing::{measure, show};
use workloads::{Build, ptx_link, stock_tools, with_arguments};

fn compare(workload: &str, build: &Build, with_slow_rows: bool) {
    let sandbox = Sandbox::new();
    let output = sandbox.path("out");
    let arguments = build.record(&output);
    let is_one_object =
        workload != "heavy" && arguments.iter().filter(|argument| argument.ends_with(".o")).count() == 1;
    let standalone = |linker: &Command| measure(&output, || with_arguments(linker, &arguments));
    let peer = build.best_peer(is_one_object);
    let peer_name = if build.is_amdgpu() { "lld's LTO" } else { "tuned tools" };
    // Each run gets an empty cache, and pays for filling it.
    let mut caches = (0..).map(|number| sandbox.path(format!("cache{number}")));
    let cached = |directory: &Path| {
        let mut linker = ptx_link();
        linker.env_remove("PTX_LINK_NO_CACHE").env("PTX_LINK_CACHE_DIR", directory);
        linker
    };
    let ours = measure(&output, || with_arguments(&cached(&caches.next().unwrap()), &arguments));
    show("ptx-link, cold", ours, None);
    let theirs = standalone(&peer);
    show(peer_name, theirs, ours);
    let warm = cached(&sandbox.path("cache0"));
    show("ptx-link, nothing changed", standalone(&warm), None);
    if with_slow_rows {
        if build.is_amdgpu() {
            show("tuned tools", standalone(&stock_tools("tuned")), ours);
        } else {
            show("llvm-bitcode-linker's steps", standalone(&stock_tools("llbc")), ours);
        }
        let nowhere = sandbox.path("cargo");
        let ours = measure(&nowhere, || build.cargo(&ptx_link()));
        show("cargo build, ptx-link, cold", ours, None);
        show(&format!("cargo build, {peer_name}"), measure(&nowhere, || build.cargo(&peer)), ours);
    }
    if workload == "heavy" && build.profile == "release" {
        let file = build.package.join("src/hashes.rs");
        let source = std::fs::read_to_string(&file).unwrap();
        let mut edits = (8..).map(|nonce| source.replace("&[7; 12]", &format!("\n&[{nonce}; 12]")));
        let edited = measure(&output, || {
            std::fs::write(&file, edits.next().unwrap()).unwrap();
            with_arguments(&warm, &build.record(&output))
        });
        show("ptx-link, `chacha` edited", edited, None);
        show(peer_name, theirs, edited);
    }
}

/// The stock tools must be given the library, which ptx-link finds by itself.
fn compare_math(cpu: &'static str) {
    let sandbox = Sandbox::new();
    let (build, output) =
        (Build { package: workloads::package("math"), cpu, profile: "release" }, sandbox.path("out"));
    let arguments = build.record(&output);
    let standalone = |linker: &Command, arguments| measure(&output, || with_arguments(linker, arguments));
    let ours = standalone(&ptx_link(), &arguments);
    show("ptx-link, no cache", ours, None);
    let with_library = [&arguments[..], &workloads::vendor_libraries(cpu)].concat();
    show("tuned tools", standalone(&stock_tools("only-needed"), &with_library), ours);
    if build.is_amdgpu() {
        show("lld's LTO", standalone(&build.best_peer(true), &with_library), ours);
    }
}

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let with_slow_rows = std::env::args().all(|argument| argument != "--quick");
    let is_chosen = |name: &str| {
        let is_chosen = filters.is_empty() || filters.iter().any(|filter| name.starts_with(filter));
        is_chosen.then(|| println!("{name}")).is_some()
    };
    for workload in ["tiny", "many", "many-x10", "huge", "heavy"] {
        for (cpu, profile) in
            [("sm_70", "release"), ("gfx90a", "release"), ("sm_70", "dev"), ("gfx90a", "dev")]
        {
            if (workload != "many-x10" || profile == "release")
                && is_chosen(&format!("{workload}-{cpu}-{profile}"))
            {
                compare(
                    workload,
                    &Build { package: workloads::package(workload), cpu, profile },
                    with_slow_rows && workload != "many-x10",
                );
            }
        }
    }
    ["sm_70", "gfx90a"].into_iter().filter(|cpu| is_chosen(&format!("math-{cpu}"))).for_each(compare_math);
    for (name, shape) in shapes::SHAPES {
        for cpu in shape.cpus.iter().filter(|cpu| is_chosen(&format!("shape-{name}-{cpu}"))) {
            shapes::compare(shape, cpu);
        }
    }
    support::isolated("nproc").succeeds().lines().for_each(|cores| println!("on {cores} cores"));
}
