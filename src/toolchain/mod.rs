//! Where toolchains are, and which of their LLVMs to use.

#[cfg(not(feature = "static-llvm"))]
mod libllvm;

use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::{Backend, Llvm, Version};
use crate::os::paths;
use std::env;
use std::iter::once_with;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

const OLDEST_SUPPORTED: u32 = 19;

/// What the inputs ask of an LLVM.
pub struct Requirement {
    pub backend: Backend,
    /// The newest major version that wrote an input, and that input's name.
    pub newest_input: Option<(u32, String)>,
}

impl Requirement {
    fn check(&self, version: Version) -> std::result::Result<(), String> {
        if version.major < self.oldest_version() {
            return Err(format!("LLVM {version} is too old"));
        }
        Ok(())
    }

    fn oldest_version(&self) -> u32 {
        self.newest_input.as_ref().map_or(0, |(major, _)| *major).max(OLDEST_SUPPORTED)
    }

    fn unmet(&self, tried: Vec<String>) -> Diagnostic {
        let (oldest, backend) = (self.oldest_version(), self.backend);
        let message = match &self.newest_input {
            Some((major, file)) if *major > OLDEST_SUPPORTED => format!(
                "{file} was written by LLVM {major}, and no LLVM that new with the {backend} back end was found"
            ),
            _ => format!("no LLVM {oldest} or newer with the {backend} back end was found"),
        };
        tried.into_iter().fold(Diagnostic::new(message), Diagnostic::note).help(format!(
            "install a Rust toolchain with LLVM {oldest} or newer (`rustup update`) or the package \
             libllvm{oldest}, or name a libLLVM with --llvm or PTX_LINK_LLVM"
        ))
    }
}

/// The Rust toolchains in reach. Each is looked for only when it is asked for.
#[derive(Default)]
pub struct Toolchains {
    reported_sysroot: OnceLock<Option<PathBuf>>,
}

impl Toolchains {
    /// The sysroots to look in, best first, each with what it is.
    pub fn sysroots(&self) -> impl Iterator<Item = (PathBuf, &'static str)> {
        let calling = calling_sysroots().map(|root| (root, "the calling toolchain's"));
        let default = once_with(rustup_default_sysroot)
            .chain(once_with(|| self.reported_sysroot.get_or_init(reported_sysroot).clone()));
        calling.chain(default.flatten().map(|root| (root, "the default rustc's")))
    }

    /// Loads the first LLVM that meets `requirement`. `named` is the user's choice, and is final.
    #[cfg(not(feature = "static-llvm"))]
    pub fn load_llvm(&self, named: Option<&Path>, requirement: &Requirement) -> Result<Llvm> {
        let candidates: Box<dyn Iterator<Item = (PathBuf, &str)>> = match named {
            Some(path) => Box::new(libllvm::at(path).map(|path| (path, "named by --llvm or PTX_LINK_LLVM"))),
            None => Box::new(
                self.sysroots()
                    .flat_map(|(root, reason)| libllvm::of_toolchain(root).map(move |path| (path, reason)))
                    .chain(libllvm::of_calling_clang().map(|path| (path, "the calling clang's")))
                    .chain(libllvm::of_system().map(|path| (path, "the system's"))),
            ),
        };
        let mut seen = Vec::new();
        let mut tried = Vec::new();
        for (path, reason) in candidates {
            if seen.contains(&path) {
                continue;
            }
            match libllvm::load(&path, requirement) {
                Ok(library) => return Ok(library.choose(reason)),
                Err(problem) => tried.push(format!("tried {} ({reason}): {problem}", path.display())),
            }
            seen.push(path);
        }
        if tried.is_empty() {
            tried.push("tried the calling toolchain, the default rustc and the system: no libLLVM".into());
        }
        Err(requirement.unmet(tried).into())
    }

    #[cfg(feature = "static-llvm")]
    pub fn load_llvm(&self, named: Option<&Path>, requirement: &Requirement) -> Result<Llvm> {
        if let Some(path) = named {
            let message = format!("cannot load {}: this ptx-link has LLVM linked in", path.display());
            return Err(Diagnostic::new(message).help("remove --llvm and PTX_LINK_LLVM").into());
        }
        let llvm = Llvm::built_in();
        match requirement.check(llvm.version) {
            Ok(()) => Ok(llvm),
            Err(problem) => Err(requirement.unmet(vec![format!("tried the built-in one: {problem}")]).into()),
        }
    }
}

/// rustc puts `SYSROOT/lib/rustlib/HOST/bin` on its linker's `PATH`: first for the sysroot in use, and
/// with `--sysroot` then for its own.
fn calling_sysroots() -> impl Iterator<Item = PathBuf> {
    paths::directories_in("PATH").into_iter().filter_map(|tools| {
        let rustlib = tools.parent()?.parent()?;
        if !tools.ends_with("bin") || !rustlib.ends_with("rustlib") {
            return None;
        }
        Some(rustlib.parent()?.parent()?.to_owned())
    })
}

/// Starting rustup's proxy takes longer than a small link, so its settings are read first.
fn rustup_default_sysroot() -> Option<PathBuf> {
    let rustc = paths::find_program("rustc")?;
    if !paths::same_file(&rustc, &rustc.with_file_name(paths::program_file("rustup"))) {
        return None;
    }
    let home =
        env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")))?;
    let toolchain = env::var("RUSTUP_TOOLCHAIN").ok().or_else(|| {
        let settings = std::fs::read_to_string(home.join("settings.toml")).ok()?;
        let value = settings.lines().find_map(|line| line.strip_prefix("default_toolchain = "))?;
        Some(value.trim_matches('"').to_owned())
    })?;
    Some(home.join("toolchains").join(toolchain)).filter(|root| root.is_absolute() && root.is_dir())
}

fn reported_sysroot() -> Option<PathBuf> {
    let mut rustc = Command::new(paths::find_program("rustc")?);
    let output = rustc.args(["--print", "sysroot"]).stdin(Stdio::null()).output().ok()?;
    let sysroot = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim_end());
    sysroot.is_absolute().then_some(sysroot)
}
