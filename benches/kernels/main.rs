//! Compares the code that ptx-link writes with the stock tools'. `docs/performance.md` has the method.
//!
//! It also leaves `target/tmp/gpu-bench`, whose `run --time` times the kernels on an NVIDIA GPU.

#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../workloads/timing.rs"]
mod timing;
#[path = "../workloads/mod.rs"]
mod workloads;

use std::collections::BTreeMap;
use std::path::Path;
use support::gpu::Folder;
use support::{Run, Sandbox, cpu, isolated, output, repository, tool};
use workloads::{Build, ptx_link, with_arguments};

/// Two figures for each kernel.
type Figures = BTreeMap<String, [u64; 2]>;

fn link_both_ways(workload: &str, cpu: &'static str, outputs: &[std::path::PathBuf; 2]) {
    let build = Build { package: workloads::package(workload), cpu, profile: "release" };
    let mut arguments = build.record(Path::new("OUTPUT"));
    let at = arguments.iter().position(|argument| argument == "OUTPUT").unwrap();
    for (linker, output) in [ptx_link(), build.best_peer(false)].iter().zip(outputs) {
        arguments[at] = output.display().to_string();
        with_arguments(linker, &arguments).succeeds();
    }
}

/// Local-memory instructions in the machine code, and spilled bytes, with those of the callees.
fn nvidia_figures(ptx: &Path) -> Figures {
    let sandbox = Sandbox::new();
    let log = sandbox.command(tool("cuda/bin/ptxas"), "-v -arch sm_80 -o cubin").arg(ptx).logs();
    let code = sandbox.command(tool("cuda/bin/nvdisasm"), "-c cubin").succeeds();
    let mut figures = Figures::new();
    for (name, part) in
        log.split("Compiling entry function '").skip(1).filter_map(|part| part.split_once('\''))
    {
        let spills = part
            .match_indices(" bytes spill stores")
            .map(|(at, _)| part[..at].rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        let section = code
            .split("\t.section\t.text.")
            .find(|section| section.starts_with(&format!("{name},")))
            .unwrap();
        figures.insert(
            name.into(),
            [(section.matches(" LDL").count() + section.matches(" STL").count()) as u64, spills.sum()],
        );
    }
    figures
}

/// Bytes of scratch, and spilled registers.
fn amd_figures(object: &Path) -> Figures {
    let notes = isolated("llvm-readelf-22").arg("--notes").arg(object).succeeds();
    let kernels = notes.split("\n  - .").skip(1).map(|kernel| {
        let value = |key: &str| {
            kernel.lines().find_map(|line| line.strip_prefix("    .")?.strip_prefix(key)).unwrap().trim()
        };
        let number = |key| value(key).parse::<u64>().unwrap();
        (
            value("name:").to_owned(),
            [
                number("private_segment_fixed_size:"),
                number("vgpr_spill_count:") + number("sgpr_spill_count:"),
            ],
        )
    });
    kernels.collect()
}

fn show(headings: [&str; 2], [ours, stock]: [Figures; 2]) {
    println!("{:<20}{:>28}{:>28}", "ptx-link / stock", headings[0], headings[1]);
    let (mut logarithms, mut worse) = (Vec::new(), [0, 0]);
    for (name, ours) in &ours {
        let stock = stock[name];
        let pair = |index: usize| format!("{} / {}", ours[index], stock[index]);
        println!("{name:<20}{:>28}{:>28}", pair(0), pair(1));
        logarithms
            .extend((ours[0] + stock[0] > 0).then(|| ((ours[0] + 1) as f64 / (stock[0] + 1) as f64).ln()));
        (0..2).for_each(|index| worse[index] += usize::from(ours[index] > stock[index]));
    }
    let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
    println!(
        "{}: geometric mean {mean:.2} over the {} kernels with any; {} worse",
        headings[0],
        logarithms.len(),
        worse[0]
    );
    println!("{}: {} worse\n", headings[1], worse[1]);
}

fn main() {
    let is_chosen = |vendor: &str| {
        std::env::args().all(|argument| !["nvidia", "amd"].contains(&argument.as_str()) || argument == vendor)
    };
    if is_chosen("nvidia") {
        let (mut folder, records) = (Folder::new("gpu-bench"), cpu::records(64));
        let mut nvcc = isolated(tool("cuda/bin/nvcc"));
        nvcc.args(["-ptx", "-arch=sm_80", "--fmad=false", "-ccbin=g++", "-I"])
            .arg(tool("cuda/targets/x86_64-linux/include"));
        nvcc.arg(repository("benches/workloads/twins.cu"))
            .arg("-o")
            .arg(folder.path.join("twins-nvcc.ptx"))
            .succeeds();
        for workload in ["heavy", "copies", "twins"] {
            let names = ["ptx-link", "stock"].map(|linker| format!("{workload}-{linker}.ptx"));
            let outputs = names.each_ref().map(|name| folder.path.join(name));
            link_both_ways(workload, "sm_80", &outputs);
            // The heap of the kernels that allocate is too small for a timed launch.
            let allocating = ["big_remainder", "ordered_map", "distinct_bytes", "trait_objects"];
            for kernel in output::check(&outputs[0])
                .kernels
                .iter()
                .filter(|kernel| !allocating.contains(&kernel.as_str()))
            {
                for ptx in
                    names.iter().map(String::as_str).chain((workload == "twins").then_some("twins-nvcc.ptx"))
                {
                    folder.add(ptx, kernel, &records, &records, "none");
                }
            }
            if workload == "heavy" {
                show(["local-memory instructions", "spilled bytes"], outputs.map(|ptx| nvidia_figures(&ptx)));
            }
        }
        folder.finish().arg("--time").status().unwrap();
    }
    if is_chosen("amd") {
        let sandbox = Sandbox::new();
        let outputs = ["ours", "stock"].map(|name| sandbox.path(name));
        link_both_ways("heavy", "gfx90a", &outputs);
        show(["scratch bytes", "spilled registers"], outputs.map(|object| amd_figures(&object)));
    }
}
