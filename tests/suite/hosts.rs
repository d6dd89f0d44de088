//! Other hosts than the one that runs the tests, and other layouts of a Rust toolchain.

use crate::command_line::two_files;
use crate::support::rust::Rust;
use crate::support::{NVPTX, Run, Sandbox, assert_has, build_directory, repository, text, tool};
use std::process::Command;

/// mimalloc is left out, since it needs the host's C compiler.
fn cargo(action: &str, target: &str) -> Command {
    let mut cargo = Rust::DEFAULT.command("cargo");
    cargo.current_dir(repository("")).env_remove("RUSTC_BOOTSTRAP").env("CARGO_PROFILE_DEV_DEBUG", "0");
    cargo.args([action, "--locked", "--no-default-features", "--target", target, "--target-dir"]);
    cargo.arg(build_directory("hosts"));
    cargo
}

#[test]
fn it_compiles_for_macos_and_windows() {
    for target in ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"] {
        cargo("clippy", target).args(["--", "-Dwarnings"]).succeeds();
    }
}

#[test]
fn an_arm_host_writes_the_same_bytes() {
    const TARGET: &str = "aarch64-unknown-linux-gnu";
    cargo("build", TARGET)
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .succeeds();
    let (root, sandbox) = (tool("arm64"), Sandbox::new());
    for (input, cpu) in [
        ("back-end-corners/corners.ll", "sm_70"),
        ("math-sin/every.ll", "sm_80"),
        ("shared-by-match/tables.ll", "gfx90a"),
        ("weak-exports/a.ll", "gfx1100"),
    ] {
        let input = repository("fixtures/cases").join(input);
        sandbox.linker(&format!("-a {cpu} -o own --llvm /usr/lib/llvm-22")).arg(&input).succeeds();
        let mut qemu = sandbox.command("qemu-aarch64", "-L");
        qemu.arg(&root).arg(build_directory("hosts").join(TARGET).join("debug/ptx-link"));
        qemu.args(["-a", cpu, "-o", "arm", "--llvm"]).arg(root.join("usr/lib/aarch64-linux-gnu"));
        qemu.arg(&input).succeeds();
        assert!(sandbox.read("own") == sandbox.read("arm"), "{} for {cpu}", input.display());
    }
}

#[test]
fn the_callers_llvm_is_found_with_a_custom_sysroot() {
    let (sandbox, rust) = (Sandbox::new(), Rust(Some("1.88")));
    sandbox.run("mkdir sysroot");
    let source = repository("fixtures/cases/driver-function-address/input.rs");
    let mut rustc = rust.rustc(&source, "sm_70", &sandbox.path("out"), &["-v"]);
    let log =
        text(&rustc.arg("-Dlinker-messages").arg("--sysroot").arg(sandbox.path("sysroot")).finish().stderr);
    assert_has(&log, &["using LLVM 20", "the calling toolchain's"]);
}

/// As on Nix, the sysroot has no LLVM, and only the compiler's own library says where that is.
#[test]
fn the_callers_llvm_is_found_outside_its_sysroot() {
    let sandbox = two_files(NVPTX);
    sandbox.write("rust/lib/empty.c", "");
    let mut cc = sandbox.command("cc", "-shared rust/lib/empty.c -o rust/lib/librustc_driver-0.so");
    let libraries = tool("rust-1.95/lib");
    let llvm = libraries.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let llvm = llvm.filter(|path| path.to_string_lossy().contains("libLLVM.so.22")).max().unwrap();
    cc.arg("-Wl,--no-as-needed").arg(llvm).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(libraries).succeeds();
    let log =
        sandbox.linker("a.bc b.bc -o out -v").env("PATH", sandbox.path("rust/lib/rustlib/host/bin")).logs();
    assert_has(&log, &["using LLVM 22", "the calling toolchain's"]);
}
