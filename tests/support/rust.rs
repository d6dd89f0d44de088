//! Drives the real rustc and cargo, with `core` built from source.

use super::{AMDGPU, LINKER, Run, build_directory, isolated, repository, tool, triple_of};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

pub const BUILD_STD: [&str; 2] = ["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"];

fn linker_variable(triple: &str) -> String {
    format!("CARGO_TARGET_{}_LINKER", triple.to_uppercase().replace('-', "_"))
}

/// Runs a `cargo build`, and returns the files that it made.
pub fn built_files(cargo: &mut Command) -> Vec<PathBuf> {
    let messages = cargo.arg("--message-format=json-render-diagnostics").succeeds();
    let messages = messages.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    files.map(|file| file.as_str().unwrap().into()).collect()
}

/// Lets rustc find the crates in these files.
pub fn search_options(files: &[PathBuf]) -> BTreeSet<String> {
    files.iter().map(|file| format!("-L{}", file.parent().unwrap().display())).collect()
}

/// Names a crate that is among these files. cargo may keep its metadata out of its rlib.
pub fn extern_options(name: &str, files: &[PathBuf]) -> Vec<String> {
    let is_its =
        |file: &&PathBuf| file.file_name().unwrap().to_string_lossy().starts_with(&format!("lib{name}"));
    files.iter().filter(is_its).map(|file| format!("--extern={name}={}", file.display())).collect()
}

/// A Rust release, or `None` for the one that builds the tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rust(pub Option<&'static str>);

impl Rust {
    pub const DEFAULT: Self = Self(None);

    /// The default rustc has no GPU older than sm_70.
    pub fn knows(self, cpu: &str) -> bool {
        let number = cpu.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok());
        self != Self::DEFAULT || number.is_none_or(|number| number >= 70)
    }

    pub fn newest_for(cpu: &str) -> Self {
        if Self::DEFAULT.knows(cpu) { Self::DEFAULT } else { Self(Some("1.95")) }
    }

    /// Rewrites the unstable names in a source for the default release.
    pub fn in_its_words(self, source: &str) -> String {
        const RENAMED: [(&str, &str, &str); 7] = [
            ("1.95", "\"llvm-intrinsic\"", "\"unadjusted\""),
            ("1.95", "link_llvm_intrinsics)]", "abi_unadjusted, link_llvm_intrinsics)]"),
            ("1.95", "::sin::<f32>", "::sinf32"),
            ("1.95", "::cos::<f64>", "::cosf64"),
            ("1.95", "::log::<f64>", "::logf64"),
            ("1.85", "abi_gpu_kernel", "abi_ptx"),
            ("1.85", "gpu-kernel", "ptx-kernel"),
        ];
        let renamed = RENAMED.iter().filter(|(newest, ..)| self.0.is_some_and(|release| release <= *newest));
        renamed.fold(source.to_owned(), |source, (_, new, old)| source.replace(new, old))
    }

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
        command
    }

    /// One of rustup's `llvm-tools`, or `rust-lld`.
    pub fn llvm_tool(self, name: &str) -> PathBuf {
        let hosts = self.sysroot().join("lib/rustlib").read_dir().unwrap();
        let mut places = hosts.map(|host| host.unwrap().path().join("bin").join(name));
        places
            .find(|path| path.exists())
            .unwrap_or_else(|| panic!("{name} is missing; run tests/fetch-tools"))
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

    /// `core`, `alloc` and `compiler_builtins` for a target.
    pub fn standard_library(self, triple: &'static str) -> Vec<PathBuf> {
        static BUILT: Mutex<Vec<(Rust, &str, Vec<PathBuf>)>> = Mutex::new(Vec::new());
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((.., files)) = built.iter().find(|entry| (entry.0, entry.1) == (self, triple)) {
            return files.clone();
        }
        let directory = build_directory(&format!("core-{}", self.0.unwrap_or("default")));
        let cpu = if triple == AMDGPU { "gfx90a" } else { "sm_70" };
        let mut cargo =
            self.cargo_build(&repository("fixtures/core"), &directory, cpu, "-Cembed-bitcode=yes");
        if triple != AMDGPU {
            cargo.env("RUSTFLAGS", "");
        }
        // Nothing is linked, and cargo would build it all again for a linker at another path.
        let files = built_files(cargo.env_remove(linker_variable(triple)).arg("--release"));
        built.push((self, triple, files.clone()));
        files
    }

    fn compile(self, source: &Path, cpu: &str, crate_type: &str) -> Command {
        let triple = triple_of(cpu);
        let mut rustc = self.command("rustc");
        rustc
            .args(["--edition=2024", "--crate-type", crate_type, "-Awarnings", "--target", triple])
            .arg(source);
        rustc.arg(format!("-Ctarget-cpu={cpu}")).args(search_options(&self.standard_library(triple)));
        rustc.args((self == Self::DEFAULT).then_some("-Cunsafe-allow-abi-mismatch=target-cpu"));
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
