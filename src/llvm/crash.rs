//! Turns LLVM's fatal errors and crashes into exit 1, with a message that says what it was doing.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

thread_local! {
    /// A verb, its subject, and a line of help.
    static ACTIVITY: Cell<[*const str; 3]> = const { Cell::new(["linking", "", ""]) };
}

/// Runs `work`. If LLVM gives up meanwhile, the error says "while {verb}{subject}".
pub fn during<T>(verb: &str, subject: &str, work: impl FnOnce() -> T) -> T {
    with_activity([verb, subject, ""], work)
}

/// Runs `work`. If LLVM gives up meanwhile, the error ends with `help`, unless that is empty.
pub fn with_help<T>(help: &str, work: impl FnOnce() -> T) -> T {
    let [verb, subject, _] = ACTIVITY.get();
    with_activity([verb, subject, help], work)
}

fn with_activity<T>(activity: [*const str; 3], work: impl FnOnce() -> T) -> T {
    struct Restore([*const str; 3]);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACTIVITY.set(self.0);
        }
    }
    let _restore = Restore(ACTIVITY.replace(activity));
    work()
}

/// Catches crashes and panics in every thread.
pub fn install_handlers() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGFPE, libc::SIGTRAP] {
        // SAFETY: the handler only calls `write` and `_exit`, on the spare stack that std provides.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(c_int) as usize;
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    // SAFETY: ignoring a signal runs no code. A file size limit is then an ordinary write error.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    std::panic::set_hook(Box::new(|panic| give_up("ptx-link failed", &panic.to_string())));
}

extern "C" fn on_signal(signal: c_int) {
    let reason = match signal {
        libc::SIGABRT => "it aborted or ran out of memory",
        _ => "the input is damaged, or has something that LLVM cannot take",
    };
    give_up("LLVM crashed", reason);
}

pub(super) extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    give_up("LLVM gave up", reason.trim_end());
}

fn give_up(what: &str, reason: &str) -> ! {
    // SAFETY: `with_activity` removes its strings before they go out of scope.
    let [verb, subject, help] = ACTIVITY.get().map(|text| unsafe { &*text });
    exit_with(&[
        what,
        " while ",
        verb,
        subject,
        ": ",
        reason,
        if help.is_empty() { "" } else { "\n  help: " },
        help,
    ])
}

/// Prints one error and ends the process, without allocating or taking a lock.
pub(super) fn exit_with(parts: &[&str]) -> ! {
    static EXITING: AtomicBool = AtomicBool::new(false);
    let write = |text: &str| {
        // SAFETY: the pointer and length are a live string's.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    };
    if EXITING.swap(true, SeqCst) {
        // Another thread is printing its error.
        std::thread::sleep(std::time::Duration::from_secs(1));
    } else {
        write("error: ");
        parts.iter().flat_map(|part| part.split(|c: char| c.is_control() && c != '\n')).for_each(write);
        write("\n");
    }
    exit(1)
}

/// Ends the process without running LLVM's static destructors, which only take time.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` is always sound, and everything written so far is unbuffered or flushed.
    unsafe { libc::_exit(code) }
}
