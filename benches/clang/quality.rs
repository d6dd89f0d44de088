//! Compares each kernel from ptx-link with the one that clang makes of the whole file by itself.

use crate::figures::{self, Figures, HEADINGS};
use crate::support::gpu::Folder;
use crate::support::{LINKER, Run, build_directory, clang, cpu, isolated, output, repository};
use std::path::{Path, PathBuf};

/// A kernel may have this many times clang's instructions before it is listed.
const TOLERANCE: f64 = 1.05;

fn sources(cpu: &str) -> [PathBuf; 4] {
    let library = if cpu.starts_with("gfx") { "rocprim" } else { "cub" };
    ["arrays", "collectives", "objects", library]
        .map(|name| repository(&format!("benches/clang/kernels/{name}.cu")))
}

/// clang's output is kept, since it takes minutes.
fn compile(source: &Path, cpu: &str, flags: &[&str]) -> PathBuf {
    let texts =
        [source, &source.with_file_name("common.h")].map(|file| std::fs::read_to_string(file).unwrap());
    let key = xxhash_rust::xxh3::xxh3_64(format!("{texts:?} {flags:?}").as_bytes()) as u32;
    let output = build_directory("clang-kernels")
        .join(format!("{}-{cpu}-{key:08x}", source.file_stem().unwrap().display()));
    if !output.exists() {
        let mut clang = clang::offloading(cpu);
        clang.args(["-O3", "-std=c++17", "--offload-device-only", "--no-gpu-bundle-output"]).args(flags);
        clang.arg(source).arg("-o").arg(&output).succeeds();
    }
    output
}

/// ptx-link's output, and clang's own.
fn both_ways(
    source: &Path,
    cpu: &str,
    flags: &[&str],
    own_flags: &[&str],
    llvm: Option<&str>,
) -> [PathBuf; 2] {
    let bitcode = compile(
        source,
        cpu,
        &[flags, own_flags, &["-fgpu-rdc", "-foffload-lto", "-emit-llvm", "-c"]].concat(),
    );
    let ours = bitcode.with_extension("linked");
    isolated(LINKER).args(llvm).arg(bitcode).args(["-O3", "-o"]).arg(&ours).succeeds();
    [ours, compile(source, cpu, &[flags, &[if cpu.starts_with("gfx") { "-c" } else { "-S" }]].concat())]
}

/// `flags` go to clang both times, and `own_flags` only when it makes ptx-link's input. `llvm` is an option for ptx-link.
pub fn compare(cpu: &str, flags: &[&str], own_flags: &[&str], llvm: Option<&str>) {
    let (mut ours, mut theirs) = (Figures::new(), Figures::new());
    for source in sources(cpu) {
        for (figures, file) in
            [&mut ours, &mut theirs].into_iter().zip(both_ways(&source, cpu, flags, own_flags, llvm))
        {
            figures.extend(if cpu.starts_with("gfx") {
                figures::of_code_object(&file)
            } else {
                figures::of_ptx(&file, cpu)
            });
        }
    }
    assert!(ours.keys().eq(theirs.keys()), "the kernels differ");
    let ratio = |name: &String| ours[name][0] as f64 / theirs[name][0] as f64;
    let is_worse = |name: &String, index: usize| {
        if index == 0 { ratio(name) > TOLERANCE } else { ours[name][index] > theirs[name][index] }
    };
    let lists_all = std::env::args().any(|argument| argument == "--all");
    println!("  {:<48}{}", "ptx-link / clang", HEADINGS.map(|heading| format!("{heading:>16}")).concat());
    for name in ours.keys().filter(|name| lists_all || (0..HEADINGS.len()).any(|index| is_worse(name, index)))
    {
        let pairs = ours[name]
            .iter()
            .zip(theirs[name])
            .map(|(ours, theirs)| format!("{:>16}", format!("{ours} / {theirs}")));
        println!(
            "  {:<48.46}{}",
            name.trim_start_matches(|c: char| !c.is_lowercase()),
            pairs.collect::<String>()
        );
    }
    let mean = (ours.keys().map(|name| ratio(name).ln()).sum::<f64>() / ours.len() as f64).exp();
    let worst = ours.keys().map(ratio).fold(0.0, f64::max);
    println!(
        "  {} kernels: {mean:.3} of clang's instructions (geometric mean), and at worst {worst:.2}",
        ours.len()
    );
    for (index, heading) in HEADINGS.iter().enumerate() {
        let total = |figures: &Figures| figures.values().map(|kernel| kernel[index]).sum::<u64>();
        let worse = ours.keys().filter(|name| is_worse(name, index)).count();
        println!("  {heading}: {} / {} in all; {worse} kernels worse", total(&ours), total(&theirs));
    }
}

/// Leaves `target/tmp/gpu-bench-clang`, and times its kernels if there is an NVIDIA GPU.
pub fn time(cpu: &str) {
    let (mut folder, records) = (Folder::new("gpu-bench-clang"), cpu::records(64));
    for source in sources(cpu) {
        for (linker, file) in
            ["ptx-link", "clang"].into_iter().zip(both_ways(&source, cpu, &["-DTIMED"], &[], None))
        {
            let name = format!("{}-{linker}.ptx", source.file_stem().unwrap().display());
            std::fs::copy(&file, folder.path.join(&name)).unwrap();
            // The others take more than the runner's one pointer.
            let is_launchable = |kernel: &&String| !kernel.starts_with("_Z") && *kernel != "by_value";
            for kernel in output::check(&file).kernels.iter().filter(is_launchable) {
                folder.add(&name, kernel, &records, &records, "time");
            }
        }
    }
    folder.finish().arg("--time").status().unwrap();
}
