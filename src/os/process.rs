//! Running other programs.

use crate::diagnostics::{Diagnostic, Result};
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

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
