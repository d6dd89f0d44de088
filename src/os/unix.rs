//! Linux, macOS and other Unix systems.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The path by which a tool can read its standard input.
pub const STANDARD_INPUT: Option<&str> = Some("/dev/stdin");
/// The variable that lists more directories of shared libraries.
#[cfg_attr(feature = "static-llvm", allow(dead_code))]
pub const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
/// Where shared libraries lie below an installation's prefix.
#[cfg_attr(feature = "static-llvm", allow(dead_code))]
pub const LIBRARY_DIRECTORY: &str = "lib";

/// Equal for two paths to one file.
pub type FileIdentity = (u64, u64);

pub fn file_identity(path: &Path) -> Option<FileIdentity> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// The name that a file holds as these bytes.
pub fn name_from_bytes(bytes: &[u8]) -> Cow<'_, OsStr> {
    OsStr::from_bytes(bytes).into()
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

/// Creates the directory if need be, and returns whether only this user can write it.
pub fn ensure_private_directory(path: &Path) -> bool {
    let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    // SAFETY: it has no preconditions.
    let user = unsafe { libc::geteuid() };
    path.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0)
}

/// Gives a temporary file the permissions of an ordinary new file.
pub fn use_ordinary_permissions(builder: &mut tempfile::Builder) {
    builder.permissions(fs::Permissions::from_mode(0o666));
}

/// A duplicate of this process's own descriptor, if that is what a path such as `/dev/fd/2` names.
pub fn own_descriptor(path: &Path) -> Option<File> {
    let number: c_int = path.file_name()?.to_str()?.parse().ok()?;
    if path.parent()?.canonicalize().ok()? != Path::new("/dev/fd").canonicalize().ok()? {
        return None;
    }
    // SAFETY: a number that is not open is refused, and nothing else owns the duplicate.
    unsafe {
        let duplicate = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0);
        (duplicate >= 0).then(|| File::from_raw_fd(duplicate))
    }
}

/// The shared library that holds an address.
#[cfg_attr(feature = "static-llvm", allow(dead_code))]
pub fn library_at(address: usize) -> Option<PathBuf> {
    // SAFETY: the address is only compared, and the name is a C string that the loader keeps.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Runs `work` with the heap capped at `bytes`, so that damaged bitcode cannot exhaust the machine.
pub fn with_memory_limit<T>(bytes: u64, work: impl FnOnce() -> T) -> T {
    let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only read and write the structures that they are given.
    unsafe {
        libc::getrlimit(libc::RLIMIT_DATA, &mut before);
        libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: before.rlim_cur.min(bytes), ..before });
    }
    let result = work();
    // SAFETY: as above.
    unsafe { libc::setrlimit(libc::RLIMIT_DATA, &before) };
    result
}

/// In bytes, if `ulimit -v` sets one.
pub fn address_space_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it only writes the structure that it is given.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    Some(limit.rlim_cur).filter(|&bytes| bytes != libc::RLIM_INFINITY)
}

/// If it can, mimalloc reserves 1 GiB of addresses for its first allocation, which under a limit may leave too few
/// for a stack and for LLVM. So this runs before anything allocates.
#[cfg(all(target_os = "linux", feature = "mimalloc"))]
#[used]
// SAFETY: the function takes no arguments, allocates nothing, and needs nothing to have been set up.
#[unsafe(link_section = ".init_array.00001")]
static RESERVE_LESS: extern "C" fn() = {
    extern "C" fn reserve_less() {
        const RESERVED_KIB: std::ffi::c_long = 32 << 10;
        if address_space_limit().is_some() {
            mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, RESERVED_KIB);
        }
    }
    reserve_less
};

/// Runs `work` and returns what it wrote to standard error, which must fit in a pipe.
/// No other thread may be running.
pub fn capture_stderr<T>(work: impl FnOnce() -> T) -> io::Result<(T, String)> {
    let redirect = |to: &dyn AsRawFd| {
        // SAFETY: both descriptors are open, and standard error stays open.
        unsafe { libc::dup2(to.as_raw_fd(), libc::STDERR_FILENO) };
    };
    let original = io::stderr().as_fd().try_clone_to_owned()?;
    let (mut reader, writer) = io::pipe()?;
    redirect(&writer);
    let result = work();
    redirect(&original);
    drop(writer);
    let mut text = String::new();
    reader.read_to_string(&mut text)?;
    Ok((result, text))
}

/// Has `handler` called when any thread crashes. It must be fit to run in a signal handler.
pub(super) fn catch_crashes(handler: extern "C" fn(c_int)) {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGFPE, libc::SIGTRAP] {
        // SAFETY: the handler only writes and exits, on the spare stack that std provides.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    // SAFETY: ignoring a signal runs no code. A file size limit is then an ordinary write error.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

pub use std::os::unix::fs::symlink;

/// The program that started this one, where the system tells.
pub fn parent_program() -> Option<PathBuf> {
    fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok()
}

/// Runs a command in place of this process. Returns only if it cannot start.
pub fn replace_process(mut command: std::process::Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}
