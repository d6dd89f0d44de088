//! Tells cargo all that the kernels depend on, so that it runs the build script only when one changes.

use crate::cargo::Built;
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// What cargo and rustup look for in a package's directory and in those above it.
const CONFIGURATION: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    ".cargo/config.toml",
    ".cargo/config",
    "rust-toolchain.toml",
    "rust-toolchain",
];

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
            // It may inherit from a workspace of its own.
            let above = manifest.ancestors().skip(1).map(|directory| directory.join("Cargo.toml"));
            self.files.extend(above.filter(|path| path.is_file()));
        }
        let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
        // cargo's own list covers each package that has a path, and what its build script names.
        let rule = read(&built.output.with_extension("d")).replace("\\ ", "\0");
        let files = rule.lines().flat_map(|line| line.split(' ').skip(1)).filter(|file| !file.is_empty());
        self.files.extend(files.map(|file| PathBuf::from(file.replace('\0', " "))));

        // Only rustc's lists have what `env!` reads, and only a build script's output what it asks for.
        let directories: BTreeSet<_> =
            built.libraries.iter().filter_map(|library| library.parent()).collect();
        let entries =
            directories.into_iter().flat_map(|directory| directory.read_dir().into_iter().flatten());
        let lists = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == "d"));
        let outputs = built.script_directories.iter().map(|directory| directory.with_file_name("output"));
        for text in lists.chain(outputs).map(|path| read(&path)) {
            let names = text.lines().filter_map(|line| {
                let prefixes = ["# env-dep:", "cargo:rerun-if-env-changed=", "cargo::rerun-if-env-changed="];
                prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))?.split('=').next()
            });
            self.variables.extend(names.map(str::to_owned));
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
