//! A tiled reduction in shared memory, for NVIDIA and AMD GPUs.

// For the host the crate is empty, so that `cargo check` and `cargo test` work on the whole workspace.
#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]
#![feature(abi_gpu_kernel)]
#![cfg_attr(target_arch = "nvptx64", feature(stdarch_nvptx, asm_experimental_arch))]
#![cfg_attr(target_arch = "amdgpu", feature(stdarch_amdgpu))]

mod gpu;
mod panic;

use core::mem::MaybeUninit;
use shared::{BLOCK_THREADS, Polynomial};

/// Each block has its own.
#[cfg_attr(target_arch = "nvptx64", used)]
#[unsafe(link_section = ".shared")]
static mut TILE: MaybeUninit<[f32; BLOCK_THREADS]> = MaybeUninit::uninit();

/// Writes each block's sum of the polynomial's values.
///
/// # Safety
/// Blocks have 256 threads, `input` has `length` items, and `sums` has one for each block.
#[allow(improper_gpu_kernel_arg, reason = "the host checks the layout when it is compiled")]
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn sum_values(
    polynomial: Polynomial,
    input: *const f32,
    length: usize,
    sums: *mut f32,
) {
    let (thread, block) = gpu::thread_and_block();
    let input = unsafe { core::slice::from_raw_parts(input, length) };
    let value = input.get(block * BLOCK_THREADS + thread).map_or(0.0, |&x| polynomial.at(x));
    let tile = (&raw mut TILE).cast::<f32>();
    unsafe {
        *tile.add(thread) = value;
        for half in [128, 64, 32, 16, 8, 4, 2, 1] {
            gpu::barrier();
            if thread < half {
                *tile.add(thread) += *tile.add(thread + half);
            }
        }
        if thread == 0 {
            *sums.add(block) = *tile;
        }
    }
}
