//! Finding files on this machine. Nothing is ever taken from the current directory.

use super::{file_identity, is_program};
use std::path::{Path, PathBuf};

/// The absolute directories that an environment variable lists.
pub fn directories_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|directory| directory.is_absolute()).collect()
}

/// The file name of a program on this system.
pub fn program_file(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

/// ptx-link may have another program's name, and is never taken for that program.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let (file, own) = (program_file(name), std::env::current_exe().unwrap_or_default());
    let mut paths = directories_in("PATH").into_iter().map(|directory| directory.join(&file));
    paths.find(|path| is_program(path) && !same_file(path, &own))
}

/// The directory above the `bin` that really holds a program on `PATH`.
pub fn prefix_of(program: &str) -> Option<PathBuf> {
    Some(find_program(program)?.canonicalize().ok()?.parent()?.parent()?.to_owned())
}

/// The entries of a directory whose names are `wanted`, sorted.
pub fn entries(directory: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = all
        .filter(|entry| entry.file_name().to_str().is_some_and(&wanted))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// The entries named `prefix` and a version, newest first.
pub fn versioned(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let version = |name: &str| -> Option<Vec<u32>> {
        name.strip_prefix(prefix)?.split('.').map(|part| part.parse().ok()).collect()
    };
    let mut paths = entries(directory, |name| version(name).is_some());
    paths.sort_by_key(|path| std::cmp::Reverse(path.file_name().and_then(|name| version(name.to_str()?))));
    paths
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    file_identity(one).is_some_and(|identity| file_identity(other) == Some(identity))
}
