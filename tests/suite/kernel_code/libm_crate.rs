//! The published `libm` crate on a GPU, against the same crate on the CPU.

use crate::amdgpu::assert_device_matches_cpu;
use crate::support::amdgpu::run_records;
use crate::support::rust::Rust;
use crate::support::{Run, Sandbox, cpu, isolated, output, repository};
use std::path::{Path, PathBuf};

/// Copies the version that the zoo has, and returns its root module. rustc then takes seconds, where cargo
/// would build `core` again.
fn copy_crate(sandbox: &Sandbox) -> PathBuf {
    let mut cargo = Rust::DEFAULT.command("cargo");
    cargo.current_dir(repository("fixtures/zoo")).args(["metadata", "--locked", "--format-version=1"]);
    let metadata: serde_json::Value = serde_json::from_str(&cargo.succeeds()).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "libm");
    let source = Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("src");
    isolated("cp").arg("-r").arg(source).arg(sandbox.path("src")).succeeds();
    sandbox.path("src/lib.rs")
}

#[test]
fn its_routines_become_instructions_or_the_vendors() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/run/libm_crate.rs"));
    let (library, linked, reference) = (copy_crate(&sandbox), sandbox.path("out"), sandbox.path("plain.so"));
    let dependency = format!("--extern=libm={}", sandbox.path("src/liblibm.rlib").display());
    let host = |crate_type: &str| {
        let mut rustc = Rust::DEFAULT.command("rustc");
        rustc.current_dir(sandbox.path("src")).args([
            "--edition=2024",
            "--cap-lints=allow",
            "--crate-type",
            crate_type,
        ]);
        rustc.arg("-Cdebug-assertions=off");
        rustc
    };
    host("rlib").arg("--crate-name=libm").arg(&library).succeeds();
    host("cdylib").arg(&source).arg(&dependency).arg("-o").arg(&reference).succeeds();
    let kernels = cpu::kernels_in(&source);
    for gpu in ["sm_70", "gfx90a"] {
        Rust::DEFAULT.rlib(&library, gpu).args(["-O", "--crate-name=libm", "--cap-lints=allow"]).succeeds();
        // Returns the instructions that the exact kernels ran, and the other kernels' results.
        let link = |arguments: &[&str]| {
            let mut rustc = Rust::DEFAULT.rustc(&source, gpu, &linked, arguments);
            // For AMDGPU, rustc would inline the routines before the link.
            rustc
                .args((gpu == "gfx90a").then_some("-Cno-prepopulate-passes"))
                .args(["-O", &dependency])
                .succeeds();
            let mut device = output::emulate(&linked);
            assert_device_matches_cpu(&mut *device, &reference, &kernels[..2], 64);
            let instructions = device.take_counts().instructions;
            assert_device_matches_cpu(&mut *device, &reference, &kernels[2..], 64);
            let results = kernels[2..]
                .iter()
                .map(|kernel| run_records(&mut *device, kernel, &cpu::records(64)).unwrap());
            (instructions, results.collect::<Vec<_>>())
        };
        let (in_software, own_results) = link(&["--skip-pass=replace-libm-routines"]);
        let (instructions, results) = link(&[]);
        assert!(
            instructions < in_software / 2 && results == own_results,
            "{gpu}: {instructions} of {in_software}"
        );
        assert!(link(&["-O0"]).1 == own_results);
        assert!(link(&["--vendor-math"]).1 != own_results);
        assert!(link(&["--vendor-math", "--no-device-libs"]).1 == own_results);
    }
}
