//! Compares ptx-link with clang's own tools, on CUDA and HIP. `docs/performance.md` has the method.
//!
//! `cargo bench --bench clang -- code-sm_80` runs the rows whose names start so.

mod figures;
mod project;
mod quality;
#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../workloads/timing.rs"]
mod timing;

const CPUS: [&str; 2] = ["sm_80", "gfx90a"];

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: String| {
        let is_chosen = filters.is_empty() || filters.iter().any(|filter| name.starts_with(filter));
        if is_chosen {
            println!("{name}");
        }
        is_chosen
    };
    for cpu in CPUS {
        for (setting, flags, own_flags) in [
            ("exact", &[][..], &[][..]),
            ("fast-math", &["-ffast-math", "-fgpu-flush-denormals-to-zero"], &[]),
            ("linked-libraries", &[], &["-nogpulib", "-Xclang", "-target-sdk-version=12.9"]),
        ] {
            for (name, llvm) in [("rustcs", None), ("clangs", Some("--llvm=/usr/lib/llvm-22"))] {
                if is_chosen(format!("code-{cpu}-{setting}-{name}-llvm")) {
                    quality::compare(cpu, flags, own_flags, llvm);
                }
            }
        }
    }
    for (name, cpu, flags) in
        [("hsaco", "gfx90a", &[][..]), ("ptx", "sm_80", &["--lto-emit-asm"]), ("cubin", "sm_80", &[])]
    {
        if is_chosen(format!("link-{name}")) {
            project::compare(cpu, flags);
        }
    }
    if is_chosen("run-time".into()) {
        quality::time(CPUS[0]);
    }
}
