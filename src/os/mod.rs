//! What the operating system provides. `unix.rs` and `windows.rs` have the same functions, and nothing
//! outside this module depends on which is in use.

#![allow(unsafe_code)]

pub mod crash;
pub mod gpus;
pub mod jobs;
pub mod paths;
pub mod process;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::*;

use std::fs::File;
use std::io;

/// The stack of each thread that calls LLVM. Only the part in use takes memory.
pub const STACK_BYTES: usize = 256 << 20;

pub fn map_file(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: as in every linker, inputs must not change during the link. If one is truncated
    // meanwhile, the crash handler reports it.
    unsafe { memmap2::Mmap::map(file) }
}
