//! Unmapping LLVM takes a fifth of a small link, and a process is not over until that is done.
//! So a second process shares the memory, and outlives this one by that moment.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::IntoRawFd;

const STACK_WORDS: usize = 1024;

/// Call it just before exiting. If it fails, the exit only takes longer.
pub fn leave_memory() {
    let Ok((reader, writer)) = std::io::pipe() else { return };
    // The exit closes this end, once no thread holds the memory.
    std::mem::forget(writer);
    let stack = vec![0u128; STACK_WORDS].leak().as_mut_ptr_range().end;
    // valgrind follows a process that shares memory only if it shares these too.
    let flags = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES;
    // SAFETY: the heir has a stack of its own, and touches no other memory but `errno`.
    unsafe { libc::clone(outlive, stack.cast(), flags, reader.into_raw_fd() as *mut c_void) };
}

/// Lets go of every other file, so that nobody waits for it, and waits for the end of `pipe`.
extern "C" fn outlive(pipe: *mut c_void) -> c_int {
    let pipe = pipe as c_uint;
    // SAFETY: the first call gives it its own descriptors, and `read` gets room for its one byte.
    unsafe {
        let close = |first: c_uint, last: c_uint| {
            libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) == 0
        };
        if close(pipe + 1, c_uint::MAX) && close(0, pipe - 1) {
            libc::syscall(libc::SYS_read, pipe, &mut 0u8, 1usize);
        }
    }
    0
}
