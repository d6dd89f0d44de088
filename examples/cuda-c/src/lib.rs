//! A Rust kernel that calls CUDA C, and a Rust function that a CUDA C kernel calls.

#![no_std]
#![feature(abi_gpu_kernel, stdarch_nvptx)]

use core::arch::nvptx::{_thread_idx_x, trap};

unsafe extern "C" {
    fn warp_sum(x: f32) -> f32;
}

#[unsafe(no_mangle)]
pub extern "C" fn smoothstep(x: f32) -> f32 {
    let x = x.clamp(0.0, 1.0);
    x * x * (3.0 - 2.0 * x)
}

/// # Safety
/// It is launched with one block of 32 threads, and `values` has 32 items.
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn normalize(values: *mut f32) {
    unsafe {
        let value = values.add(_thread_idx_x() as usize);
        *value /= warp_sum(*value);
    }
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { trap() }
}
