//! The few calls to the operating system that need `unsafe`.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};

/// The stack of each thread that calls LLVM. Only the part in use takes memory.
pub const STACK_BYTES: usize = 256 << 20;

pub fn map_file(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: as in every linker, inputs must not change during the link. If one is truncated
    // meanwhile, the crash handler reports it.
    unsafe { memmap2::Mmap::map(file) }
}

/// The jobserver of cargo or make. Call it before any file is opened.
pub fn inherited_jobserver() -> Option<jobserver::Client> {
    // SAFETY: nothing is open yet that a stale descriptor number could name, and it checks for a pipe.
    unsafe { jobserver::Client::from_env_ext(true) }.client.ok()
}

pub fn user_id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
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

/// Runs `work` and returns what it wrote to standard error, which must fit in a pipe.
/// No other thread may be running.
pub(super) fn capture_stderr<T>(work: impl FnOnce() -> T) -> io::Result<(T, String)> {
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
