//! What the tests and benchmarks share. A missing tool is a failure, never a reason to skip.

#![allow(dead_code)]

pub mod amdgpu;
pub mod clang;
pub mod cpu;
pub mod cubin;
pub mod gpu;
pub mod gpu_script;
pub mod output;
pub mod rust;
pub mod toolchain;
pub mod zoo;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const LINKER: &str = env!("CARGO_BIN_EXE_ptx-link");
pub const NVPTX: &str = "nvptx64-nvidia-cuda";
pub const AMDGPU: &str = "amdgcn-amd-amdhsa";

pub fn triple_of(cpu: &str) -> &'static str {
    if cpu.starts_with("gfx") { AMDGPU } else { NVPTX }
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A place for what is slow to build, kept between runs.
pub fn build_directory(name: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&directory).unwrap();
    directory
}

pub fn tools_directory() -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/ptx-link-test-tools");
    std::env::var_os("PTX_LINK_TEST_TOOLS").map_or_else(default, PathBuf::from)
}

/// Whether this is `tests/quick`, which uses no tool of NVIDIA's or AMD's.
pub fn is_quick() -> bool {
    std::env::var_os("PTX_LINK_QUICK").is_some()
}

/// Something that `tests/fetch-tools` installs.
pub fn tool(path: &str) -> PathBuf {
    let path = tools_directory().join(path);
    assert!(path.exists(), "{} is missing; run tests/fetch-tools", path.display());
    path
}

/// Gives a command the test tools, and nothing of the user's settings or cache.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for variable in [
        "PTX_LINK_LLVM",
        "PTX_LINK_LOG",
        "PTX_LINK_CACHE_SIZE",
        "RUSTFLAGS",
        "CARGO_ENCODED_RUSTFLAGS",
        "CARGO_TARGET_DIR",
        "CARGO_MAKEFLAGS",
        "MAKEFLAGS",
    ] {
        command.env_remove(variable);
    }
    command.env("PTX_LINK_NO_CACHE", "1");
    if !is_quick() {
        command.env("CUDA_PATH", tool("cuda")).env("ROCM_PATH", tool("rocm"));
    }
    command
}

pub trait Run {
    fn finish(&mut self) -> Output;

    /// Asserts success, and returns standard output.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let output = self.finish();
        assert!(
            output.status.success(),
            "{}\n{}{}",
            output.status,
            text(&output.stdout),
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    /// Asserts success, and returns standard error.
    #[track_caller]
    fn logs(&mut self) -> String {
        let output = self.finish();
        assert!(output.status.success(), "{}\n{}", output.status, text(&output.stderr));
        text(&output.stderr)
    }

    /// Asserts exit 1 and a message with each of `parts`.
    #[track_caller]
    fn is_refused(&mut self, parts: &[&str]) -> String {
        let output = self.finish();
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{message}");
        assert_has(&message, parts);
        message
    }
}

impl Run for Command {
    fn finish(&mut self) -> Output {
        self.output().unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}; run tests/fetch-tools", self.get_program())
        })
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text:.6000}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "`{part}` in:\n{text:.6000}");
    }
}

/// A temporary directory that commands run in.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        text(&self.read(name))
    }

    /// `arguments` are split at white space.
    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = isolated(program);
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    /// Runs a tool, which must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        self.command(program, arguments).succeeds()
    }

    pub fn linker(&self, arguments: &str) -> Command {
        self.command(LINKER, arguments)
    }

    /// Links silently to `out`, checks that with the vendor's tools, and returns it as text.
    #[track_caller]
    pub fn link(&self, arguments: &str) -> String {
        assert_eq!(self.linker(arguments).args(["-o", "out"]).logs(), "");
        output::check(&self.path("out")).text
    }

    /// Writes `NAME.ll` and `NAME.bc`.
    pub fn assemble(&self, name: &str, triple: &str, body: &str) {
        let convention = if triple == AMDGPU { "amdgpu_kernel" } else { "ptx_kernel" };
        self.write(
            format!("{name}.ll"),
            format!("target triple = \"{triple}\"\n{}\n", body.replace("KERNEL", convention)),
        );
        self.run(&format!("opt-22 {name}.ll -o {name}.bc"));
    }

    pub fn file_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .0
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }
}
