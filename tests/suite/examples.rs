//! The examples and the README, followed as a user would.

use crate::shipping::{as_user, with_gpus};
use crate::support::rust::Rust;
use crate::support::{
    NVPTX, Run, Sandbox, assert_has, assert_lacks, build_directory, isolated, output, repository,
};
use std::process::Command;

fn cargo(example: &str, arguments: &str) -> Command {
    let mut cargo = as_user(Rust::DEFAULT.command("cargo"), &repository("examples").join(example));
    cargo.args(arguments.split(' '));
    cargo
}

#[test]
fn rust_with_cuda_c() {
    cargo("cuda-c", "clean -p mixed --release").succeeds();
    cargo("cuda-c", "build --release").succeeds();
    let built = build_directory("examples").join(NVPTX).join("release/mixed.ptx");
    assert_eq!(output::check(&built).kernels, ["normalize", "smooth"]);
}

#[test]
fn one_program_runs_on_both_vendors() {
    assert_lacks(&cargo("", "build --locked").logs(), &["warning"]);
    let program = || isolated(build_directory("examples").join("debug/host"));
    let shared = std::fs::read_to_string(repository("examples/shared/src/lib.rs")).unwrap();
    let line = 1 + shared.lines().position(|line| line.contains("[..=self.degree")).unwrap();
    let panic = format!("the kernel panicked at shared/src/lib.rs:{line}\n");
    let sums = |x: f64| 1.0 + 2.0 * x + 3.0 * x * x;
    let sum: f64 = (0..1000).map(|n| sums((n % 8).into())).sum();
    let result = format!("GPU {sum}, CPU {sum}\n");
    for (device, image) in [
        ("sm_75", "Ptx for sm_75"),
        ("sm_86", "Ptx for sm_75"),
        ("sm_120", "Ptx for sm_90"),
        ("gfx90a:sramecc+:xnack-", "CodeObject for gfx90a"),
        ("gfx1100", "CodeObject for gfx11-generic"),
    ] {
        assert_eq!(with_gpus(program(), device).succeeds(), format!("{device} runs the {image}\n{result}"));
        with_gpus(program(), device).arg("6").is_refused(&[&panic]);
    }
    with_gpus(program(), "sm_61").is_refused(&["not built for sm_61"]);
    with_gpus(program(), "").is_refused(&["there is no GPU"]);

    // The same, on this machine's own GPUs.
    if Sandbox::new().linker("--list-gpus").finish().status.success() {
        let run =
            |degree| cargo("", &format!("run --locked -- {degree}")).env("PTX_LINK_GPUS", "native").finish();
        assert_has(&crate::support::text(&run(2).stdout), &[&result]);
        assert_has(&crate::support::text(&run(6).stderr), &[&panic]);
    }
}

/// A block that starts with a comment that names a file is that file.
#[test]
fn the_readme_can_be_followed() {
    let (sandbox, readme) = (Sandbox::new(), std::fs::read_to_string(repository("README.md")).unwrap());
    let (mut commands, mut results, mut printed) = (Vec::new(), Vec::new(), String::new());
    for (language, block) in readme.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
    {
        match language {
            "sh" => commands.extend(block.lines()),
            "toml" | "rust" => sandbox.write(block.lines().next().unwrap().split(' ').nth(1).unwrap(), block),
            "text" => results.push(block),
            _ => {}
        }
    }
    for directory in ["fixtures", "ptx-link-build"] {
        std::os::unix::fs::symlink(repository(directory), sandbox.path(directory)).unwrap();
    }
    // The example's versions of the crates.
    sandbox.write("double/Cargo.lock", std::fs::read(repository("examples/Cargo.lock")).unwrap());
    // `tests/run` does the installing, and runs these tests.
    for line in commands
        .iter()
        .filter(|line| !["cargo install", "rustup", "tests/run"].iter().any(|start| line.starts_with(start)))
    {
        let mut shell = with_gpus(as_user(Rust::DEFAULT.command("/bin/sh"), &sandbox.path("")), "sm_86");
        printed += &shell.arg("-c").arg(line.replace("cargo run --release --", "ptx-link")).succeeds();
    }
    // Its kernels were built in a directory named after the sandbox, which no later run would use.
    for entry in build_directory("examples/ptx-link").read_dir().unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("double-") {
            std::fs::remove_dir_all(entry.path()).unwrap();
        }
    }
    assert_eq!(results.len(), 1);
    assert_has(&printed, &results);
    assert_eq!(output::check(&sandbox.path("bump.ptx")).kernels, ["bump"]);
}
