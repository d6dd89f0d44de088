//! Builds `../kernels` to PTX, with the toolchain that builds this crate.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const TARGET: &str = "nvptx64-nvidia-cuda";

fn main() {
    let built = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("kernels");
    let status = Command::new(env::var_os("CARGO").unwrap())
        .current_dir("../kernels")
        .args(["build", "--release", "--target", TARGET, "--target-dir"])
        .arg(&built)
        // The host's flags would replace those in the kernels' own configuration.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .status();
    assert!(status.unwrap().success(), "the kernels did not build");
    println!("cargo::rustc-env=KERNELS_PTX={}", built.join(TARGET).join("release/kernels.ptx").display());
    println!("cargo::rerun-if-changed=../kernels/src");
}
