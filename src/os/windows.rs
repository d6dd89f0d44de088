//! Windows. See `unix.rs` for what each function is for.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::io::{self, Read};
use std::os::windows::io::IntoRawHandle;
use std::path::{Path, PathBuf};

pub const STANDARD_INPUT: Option<&str> = None;
pub const LIBRARY_PATH: &str = "PATH";
pub const LIBRARY_DIRECTORY: &str = "bin";

pub type FileIdentity = PathBuf;

pub fn file_identity(path: &Path) -> Option<FileIdentity> {
    path.canonicalize().ok()
}

pub fn name_from_bytes(bytes: &[u8]) -> Cow<'_, OsStr> {
    OsString::from(String::from_utf8_lossy(bytes).into_owned()).into()
}

pub fn is_program(path: &Path) -> bool {
    path.is_file()
}

/// A new directory inherits its parent's access list, which in a user's profile is private.
pub fn ensure_private_directory(path: &Path) -> bool {
    std::fs::create_dir_all(path).is_ok()
}

pub fn use_ordinary_permissions(_: &mut tempfile::Builder) {}

/// No path names a descriptor here.
pub fn own_descriptor(_: &Path) -> Option<File> {
    None
}

/// Libraries are opened only by their full paths here, so there is nothing to look up.
#[cfg_attr(feature = "static-llvm", allow(dead_code))]
pub fn library_at(_: usize) -> Option<PathBuf> {
    None
}

/// A process has no limit of its own to lower.
pub fn with_memory_limit<T>(_: u64, work: impl FnOnce() -> T) -> T {
    work()
}

pub fn address_space_limit() -> Option<u64> {
    None
}

/// LLVM writes through the C runtime, so it is the runtime's descriptor that is redirected.
pub fn capture_stderr<T>(work: impl FnOnce() -> T) -> io::Result<(T, String)> {
    const STDERR: c_int = 2;
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the runtime takes over the pipe's handle, and each descriptor is closed once.
    let result = unsafe {
        let original = libc::dup(STDERR);
        let pipe = libc::open_osfhandle(writer.into_raw_handle() as isize, 0);
        libc::dup2(pipe, STDERR);
        libc::close(pipe);
        let result = work();
        libc::dup2(original, STDERR);
        libc::close(original);
        result
    };
    let mut text = String::new();
    reader.read_to_string(&mut text)?;
    Ok((result, text))
}

pub(super) fn catch_crashes(handler: extern "C" fn(c_int)) {
    for signal in [libc::SIGSEGV, libc::SIGILL, libc::SIGABRT, libc::SIGFPE] {
        // SAFETY: the handler only writes and exits.
        unsafe { libc::signal(signal, handler as usize) };
    }
}

pub use std::os::windows::fs::symlink_file as symlink;

pub fn parent_program() -> Option<PathBuf> {
    None
}

pub fn replace_process(mut command: std::process::Command) -> io::Error {
    match command.status() {
        Ok(status) => super::crash::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
