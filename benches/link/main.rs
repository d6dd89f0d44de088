//! Times ptx-link beside LLVM's own tools. `docs/performance.md` has the method.
//!
//! `cargo bench --bench link -- heavy-sm_70-release` runs the rows whose names start so.

mod cubin;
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
use timing::{Figures, measure, measure_in_turn, show};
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
    let mut cold = || with_arguments(&cached(&caches.next().unwrap()), &arguments);
    let [ours, theirs] = measure_in_turn(&output, [&mut cold, &mut || with_arguments(&peer, &arguments)]);
    show("ptx-link, cold", ours, None);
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
    if workload == "heavy" {
        let edited = measure_edit(build, &warm, &output);
        show("ptx-link, `chacha` edited", edited, None);
        show(peer_name, theirs, edited);
    }
    if workload == "heavy" && build.profile == "release" {
        show_serial_share(&sandbox, &build.record(&output));
    }
}

fn cached(directory: &Path) -> Command {
    let mut linker = ptx_link();
    linker.env_remove("PTX_LINK_NO_CACHE").env("PTX_LINK_CACHE_DIR", directory);
    linker
}

/// Each run has a new edit to one kernel of the heavy workload, which also moves the lines after it.
fn measure_edit(build: &Build, linker: &Command, output: &Path) -> Option<Figures> {
    let file = build.package.join("src/hashes.rs");
    let source = std::fs::read_to_string(&file).unwrap();
    let mut edits = (8..).map(|nonce| source.replace("&[7; 12]", &format!("\n&[{nonce}; 12]")));
    measure(output, || {
        std::fs::write(&file, edits.next().unwrap()).unwrap();
        with_arguments(linker, &build.record(output))
    })
}

/// From a link on one thread: the part that is not in units, and the time that is left with a thread for each of 16 cores.
fn show_serial_share(sandbox: &Sandbox, arguments: &[String]) {
    with_arguments(&ptx_link(), arguments)
        .args(["-j1", "--time-trace"])
        .arg(sandbox.path("trace"))
        .succeeds();
    let trace: serde_json::Value = serde_json::from_slice(&sandbox.read("trace")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let seconds = |event: &serde_json::Value, field: &str| event[field].as_f64().unwrap() / 1e6;
    let total = events.iter().map(|event| seconds(event, "ts") + seconds(event, "dur")).fold(0.0, f64::max);
    let is_unit = |name: &str| name.starts_with('`') || name == "what the kernels share";
    let units = events
        .iter()
        .filter(|event| is_unit(event["name"].as_str().unwrap()))
        .map(|event| seconds(event, "dur"));
    let (sum, longest) = (units.clone().sum::<f64>(), units.fold(0.0, f64::max));
    let (serial, best) = (total - sum, total - sum + longest.max(sum / 16.0));
    println!(
        "  one thread: {total:.2} s, of which {serial:.2} s is serial and {longest:.2} s the longest unit; {best:.2} s on 16"
    );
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
    for profile in ["release", "dev"].into_iter().filter(|profile| is_chosen(&format!("cubin-{profile}"))) {
        cubin::compare(&Build { package: workloads::package("heavy"), cpu: "sm_70", profile });
    }
    ["sm_70", "gfx90a"].into_iter().filter(|cpu| is_chosen(&format!("math-{cpu}"))).for_each(compare_math);
    for (name, shape) in shapes::SHAPES {
        for cpu in shape.cpus.iter().filter(|cpu| is_chosen(&format!("shape-{name}-{cpu}"))) {
            shapes::compare(shape, cpu);
        }
    }
    support::isolated("nproc").succeeds().lines().for_each(|cores| println!("on {cores} cores"));
}
