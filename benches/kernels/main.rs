//! Compares the code that ptx-link writes with the stock tools'. `docs/performance.md` has the method.
//!
//! It also leaves `target/tmp/gpu-bench`, whose `run --time` times the kernels on an NVIDIA GPU.

mod figures;
#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../workloads/timing.rs"]
mod timing;
#[path = "../workloads/mod.rs"]
mod workloads;

use figures::Figures;
use std::path::{Path, PathBuf};
use support::gpu::Folder;
use support::{Run, Sandbox, cpu, isolated, output, repository, tool};
use workloads::{Build, ptx_link, with_arguments};

const COMPARED: [&str; 2] = ["heavy", "everyday"];
const EXECUTED: [&str; 3] = ["instructions run", "accesses run", "stack accesses run"];

/// Links with ptx-link and each of `options`, which may be empty, and last with the peer.
fn link(workload: &str, cpu: &'static str, outputs: &[PathBuf], options: &[&str]) {
    let build = Build { package: workloads::package(workload), cpu, profile: "release" };
    let mut arguments = build.record(Path::new("OUTPUT"));
    let at = arguments.iter().position(|argument| argument == "OUTPUT").unwrap();
    let ours = options.iter().map(|option| {
        let mut linker = ptx_link();
        linker.args(option.split_whitespace());
        linker
    });
    for (linker, output) in ours.chain([build.best_peer(false)]).zip(outputs) {
        arguments[at] = output.display().to_string();
        with_arguments(&linker, &arguments).succeeds();
    }
}

fn measure(linked: &Path, in_code: fn(&Path) -> Figures) -> Figures {
    let mut figures = in_code(linked);
    figures::add_executed(&mut figures, linked);
    figures
}

fn show(title: &str, in_code: &[&str], ours: &Figures, peers: &Figures) {
    let headings = [in_code, &EXECUTED].concat();
    let row = |name: &str, cells: Vec<String>| {
        println!("{name:<20}{}", cells.iter().map(|cell| format!("{cell:>22}")).collect::<String>())
    };
    println!("\n{title}");
    row("ptx-link / peer", headings.iter().map(|&heading| heading.into()).collect());
    for (name, ours) in ours {
        row(name, ours.iter().zip(&peers[name]).map(|(ours, peer)| format!("{ours} / {peer}")).collect());
    }
    for (column, heading) in headings.iter().enumerate() {
        let all = ours
            .iter()
            .filter_map(|(name, ours)| Some((name, *ours.get(column)?, *peers[name].get(column)?)));
        let pairs: Vec<_> = all.filter(|(_, ours, peer)| ours + peer > 0).collect();
        if pairs.is_empty() {
            continue;
        }
        // One is added, so that a figure of zero has a ratio.
        let mut ratios: Vec<_> =
            pairs.iter().map(|(_, ours, peer)| (ours + 1) as f64 / (peer + 1) as f64).collect();
        ratios.sort_by(f64::total_cmp);
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let worse: Vec<_> =
            pairs.iter().filter(|(_, ours, peer)| ours > peer).map(|(name, ..)| name).collect();
        println!(
            "{heading}: geometric mean {mean:.2}, median {:.2}, over the {} kernels with any; worse: {worse:?}",
            ratios[ratios.len() / 2],
            ratios.len()
        );
    }
}

fn nvidia() {
    let (mut folder, records) = (Folder::new("gpu-bench"), cpu::records(64));
    let mut nvcc = isolated(tool("cuda/bin/nvcc"));
    nvcc.args(["-ptx", "-arch=sm_80", "--fmad=false", "-ccbin=g++", "-I"])
        .arg(tool("cuda/targets/x86_64-linux/include"));
    nvcc.arg(repository("benches/workloads/twins.cu"))
        .arg("-o")
        .arg(folder.path.join("twins-nvcc.ptx"))
        .succeeds();
    for workload in ["heavy", "everyday", "copies", "twins"] {
        let names = ["ptx-link", "stock"].map(|linker| format!("{workload}-{linker}.ptx"));
        let outputs = names.each_ref().map(|name| folder.path.join(name));
        link(workload, "sm_80", &outputs, &[""]);
        // The heap of the kernels that allocate is too small for a timed launch.
        let allocating = ["big_remainder", "ordered_map", "distinct_bytes", "trait_objects"];
        for kernel in
            output::check(&outputs[0]).kernels.iter().filter(|kernel| !allocating.contains(&kernel.as_str()))
        {
            for ptx in
                names.iter().map(String::as_str).chain((workload == "twins").then_some("twins-nvcc.ptx"))
            {
                folder.add(ptx, kernel, &records, &records, "time");
            }
        }
        if COMPARED.contains(&workload) {
            let [ours, stock] = outputs.map(|ptx| measure(&ptx, figures::nvidia));
            show(&format!("sm_80, {workload}"), &["LDL and STL", "spilled bytes"], &ours, &stock);
        }
    }
    folder.finish().arg("--time").status().unwrap();
}

fn amd() {
    const OPTIONS: [&str; 2] = ["", "--launch-bounds=256"];
    let sandbox = Sandbox::new();
    for workload in COMPARED {
        let outputs = ["ptx-link", "bounded", "lld"].map(|name| sandbox.path(name));
        link(workload, "gfx90a", &outputs, &OPTIONS);
        let [ours @ .., lld] = outputs.map(|object| measure(&object, figures::amd));
        for (ours, option) in ours.iter().zip(OPTIONS) {
            show(
                &format!("gfx90a, {workload} {option}"),
                &["scratch instructions", "scalar spills", "vector spills"],
                ours,
                &lld,
            );
        }
    }
}

fn main() {
    let is_chosen = |vendor: &str| {
        std::env::args().all(|argument| !["nvidia", "amd"].contains(&argument.as_str()) || argument == vendor)
    };
    if is_chosen("nvidia") {
        nvidia();
    }
    if is_chosen("amd") {
        amd();
    }
}
