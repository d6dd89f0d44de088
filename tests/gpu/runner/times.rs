//! Sets each timed kernel beside its peers.

use std::collections::BTreeMap;

const OURS: &str = "ptx-link";

/// `lines` are `timed KERNEL in WORKLOAD-LINKER.EXTENSION MICROSECONDS`.
pub fn show(lines: &[&str]) {
    let mut workloads: BTreeMap<_, BTreeMap<_, BTreeMap<_, f64>>> = BTreeMap::new();
    for line in lines {
        let [_, kernel, _, module, time] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (workload, linker) = module.split('.').next().unwrap().split_once('-').unwrap();
        workloads.entry(workload).or_default().entry(linker).or_default().insert(kernel, time.parse().unwrap());
    }
    for (workload, linkers) in &workloads {
        let Some(ours) = linkers.get(OURS) else { continue };
        for (peer, theirs) in linkers.iter().filter(|(linker, _)| **linker != OURS) {
            println!("\n{workload}, in microseconds: {OURS}, {peer}, and their ratio");
            let mut logarithms = Vec::new();
            for (kernel, ours, theirs) in theirs.iter().filter_map(|(name, time)| Some((name, ours.get(name)?, time))) {
                println!("  {kernel:<28}{ours:>10.1}{theirs:>10.1}{:>7.2}", ours / theirs);
                logarithms.push((ours / theirs).ln());
            }
            let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
            println!("  geometric mean of {}: {mean:.3}", logarithms.len());
        }
    }
}
