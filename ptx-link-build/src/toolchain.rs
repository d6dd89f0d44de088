//! Chooses the Rust toolchain that builds the kernels. It must allow unstable features.

use crate::watch::Watched;
use crate::{Error, Result, run};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Toolchain {
    pub cargo: PathBuf,
    pub rustc: PathBuf,
    pub sysroot: PathBuf,
}

impl Toolchain {
    /// The first of: the one that is named, the kernel crate's own, the host's if it will do, and nightly.
    pub fn find(named: Option<&str>, package: &Path, watched: &mut Watched) -> Result<Self> {
        let is_bootstrap = watched.variable("RUSTC_BOOTSTRAP").is_some_and(|value| value == "1");
        let allows_unstable = |rustc: &Path| -> Result<bool> {
            let (version, _) = run(Command::new(rustc).arg("--version"))?;
            Ok(is_bootstrap || version.contains("-nightly") || version.contains("-dev"))
        };
        let from_variable =
            watched.variable("PTX_LINK_TOOLCHAIN").map(|name| name.to_string_lossy().into_owned());
        let named = from_variable.as_deref().or(named);
        let has_own =
            ["rust-toolchain.toml", "rust-toolchain"].iter().any(|file| package.join(file).is_file());
        let host =
            |variable: &str| PathBuf::from(env::var_os(variable).unwrap_or(variable.to_lowercase().into()));
        let (cargo, rustc) = if named.is_some() || has_own {
            from_rustup(named, package)?
        } else if allows_unstable(&host("RUSTC"))? {
            (host("CARGO"), host("RUSTC"))
        } else {
            from_rustup(Some("nightly"), package)?
        };
        if !allows_unstable(&rustc)? {
            let refusal =
                Error::new(format!("kernels need a nightly toolchain, and {} is not one", rustc.display()));
            return Err(refusal.help("name one with `Kernels::toolchain` or PTX_LINK_TOOLCHAIN"));
        }
        let sysroot = PathBuf::from(run(Command::new(&rustc).args(["--print", "sysroot"]))?.0);
        watched.file(&sysroot.join("bin").join(format!("rustc{}", env::consts::EXE_SUFFIX)));
        Ok(Self { cargo, rustc, sysroot })
    }

    /// The `Cargo.toml` at the root of a package's workspace.
    pub fn workspace_manifest(&self, package: &Path) -> Result<PathBuf> {
        let arguments = ["locate-project", "--workspace", "--message-format=plain"];
        Ok(run(Command::new(&self.cargo).current_dir(package).args(arguments))?.0.into())
    }

    /// Why no build can work, if `core`'s source is missing.
    pub fn missing_source(&self) -> Option<Error> {
        if self.sysroot.join("lib/rustlib/src").is_dir() {
            return None;
        }
        let name = self.sysroot.file_name().unwrap_or_default().display();
        let refusal =
            Error::new(format!("the toolchain {name} lacks rust-src, from which `core` is built for a GPU"));
        Some(refusal.help(format!("run `rustup component add rust-src --toolchain {name}`")))
    }
}

/// Its cargo and rustc. With no name, it is the toolchain that the package's own file names.
fn from_rustup(name: Option<&str>, package: &Path) -> Result<(PathBuf, PathBuf)> {
    let rustup = || {
        let mut rustup = Command::new("rustup");
        rustup.current_dir(package).env_remove("RUSTUP_TOOLCHAIN").env("RUSTUP_AUTO_INSTALL", "0");
        rustup
    };
    let which = |program| {
        let found =
            run(rustup().args(["which", program]).args(name.map(|name| format!("--toolchain={name}"))));
        found.map(|(path, _)| PathBuf::from(path))
    };
    which("cargo").and_then(|cargo| Ok((cargo, which("rustc")?))).map_err(|_| {
        let refusal = match name {
            Some(name) => {
                Error::new(format!("the kernels need the toolchain {name}, which is not installed"))
                    .help(format!("run `rustup toolchain install {name} --component rust-src`"))
            }
            None => Error::new("the toolchain that the kernel crate names is not installed")
                .help(format!("run `rustup toolchain install` in {}", package.display())),
        };
        match run(rustup().arg("--version")) {
            Ok(_) => refusal,
            Err(_) => refusal.help("rustup itself is missing; it comes from https://rustup.rs"),
        }
    })
}
