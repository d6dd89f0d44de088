//! Finding and running things on this machine. Nothing is ever taken from the current directory.

use crate::diagnostics::{Diagnostic, Result};
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

/// The absolute directories that an environment variable lists.
pub fn directories_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|directory| directory.is_absolute()).collect()
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    directories_in("PATH").into_iter().map(|directory| directory.join(name)).find(|path| is_program(path))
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

/// Tells files apart whatever their paths.
pub fn file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    file_identity(one).is_some_and(|identity| file_identity(other) == Some(identity))
}

/// Changes whenever the file is replaced or written.
pub fn fingerprint(path: &Path) -> String {
    let stamp = path.metadata().ok().map(|file| (file.ino(), file.len(), file.mtime(), file.mtime_nsec()));
    format!("{path:?} {stamp:?}")
}

/// A running tool. It ends by itself if this process does, since its input then closes.
pub struct Started {
    child: Child,
    program: String,
}

impl Started {
    pub fn new(command: &mut Command) -> Result<Self> {
        log::debug!("running {command:?}");
        let program = Path::new(command.get_program()).display().to_string();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        Ok(Self { child: child.map_err(|error| format!("cannot run {program}: {error}"))?, program })
    }

    pub fn cancel(mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }

    /// Gives it its input, which it must read before it writes much, and waits for it.
    pub fn finish(mut self, input: &[u8]) -> Result<Output> {
        // If it has already failed, its own message says more than a broken pipe does.
        let _ = self.child.stdin.take().map(|mut pipe| pipe.write_all(input));
        let output = self.child.wait_with_output().map_err(|error| format!("{}: {error}", self.program))?;
        if output.status.success() {
            return Ok(output);
        }
        let messages = String::from_utf8_lossy(&output.stderr);
        let failure = Diagnostic::new(format!("{} failed ({})", self.program, output.status));
        Err(messages.lines().take(20).fold(failure, Diagnostic::note).into())
    }
}

/// A directory for a tool's files, removed when it is dropped.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("ptx-link-").tempdir();
        Ok(Self(
            directory
                .map_err(|error| Diagnostic::io("create a directory in", &std::env::temp_dir(), error))?,
        ))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Within the temporary directory. It is plain ASCII.
    pub fn name(&self) -> &OsStr {
        self.path().file_name().unwrap_or_default()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.path().join(name);
        std::fs::write(&path, bytes).map_err(|error| Diagnostic::io("write", &path, error))?;
        Ok(path)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.path().join(name);
        Ok(std::fs::read(&path).map_err(|error| Diagnostic::io("read", &path, error))?)
    }
}
