//! The heavy workload, all the way to machine code for NVIDIA.

use crate::support::cubin::{Cubin, Kernel};
use crate::support::{Run, Sandbox, isolated, tool};
use crate::timing::{measure, show};
use crate::workloads::{Build, with_arguments};
use crate::{cached, measure_edit};
use std::collections::BTreeMap;
use std::path::Path;

pub fn compare(build: &Build) {
    let sandbox = Sandbox::new();
    let (output, ptxas) = (sandbox.path("out.ptx"), tool("cuda/bin/ptxas"));
    let (arguments, cubin) = (build.record(&output), output.with_extension("cubin"));
    let with_cache = |number: usize| {
        let mut linker = cached(&sandbox.path(format!("cache{number}")));
        linker.args(["--emit", "ptx,cubin", "--ptxas"]).arg(&ptxas);
        linker
    };
    let mut caches = 0..;
    let cold = measure(&cubin, || with_arguments(&with_cache(caches.next().unwrap()), &arguments));
    show("ptx-link, cold", cold, None);
    let assemble = || {
        let mut command = isolated(&ptxas);
        command.args(["-arch", build.cpu]).arg(&output).arg("-o").arg(sandbox.path("whole"));
        command
    };
    // As a whole, the unoptimised build takes ptxas more memory than a machine may have.
    let theirs = (build.profile == "release").then(|| {
        assemble().succeeds();
        compare_code(&cubin, &sandbox.path("whole"));
        let link = measure(&output, || with_arguments(&build.best_peer(false), &arguments));
        link.zip(measure(&sandbox.path("whole"), assemble)).map(|(link, ptxas)| link.then(ptxas))
    });
    let edited = measure_edit(build, &with_cache(0), &output);
    theirs.into_iter().for_each(|theirs| show("tuned tools and ptxas", theirs, cold));
    show("ptx-link, `chacha` edited", edited, None);
    theirs.into_iter().for_each(|theirs| show("tuned tools and ptxas", theirs, edited));
}

fn compare_code(joined: &Path, whole: &Path) {
    let [joined, whole] = [joined, whole].map(|path| Cubin::read(path).kernels);
    let total = |kernels: &BTreeMap<_, Kernel>| {
        kernels.values().map(|kernel| kernel.instructions.len()).sum::<usize>()
    };
    println!("  {} instructions, and {} from the whole file", total(&joined), total(&whole));
    for ((name, ours), theirs) in joined.iter().zip(whole.values()) {
        let [ours, theirs] = [ours, theirs].map(|kernel| {
            let figures =
                kernel.attributes.iter().filter(|one| one.starts_with("REG:") || one.starts_with("STACK:"));
            let local = kernel.instructions.iter().filter(|one| one.contains("STL") || one.contains("LDL"));
            (kernel.instructions.len(), local.count(), figures.collect::<Vec<_>>())
        });
        if ours != theirs {
            println!("    {name}: instructions and local accesses are {ours:?}, and were {theirs:?}");
        }
    }
}
