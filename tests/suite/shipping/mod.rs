//! Several GPUs in one output, the Rust module, and the build crate.

mod build_crate;
mod rust_module;
mod several_gpus;

use crate::support::rust::Rust;
use crate::support::{LINKER, Run, build_directory, repository};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// Puts `ptx-link` and this toolchain on `PATH`. `RUSTC_BOOTSTRAP` stands in for nightly.
pub fn as_user(mut command: Command, directory: &Path) -> Command {
    let first = [Path::new(LINKER).parent().unwrap().to_owned(), Rust::DEFAULT.sysroot().join("bin")];
    let path = std::env::var_os("PATH").unwrap();
    command.env("PATH", std::env::join_paths(first.into_iter().chain(std::env::split_paths(&path))).unwrap());
    for variable in ["PTX_LINK", "PTX_LINK_GPUS", "PTX_LINK_TOOLCHAIN"] {
        command.env_remove(variable);
    }
    command
        .current_dir(directory)
        .env("CLANG", "clang-22")
        .env("CARGO_TARGET_DIR", build_directory("").join("examples"));
    command
}

/// Puts `tests/drivers` in the place of both vendors' drivers, with a list of GPUs.
pub fn with_gpus(mut command: Command, gpus: &str) -> Command {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(|| {
        let (target, directory) = (build_directory("emulator"), build_directory("drivers"));
        let mut cargo = Rust::DEFAULT.command("cargo");
        cargo.current_dir(repository("")).args(["build", "--offline", "--package=drivers", "--target-dir"]);
        cargo.arg(&target).succeeds();
        for name in ["libcuda.so", "libcuda.so.1", "libamdhip64.so"] {
            std::fs::copy(target.join("debug/libdrivers.so"), directory.join(name)).unwrap();
        }
        directory
    });
    command.env("LD_LIBRARY_PATH", directory).env("STAND_IN_GPUS", gpus);
    command
}
