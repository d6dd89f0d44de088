//! Real crates through the real cargo, with only the linker set.

use crate::amdgpu::{assert_device_matches_cpu, assert_matches_cpu};
use crate::compute::assert_same_results;
use crate::support::rust::Rust;
use crate::support::{
    NVPTX, Run, Sandbox, amdgpu, assert_has, build_directory, cpu, output, repository, zoo,
};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub fn zoo_for_nvptx() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| zoo::build("sm_70", "release", "-Clink-arg=--save-temps"))
}

/// Joins the optimised units that `--save-temps` left, as the real link joins their code.
fn assert_units_compute(output: &Path) {
    let (sandbox, name) = (Sandbox::new(), output.file_name().unwrap().to_str().unwrap());
    let found = sandbox
        .command("find", "")
        .arg(output.parent().unwrap())
        .args(["-name", &format!("{name}.3-optimized.*")])
        .succeeds();
    let units: Vec<_> = found.lines().collect();
    assert!(units.len() > 10);
    sandbox.command(Rust::DEFAULT.llvm_tool("llvm-link"), "-S -o joined.ll").args(&units).succeeds();
    units.iter().for_each(|unit| std::fs::remove_file(unit).unwrap());
    cpu::retarget(&sandbox.text("joined.ll"), &sandbox.path("linked.so"));
    assert_same_results(&sandbox.path("linked.so"), &zoo::reference(), &zoo::kernels(), 60);
}

#[test]
fn published_crates_nvptx_release() {
    assert_eq!(output::check(zoo_for_nvptx()).kernels, zoo::kernels());
    assert_units_compute(zoo_for_nvptx());
}

#[test]
fn published_crates_nvptx_dev() {
    let built = zoo::build_with("sm_70", "dev", "", &["--verify"]);
    let checked = output::check(&built);
    assert_eq!(checked.kernels, zoo::kernels());
    assert_has(&checked.text, &[".target sm_70, debug", "hashes.rs"]);
    assert_device_matches_cpu(&mut *output::emulate(&built), &zoo::reference(), &zoo::kernels(), 2);
}

/// Runs the zoo's machine code in the emulator, against the same source built for the CPU.
fn assert_zoo_computes_on(cpu: &str, profile: &str, records: usize) {
    let built = zoo::build(cpu, profile, "-Clinker-plugin-lto");
    assert_eq!(output::check(&built).kernels, zoo::kernels());
    assert_eq!(amdgpu::kernels_by_comgr(&built), zoo::kernels());
    assert_matches_cpu(&built, &zoo::reference(), &zoo::kernels(), records);
}

#[test]
fn published_crates_gfx90a_release() {
    assert_zoo_computes_on("gfx90a", "release", 64);
}

#[test]
fn published_crates_gfx1100_release() {
    assert_zoo_computes_on("gfx1100", "release", 64);
}

#[test]
fn published_crates_gfx90a_dev() {
    assert_zoo_computes_on("gfx90a", "dev", 4);
}

/// A package with a published dependency and one of its own, whose kernel is `checksum`.
fn small_package(sandbox: &Sandbox, file: &str, helper: &str) {
    let kind = if file == "lib.rs" { "[lib]\ncrate-type = ['cdylib']" } else { "" };
    sandbox.write("Cargo.toml", format!("[package]\nname = 'small'\nedition = '2024'\n{kind}\n[dependencies]\nitoa = '1'\nhelper = {{ path = 'helper' }}\n"));
    sandbox.write("helper/Cargo.toml", "[package]\nname = 'helper'\nedition = '2024'\n");
    sandbox.write("helper/src/lib.rs", format!("#![no_std]\n{helper}"));
    let source = "#![no_std]\n#![no_main]\n#![feature(abi_gpu_kernel)]\n\
        #[unsafe(no_mangle)] pub unsafe extern \"gpu-kernel\" fn checksum(p: *mut u32) {\n\
            unsafe { *p = helper::mix(itoa::Buffer::new().format(*p).bytes().map(u32::from).sum()) }\n}\n\
        #[panic_handler] fn on_panic(_: &core::panic::PanicInfo) -> ! { loop {} }\n";
    sandbox.write(format!("src/{file}"), source);
}

const PLAIN_HELPER: &str = "pub fn mix(x: u32) -> u32 { x ^ 5 }";

fn build_small(
    rust: Rust,
    sandbox: &Sandbox,
    cpu: &str,
    profile: &str,
    flags: &str,
    artifact: &str,
) -> output::Checked {
    let directory = build_directory(&format!("small-{artifact}"));
    let log = rust.cargo_build(&sandbox.path(""), &directory, cpu, flags).args(["--profile", profile]).logs();
    // From Rust 1.97, cargo shows the warning about machine code.
    assert!(!log.contains("linker") || log.contains("is machine code from rustc"), "{log}");
    let built = directory.join(crate::support::triple_of(cpu)).join(profile.replace("dev", "debug"));
    output::check(&built.join("small").with_extension(artifact.rsplit('.').next().unwrap()))
}

#[test]
fn amdgpu_machine_code_from_rustc() {
    let sandbox = Sandbox::new();
    small_package(&sandbox, "lib.rs", PLAIN_HELPER);
    // Without -Clinker-plugin-lto, rustc 1.100 crashes in a dev build.
    for (rust, profile) in [(Rust(Some("1.95")), "dev"), (Rust::DEFAULT, "release")] {
        assert_eq!(
            build_small(rust, &sandbox, "gfx90a", profile, "-Cembed-bitcode=yes", "machine.elf").kernels,
            ["checksum"]
        );
    }
}

#[test]
fn nvptx_bin_crate() {
    let sandbox = Sandbox::new();
    small_package(&sandbox, "main.rs", PLAIN_HELPER);
    for profile in ["dev", "release"] {
        assert_eq!(
            build_small(Rust::DEFAULT, &sandbox, "sm_70", profile, "", "bin.ptx").kernels,
            ["checksum"]
        );
    }
}

#[test]
fn a_crate_can_ship_bitcode() {
    let sandbox = Sandbox::new();
    small_package(
        &sandbox,
        "lib.rs",
        "#[link(name = \"shipped\", kind = \"static\")] unsafe extern \"C\" { pub safe fn mix(x: u32) -> u32; }",
    );
    sandbox.write(
        "helper/build.rs",
        "fn main() { println!(\"cargo::rustc-link-search={}/..\", env!(\"CARGO_MANIFEST_DIR\")) }",
    );
    sandbox.assemble("mix", NVPTX, "define i32 @mix(i32 %x) {\n%r = xor i32 %x, 123456\nret i32 %r\n}");
    sandbox.run("llvm-ar-22 rc libshipped.a mix.bc");
    assert_has(
        &build_small(Rust::DEFAULT, &sandbox, "sm_70", "release", "", "shipped.ptx").text,
        &["123456"],
    );
}

#[test]
fn rustc_finds_it_under_the_old_names_and_flavours() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/cases/recursion/input.rs"));
    for (rust, name, flavour) in
        [(Rust(Some("1.88")), "rust-ptx-linker", "ptx"), (Rust::DEFAULT, "llvm-bitcode-linker", "llbc")]
    {
        std::os::unix::fs::symlink(crate::support::LINKER, sandbox.path(name)).unwrap();
        let mut rustc = rust.rustc(&source, "sm_75", &sandbox.path("out"), &[]);
        rustc.args(["-O", "-Zunstable-options", &format!("-Clinker-flavor={flavour}")]);
        rustc.arg(format!("-Clinker={}", sandbox.path(name).display())).succeeds();
        let checked = output::check(&sandbox.path("out"));
        assert_eq!(checked.kernels, ["descend"]);
        assert_has(&checked.text, &[".target sm_75"]);
    }
}
