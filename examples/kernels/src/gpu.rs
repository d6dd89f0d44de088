//! What differs between the vendors.

pub use vendor::{barrier, end_thread, thread_and_block};

#[cfg(target_arch = "nvptx64")]
mod vendor {
    use core::arch::nvptx::{_block_idx_x, _syncthreads, _thread_idx_x};

    pub fn thread_and_block() -> (usize, usize) {
        unsafe { (_thread_idx_x() as usize, _block_idx_x() as usize) }
    }

    pub fn barrier() {
        unsafe { _syncthreads() }
    }

    pub fn end_thread() -> ! {
        unsafe { core::arch::asm!("exit;", options(noreturn)) }
    }
}

#[cfg(target_arch = "amdgpu")]
mod vendor {
    use core::arch::amdgpu::{endpgm, s_barrier, workgroup_id_x, workitem_id_x};
    use core::sync::atomic::{Ordering, fence};

    pub fn thread_and_block() -> (usize, usize) {
        (workitem_id_x() as usize, workgroup_id_x() as usize)
    }

    /// AMD's barrier does not order memory by itself.
    pub fn barrier() {
        fence(Ordering::Release);
        s_barrier();
        fence(Ordering::Acquire);
    }

    /// This ends the rest of its wave too.
    pub fn end_thread() -> ! {
        endpgm()
    }
}
