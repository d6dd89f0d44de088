//! Leaves the place of a panic where the host can read it.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use shared::PanicRecord;

#[unsafe(no_mangle)]
static mut PANIC: PanicRecord = PanicRecord::NONE;

/// It ends the thread and does not trap, since after a trap the driver lets the host read nothing.
#[panic_handler]
fn on_panic(info: &core::panic::PanicInfo) -> ! {
    let record = &raw mut PANIC;
    if let Some(place) = info.location() {
        // SAFETY: the line is written only atomically, and the rest only by the first thread to set it.
        unsafe {
            let line = AtomicU32::from_ptr(&raw mut (*record).line);
            if line.compare_exchange(0, place.line(), Relaxed, Relaxed).is_ok() {
                (*record).file.set(place.file());
            }
        }
    }
    crate::gpu::end_thread()
}
