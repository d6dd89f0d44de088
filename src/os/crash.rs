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
    super::catch_crashes(on_signal);
    std::panic::set_hook(Box::new(|panic| give_up("ptx-link crashed", &panic.to_string())));
}

extern "C" fn on_signal(signal: c_int) {
    let reason = match signal {
        libc::SIGABRT => "it aborted, or ran out of memory",
        libc::SIGSEGV => "it made an invalid memory access",
        _ => "the system stopped it with a signal",
    };
    give_up("LLVM crashed", reason);
}

pub extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    give_up("LLVM gave up", reason.trim_end());
}

/// LLVM calls `exit` for options such as `--version`, which must not pass for a finished link.
/// ptx-link itself always leaves by [`exit`], which runs no handlers.
pub fn fail_if_llvm_exits() {
    extern "C" fn on_exit() {
        let [verb, subject, _] = activity();
        exit_with(&["LLVM ended the process while ", verb, subject, "; nothing was linked"]);
    }
    // SAFETY: the handler only writes and exits.
    unsafe { libc::atexit(on_exit) };
}

/// The strings must be used only on the way out of the process.
fn activity() -> [&'static str; 3] {
    // SAFETY: `with_activity` removes its strings before they go out of scope, and never resumes.
    ACTIVITY.get().map(|text| unsafe { &*text })
}

fn give_up(what: &str, reason: &str) -> ! {
    const REPORT: &str = "\n  this may be a fault in ptx-link or in LLVM\n  \
        help: link again with --reproduce FILE.tar, and send that file with a bug report";
    let [verb, subject, help] = activity();
    let before_help = if help.is_empty() { "" } else { "\n  help: " };
    exit_with(&[what, " while ", verb, subject, ": ", reason, before_help, help, REPORT])
}

/// Prints one error and ends the process, without allocating or taking a lock.
pub fn exit_with(parts: &[&str]) -> ! {
    const STDERR: c_int = 2;
    static EXITING: AtomicBool = AtomicBool::new(false);
    let write = |text: &str| {
        // SAFETY: the pointer and length are a live string's.
        unsafe { libc::write(STDERR, text.as_ptr().cast(), text.len() as _) };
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
    super::jobs::release_all_tokens();
    // SAFETY: `_exit` is always sound, and everything written so far is unbuffered or flushed.
    unsafe { libc::_exit(code) }
}
