//! Builds `fixtures/zoo` with cargo.

use super::rust::{BUILD_STD, Rust};
use super::{Run, build_directory, repository, triple_of};
use std::path::PathBuf;

/// `cargo build` in its own directory, so that one build's flags do not undo another's.
pub fn build(cpu: &str, profile: &str, flags: &str) -> PathBuf {
    build_with(cpu, profile, flags, &[])
}

/// `link_arguments` go to ptx-link. Changing them rebuilds no dependency.
pub fn build_with(cpu: &str, profile: &str, flags: &str, link_arguments: &[&str]) -> PathBuf {
    // cargo only cleans a directory that it has made.
    let directory = build_directory("zoo")
        .join(format!("{cpu}-{profile}{}", if flags.contains("plugin-lto") { "-bitcode" } else { "" }));
    let extension = if cpu.starts_with("gfx") { "elf" } else { "ptx" };
    let cargo = |action: &[&str]| {
        let mut cargo = Rust::DEFAULT.cargo(action, &repository("fixtures/zoo"), &directory, cpu, flags);
        cargo.args(["--locked", "--profile", profile]);
        cargo
    };
    // cargo does not notice a new linker.
    cargo(&["clean", "-p", "zoo"]).succeeds();
    let link_arguments = link_arguments.iter().map(|argument| format!("-Clink-arg={argument}"));
    cargo(&["rustc", BUILD_STD[0], BUILD_STD[1]]).arg("--").args(link_arguments).succeeds();
    directory
        .join(triple_of(cpu))
        .join(if profile == "dev" { "debug" } else { profile })
        .join("zoo")
        .with_extension(extension)
}

/// The same kernels as plain Rust.
pub fn reference() -> PathBuf {
    let directory = build_directory("zoo-host");
    let mut cargo = Rust::DEFAULT.command("cargo");
    cargo
        .current_dir(repository("fixtures/zoo"))
        .args(["build", "--locked", "--release", "--target-dir"])
        .arg(&directory)
        .succeeds();
    directory.join("release/libzoo.so")
}

/// The kernels that the source defines, sorted.
pub fn kernels() -> Vec<String> {
    let sources = repository("fixtures/zoo/src").read_dir().unwrap();
    let mut names: Vec<_> = sources.flat_map(|file| super::cpu::kernels_in(&file.unwrap().path())).collect();
    names.sort();
    names
}
