//! A tiled reduction in shared memory, for NVIDIA and AMD GPUs.

#![no_std]
#![feature(abi_gpu_kernel, core_intrinsics)]
#![cfg_attr(target_arch = "nvptx64", feature(stdarch_nvptx))]
#![cfg_attr(target_arch = "amdgpu", feature(stdarch_amdgpu))]
#![allow(internal_features)]

mod gpu;

use core::mem::MaybeUninit;

const BLOCK_THREADS: usize = 256;

/// Each block has its own. `used` keeps rustc from making it a local variable of each thread, which it
/// does only for NVPTX.
#[cfg_attr(target_arch = "nvptx64", used)]
#[unsafe(link_section = ".shared")]
static mut TILE: MaybeUninit<[f32; BLOCK_THREADS]> = MaybeUninit::uninit();

/// Writes each block's sum of `sin(x)²`.
///
/// # Safety
/// Blocks have 256 threads, `input` has `length` items, and `sums` has one for each block.
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn sum_squared_sines(input: *const f32, length: usize, sums: *mut f32) {
    let (thread, block) = gpu::thread_and_block();
    let input = unsafe { core::slice::from_raw_parts(input, length) };
    let sine = input.get(block * BLOCK_THREADS + thread).map_or(0.0, |&x| core::intrinsics::sinf32(x));
    let tile = (&raw mut TILE).cast::<f32>();
    unsafe {
        *tile.add(thread) = sine * sine;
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

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    core::intrinsics::abort()
}
