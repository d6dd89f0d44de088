//! Tells cargo all that the kernels depend on, so that it runs the build script only when one changes.

use crate::cargo::Built;
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// What cargo and rustup look for in a package's directory and in those above it.
const CONFIGURATION: [&str; 4] =
    [".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];
/// How deep cargo's own files lie in a target directory, as in `TRIPLE/release/build/CRATE/HASH/run/stdout`.
const DEEPEST: usize = 7;

#[derive(Default)]
pub struct Watched {
    files: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
}

impl Watched {
    /// Its value, unless that is empty.
    pub fn variable(&mut self, name: &str) -> Option<OsString> {
        self.variables.insert(name.to_owned());
        env::var_os(name).filter(|value| !value.is_empty())
    }

    pub fn file(&mut self, path: &Path) {
        self.files.insert(path.to_owned());
    }

    pub fn add_configuration(&mut self, package: &Path) {
        let package = package.canonicalize().unwrap_or_else(|_| package.to_owned());
        let files = package.ancestors().flat_map(|directory| CONFIGURATION.map(|file| directory.join(file)));
        // cargo takes a file that is missing for one that has changed.
        self.files.extend(files.filter(|path| path.is_file()));
    }

    pub fn add_sources(&mut self, built: &Built) {
        for manifest in &built.manifests {
            // Its workspace is the nearest directory with a lock file.
            for directory in manifest.ancestors().skip(1) {
                let files = ["Cargo.toml", "Cargo.lock"].map(|file| directory.join(file));
                self.files.extend(files.iter().filter(|path| path.is_file()).cloned());
                if files[1].is_file() {
                    break;
                }
            }
        }
        // cargo's own list covers each package that has a path, and what its build script names.
        let rule =
            fs::read_to_string(built.output.with_extension("d")).unwrap_or_default().replace("\\ ", "\0");
        let files = rule.lines().flat_map(|line| line.split(' ').skip(1)).filter(|file| !file.is_empty());
        self.files.extend(files.map(|file| PathBuf::from(file.replace('\0', " "))));
        self.add_variables_in(&built.directory, DEEPEST);
    }

    /// Only rustc's lists have what `env!` reads, and only a build script's output has what that asks for.
    /// Where those lie differs between releases of cargo.
    fn add_variables_in(&mut self, directory: &Path, depth: usize) {
        const PREFIXES: [&str; 3] =
            ["# env-dep:", "cargo:rerun-if-env-changed=", "cargo::rerun-if-env-changed="];
        for path in directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            if depth > 1 && path.is_dir() {
                self.add_variables_in(&path, depth - 1);
            } else if path.ends_with("output")
                || path.ends_with("stdout")
                || path.extension().is_some_and(|end| end == "d")
            {
                let text = fs::read_to_string(path).unwrap_or_default();
                let rests = text
                    .lines()
                    .filter_map(|line| PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix)));
                self.variables.extend(rests.filter_map(|rest| rest.split('=').next()).map(str::to_owned));
            }
        }
    }

    /// Files in the `ignored` directories are generated, or change only with the compiler.
    pub fn print(&self, ignored: &[&Path]) {
        for file in
            self.files.iter().filter(|file| !ignored.iter().any(|directory| file.starts_with(directory)))
        {
            println!("cargo::rerun-if-changed={}", file.display());
        }
        self.variables.iter().for_each(|name| println!("cargo::rerun-if-env-changed={name}"));
    }
}

/// Makes a file that the build itself has created look as old as another, so that it is no change.
pub fn backdate(created: &Path, older: &Path) {
    if let (Ok(file), Ok(time)) =
        (File::options().write(true).open(created), older.metadata().and_then(|old| old.modified()))
    {
        let _ = file.set_modified(time);
    }
}
