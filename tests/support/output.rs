//! Checks an output with tools other than the linker: ptxas 12.9 and 13 for PTX, LLVM's for a code object.

use super::gpu_script::{RECORDING_VARIABLE, Recorder};
use super::{Run, amdgpu, is_quick, isolated, text, tool};
use emulator::{Device, ptx};
use std::path::Path;

pub struct Checked {
    /// The PTX, or a code object's symbols, metadata and disassembly.
    pub text: String,
    /// Sorted.
    pub kernels: Vec<String>,
}

#[track_caller]
pub fn check(path: &Path) -> Checked {
    let bytes = std::fs::read(path).unwrap();
    let mut checked = if bytes.starts_with(b"\x7fELF") {
        code_object(path)
    } else {
        ptx(path, String::from_utf8(bytes).unwrap())
    };
    checked.kernels.sort();
    checked
}

/// Loads an output into its vendor's emulator.
pub fn emulate(path: &Path) -> Box<dyn Device> {
    let bytes = std::fs::read(path).unwrap();
    if bytes.starts_with(b"\x7fELF") { Box::new(amdgpu::load(path)) } else { emulate_ptx(&text(&bytes)) }
}

pub fn emulate_ptx(ptx: &str) -> Box<dyn Device> {
    let emulator = Box::new(ptx::Module::load(ptx));
    match std::env::var_os(RECORDING_VARIABLE) {
        Some(folder) => Box::new(Recorder::new(emulator, ptx, folder.as_ref())),
        None => emulator,
    }
}

/// The GPU that ptxas 12.9 should assemble this PTX for.
pub fn assembler_cpu(ptx: &str) -> &str {
    let cpu = ptx.lines().find_map(|line| line.strip_prefix(".target ")).unwrap().split(',').next().unwrap();
    if cpu.len() == "sm_50".len() && cpu < "sm_50" { "sm_50" } else { cpu }
}

#[track_caller]
fn ptx(path: &Path, text: String) -> Checked {
    assert!(text.is_ascii());
    // ptxas has dropped 32-bit PTX. It takes minutes to optimise a big file, or to assemble a huge one,
    // which is therefore only checked.
    if !text.contains(".address_size 32") && !is_quick() {
        let own = assembler_cpu(&text);
        // CUDA 13 makes no code for older GPUs, but takes their PTX. It has another name for sm_101.
        let newer = if own.len() == "sm_75".len() && own < "sm_75" { "sm_75" } else { own };
        for (release, cpu, is_optimized) in [("cuda", own, text.len() <= 1 << 20), ("cuda-13", newer, false)]
        {
            if cpu.starts_with(if release == "cuda" { "sm_110" } else { "sm_101" }) {
                continue;
            }
            let cpu = cpu.replace("sm_", if text.len() > 16 << 20 { "compute_" } else { "sm_" });
            let mut ptxas = isolated(tool(&format!("{release}/bin/ptxas")));
            ptxas.args(["-arch", &cpu, "-o", "/dev/null"]).arg(path);
            ptxas.args(text.contains("later_link").then_some("-c")).args((!is_optimized).then_some("-O0"));
            ptxas.succeeds();
        }
    }
    let supplied = ["vprintf", "malloc", "free", "__assertfail", "later_link"];
    for declaration in text.lines().filter(|line| line.starts_with(".extern .func")) {
        assert!(supplied.iter().any(|name| declaration.contains(name)), "{declaration}");
    }
    let entries = text.lines().filter_map(|line| {
        line.strip_prefix(".visible .entry ").or(line.strip_prefix(".weak .entry "))?.split('(').next()
    });
    let mut kernels: Vec<_> = entries.map(str::to_owned).collect();
    kernels.sort();
    kernels.dedup();
    Checked { kernels, text }
}

#[track_caller]
fn code_object(path: &Path) -> Checked {
    let symbols = isolated("llvm-nm-22").args(["--dynamic", "--no-sort"]).arg(path).succeeds();
    let notes = isolated("llvm-readelf-22").args(["--file-header", "--notes"]).arg(path).succeeds();
    assert!(notes.contains("DYN (Shared object file)"), "{notes}");
    assert!(symbols.lines().all(|line| !line.contains(" U ") || line.contains("later_link")), "{symbols}");
    let descriptors = notes.lines().filter_map(|line| line.trim().strip_prefix(".symbol:"));
    let kernels: Vec<_> = descriptors
        .map(|name| name.trim().trim_matches(['\'', '"']).strip_suffix(".kd").unwrap().to_owned())
        .collect();
    let exported: std::collections::HashSet<_> =
        symbols.lines().filter_map(|line| line.split(' ').next_back()).collect();
    for kernel in &kernels {
        assert!(
            exported.contains(kernel.as_str()) && exported.contains(format!("{kernel}.kd").as_str()),
            "{kernel}: {symbols}"
        );
    }
    assert_eq!(exported.iter().filter(|name| name.ends_with(".kd")).count(), kernels.len(), "{symbols}");
    let is_small = path.metadata().unwrap().len() < 1 << 20;
    let code = if is_small {
        isolated("llvm-objdump-22").args(["-d", "--no-leading-addr"]).arg(path).succeeds()
    } else {
        String::new()
    };
    let code = code.lines().skip(2).map(|line| line.split("//").next().unwrap().trim_end().to_owned() + "\n");
    Checked { text: symbols + &notes + &code.collect::<String>(), kernels }
}
