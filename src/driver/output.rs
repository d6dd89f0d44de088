//! Writes files whole or not at all.

use crate::diagnostics::{Diagnostic, Result};
use crate::os;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub struct Writer {
    /// The files that the link reads, which it must never write.
    pub inputs: Vec<PathBuf>,
}

impl Writer {
    pub fn check(&self, path: &Path) -> Result<()> {
        let identity = os::file_identity(path).filter(|_| path.is_file());
        match identity.and_then(|identity| {
            self.inputs.iter().find(|input| os::file_identity(input).as_ref() == Some(&identity))
        }) {
            Some(input) => {
                Err(Diagnostic::io("write", path, format!("it is also an input, {}", input.display())).into())
            }
            None => Ok(()),
        }
    }

    /// No file changes until all are ready, and the first changes last. `-` is standard output.
    pub fn write(&self, files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
        let mut staged = Vec::new();
        for (index, (path, bytes)) in files.iter().enumerate() {
            self.check(path)?;
            if files[..index].iter().any(|(earlier, _)| earlier == path) {
                return Err(Diagnostic::io("write", path, "two of the outputs have this name").into());
            }
            staged.push(stage(path, bytes).map_err(|error| Diagnostic::io("write", path, error))?);
        }
        for ((path, bytes), staged) in files.iter().zip(staged).rev() {
            let written = match staged {
                Staged::Beside(file, destination) => {
                    file.persist(destination).map(drop).map_err(|error| error.error)
                }
                Staged::StandardOutput => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
                Staged::Descriptor(mut file) => file.write_all(bytes),
                Staged::InPlace => fs::write(path, bytes),
            };
            written.map_err(|error| Diagnostic::io("write", path, error))?;
        }
        Ok(())
    }
}

/// Whether other files can be named after this output.
pub fn is_file_name(output: &Path) -> bool {
    output != "-" && !output.starts_with("/dev")
}

/// `k.fatbin` becomes `k.sm_80.fatbin`, or has another extension in the last one's place.
pub fn for_gpu(output: &Path, gpu: &str, extension: Option<&str>) -> PathBuf {
    let mut ending = std::ffi::OsString::from(gpu.replace([':', '/', '\\'], "_"));
    if let Some(extension) = extension.map(AsRef::as_ref).or(output.extension()) {
        ending.extend([".".as_ref(), extension]);
    }
    output.with_extension(ending)
}

/// How an output gets to its place.
enum Staged {
    /// It is written to a temporary file, which is then renamed to the path.
    Beside(NamedTempFile, PathBuf),
    StandardOutput,
    /// The path is one such as `/dev/stderr`. What was written there before must stay.
    Descriptor(File),
    /// The path is a device or a pipe.
    InPlace,
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<Staged> {
    const MOST_LINKS: usize = 40;
    if path == "-" {
        return Ok(Staged::StandardOutput);
    }
    // A symbolic link stays one, even before its target exists.
    let mut destination = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        if let Some(file) = os::own_descriptor(&destination) {
            return Ok(Staged::Descriptor(file));
        }
        let Ok(target) = destination.read_link() else { break };
        destination = destination.with_file_name(target);
    }
    match path.metadata() {
        Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => return Ok(Staged::InPlace),
        _ => {}
    }
    let directory = destination.parent().unwrap_or(&destination);
    directory.metadata()?;
    let mut builder = tempfile::Builder::new();
    os::use_ordinary_permissions(builder.prefix(".ptx-link-"));
    let mut file = builder.tempfile_in(directory)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(Staged::Beside(file, destination))
}

/// A make rule, which ninja also reads. Each input gets an empty rule, so that it may be deleted.
pub fn dependency_rule(output: &Path, inputs: &[&Path]) -> Result<Vec<u8>> {
    let escape = |path: &Path| {
        let mut text = Vec::new();
        for &byte in path.as_os_str().as_encoded_bytes() {
            match byte {
                b'\n' | b'\r' => {
                    return Err(Diagnostic::io("list", path, "a dependency file cannot hold a line break"));
                }
                b' ' | b'\t' | b'#' | b':' => text
                    .extend(b"\\".repeat(1 + text.iter().rev().take_while(|&&last| last == b'\\').count())),
                b'$' => text.push(b'$'),
                _ => {}
            }
            text.push(byte);
        }
        Ok(text)
    };
    let inputs: Vec<_> = inputs
        .iter()
        .filter(|path| path.is_file())
        .map(|path| escape(path))
        .collect::<std::result::Result<_, _>>()?;
    let listed = inputs.iter().flat_map(|input| [&b" \\\n  "[..], input].concat());
    let empty_rules = inputs.iter().flat_map(|input| [&b"\n"[..], input, b":\n"].concat());
    Ok(escape(output)?.into_iter().chain(*b":").chain(listed).chain(*b"\n").chain(empty_rules).collect())
}
