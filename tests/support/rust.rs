//! Drives the real rustc and cargo, with `core` built from source.

use super::{AMDGPU, LINKER, Run, build_directory, isolated, repository, tool, tools_directory, triple_of};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

pub const BUILD_STD: [&str; 2] = ["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"];

fn linker_variable(triple: &str) -> String {
    format!("CARGO_TARGET_{}_LINKER", triple.to_uppercase().replace('-', "_"))
}

/// A Rust release, or `None` for the one that builds the tests.
#[derive(Clone, Copy, PartialEq)]
pub struct Rust(pub Option<&'static str>);

impl Rust {
    pub const DEFAULT: Self = Self(None);

    pub fn sysroot(self) -> PathBuf {
        static DEFAULT: OnceLock<String> = OnceLock::new();
        let default = || {
            DEFAULT.get_or_init(|| isolated("rustc").args(["--print", "sysroot"]).succeeds()).trim().into()
        };
        self.0.map_or_else(default, |release| tool(&format!("rust-{release}")))
    }

    pub fn command(self, program: &str) -> Command {
        let mut command = isolated(self.sysroot().join("bin").join(program));
        command
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTC", self.sysroot().join("bin/rustc"))
            .env_remove("LD_LIBRARY_PATH");
        if !self.sysroot().join("lib/rustlib/src").exists() {
            command.env(
                "__CARGO_TESTS_ONLY_SRC_ROOT",
                tools_directory().join("rust-src/lib/rustlib/src/rust/library"),
            );
        }
        command
    }

    /// `cargo build` for a GPU, with only the linker set. `flags` go to rustc.
    pub fn cargo_build(self, package: &Path, target_directory: &Path, cpu: &str, flags: &str) -> Command {
        self.cargo(&["build", BUILD_STD[0], BUILD_STD[1]], package, target_directory, cpu, flags)
    }

    pub fn cargo(
        self,
        action: &[&str],
        package: &Path,
        target_directory: &Path,
        cpu: &str,
        flags: &str,
    ) -> Command {
        let triple = triple_of(cpu);
        let mut cargo = self.command("cargo");
        cargo
            .current_dir(package)
            .args(action)
            .args(["--target", triple, "--target-dir"])
            .arg(target_directory);
        cargo.env(linker_variable(triple), LINKER);
        cargo.env("RUSTFLAGS", format!("-Ctarget-cpu={cpu} {flags}"));
        if triple == AMDGPU {
            cargo.env("CARGO_PROFILE_DEV_LTO", "true").env("CARGO_PROFILE_RELEASE_LTO", "true");
        }
        cargo
    }

    /// The directory of `core`, `alloc` and `compiler_builtins` for a target.
    pub fn standard_library(self, triple: &str) -> PathBuf {
        static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let directory = build_directory(&format!("core-{}", self.0.unwrap_or("default")));
        let libraries = directory.join(triple).join("release/deps");
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if !built.contains(&libraries) {
            let cpu = if triple == AMDGPU { "gfx90a" } else { "sm_30" };
            let mut cargo =
                self.cargo_build(&repository("fixtures/core"), &directory, cpu, "-Cembed-bitcode=yes");
            if triple != AMDGPU {
                cargo.env("RUSTFLAGS", "");
            }
            // Nothing is linked, and cargo would build it all again for a linker at another path.
            cargo.env_remove(linker_variable(triple)).arg("--release").succeeds();
            built.push(libraries.clone());
        }
        libraries
    }

    fn compile(self, source: &Path, cpu: &str, crate_type: &str) -> Command {
        let triple = triple_of(cpu);
        let mut rustc = self.command("rustc");
        rustc
            .args(["--edition=2024", "--crate-type", crate_type, "-Awarnings", "--target", triple])
            .arg(source);
        rustc.arg(format!("-Ctarget-cpu={cpu}")).arg("-L").arg(self.standard_library(triple));
        rustc.args((triple == AMDGPU).then_some("-Clinker-plugin-lto"));
        rustc
    }

    /// Compiles a `cdylib` for a GPU, and gives ptx-link bitcode. `link_arguments` go to ptx-link.
    pub fn rustc(self, source: &Path, cpu: &str, output: &Path, link_arguments: &[&str]) -> Command {
        let mut rustc = self.compile(source, cpu, "cdylib");
        rustc.arg("-o").arg(output).arg(format!("-Clinker={LINKER}"));
        rustc.args(link_arguments.iter().map(|argument| format!("-Clink-arg={argument}")));
        rustc
    }

    /// Compiles a library of bitcode, which it leaves beside the source.
    pub fn rlib(self, source: &Path, cpu: &str) -> Command {
        let mut rustc = self.compile(source, cpu, "rlib");
        rustc.arg("--out-dir").arg(source.parent().unwrap());
        rustc
    }
}
