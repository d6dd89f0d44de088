//! The examples and the README, followed as a user would.

use crate::support::rust::Rust;
use crate::support::{
    AMDGPU, LINKER, NVPTX, Run, Sandbox, assert_has, build_directory, output, repository, text,
};
use std::path::Path;
use std::process::Command;

/// Puts `ptx-link` and this toolchain on `PATH`. `RUSTC_BOOTSTRAP` stands in for nightly.
fn as_user(mut command: Command, directory: &Path) -> Command {
    let first = [Path::new(LINKER).parent().unwrap().to_owned(), Rust::DEFAULT.sysroot().join("bin")];
    let path = std::env::var_os("PATH").unwrap();
    command.env("PATH", std::env::join_paths(first.into_iter().chain(std::env::split_paths(&path))).unwrap());
    command
        .current_dir(directory)
        .env("CLANG", "clang-22")
        .env("CARGO_TARGET_DIR", build_directory("examples"));
    command
}

fn cargo(example: &str, arguments: &str) -> Command {
    let mut cargo = as_user(Rust::DEFAULT.command("cargo"), &repository("examples").join(example));
    cargo.args(arguments.split(' '));
    cargo
}

fn built(target: &str, file: &str) -> output::Checked {
    output::check(&build_directory("examples").join(target).join("release").join(file))
}

#[test]
fn one_crate_for_both_vendors() {
    for (target, file, shared) in
        [(NVPTX, "kernels.ptx", "ld.shared"), (AMDGPU, "kernels.elf", ".group_segment_fixed_size: 1024")]
    {
        cargo("kernels", &format!("clean -p kernels --release --target {target}")).succeeds();
        assert!(!cargo("kernels", &format!("build --release --target {target}")).logs().contains("warning"));
        let checked = built(target, file);
        assert_eq!(checked.kernels, ["sum_squared_sines"]);
        assert_has(&checked.text, &[shared]);
    }
}

#[test]
fn rust_with_cuda_c() {
    cargo("cuda-c", "clean -p mixed --release").succeeds();
    cargo("cuda-c", "build --release").succeeds();
    assert_eq!(built(NVPTX, "mixed.ptx").kernels, ["normalize", "smooth"]);
}

#[test]
fn a_host_program_embeds_its_kernels() {
    cargo("host", "build --locked").succeeds();
    let program = build_directory("examples").join("debug/host");
    assert_has(&text(&std::fs::read(&program).unwrap()), &[".entry sum_squared_sines"]);
    if Path::new("/dev/nvidiactl").exists() {
        assert_has(&Command::new(program).succeeds(), &["GPU 49976.", "CPU 49976."]);
    }
}

/// A block that starts with a comment that names a file is that file.
#[test]
fn the_readme_can_be_followed() {
    let (sandbox, readme) = (Sandbox::new(), std::fs::read_to_string(repository("README.md")).unwrap());
    let mut commands = Vec::new();
    for (language, block) in readme.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    {
        match language {
            "sh" => commands.extend(block.lines()),
            "toml" | "rust" => sandbox.write(block.lines().next().unwrap().split(' ').nth(1).unwrap(), block),
            _ => {}
        }
    }
    std::os::unix::fs::symlink(repository("fixtures"), sandbox.path("fixtures")).unwrap();
    // `tests/run` does the installing, and runs these tests.
    for line in commands
        .iter()
        .filter(|line| !["cargo install", "rustup", "tests/run"].iter().any(|start| line.starts_with(start)))
    {
        let mut shell = as_user(Rust::DEFAULT.command("/bin/sh"), &sandbox.path(""));
        shell
            .arg("-c")
            .arg(line.replace("+nightly ", "").replace("cargo run --release --", "ptx-link"))
            .succeeds();
    }
    assert_eq!(built(NVPTX, "double.ptx").kernels, ["double"]);
    assert_eq!(output::check(&sandbox.path("bump.ptx")).kernels, ["bump"]);
}
