//! Five simple kernels. `twins.cu` has the same in CUDA C.

#![no_std]
#![feature(abi_gpu_kernel, core_intrinsics, link_llvm_intrinsics)]
#![allow(internal_features)]

include!("../../fixtures/record.rs");

kernels! {
    fn axpy(record) {
        let (x, y) = record.view::<f32>().split_at_mut(128);
        x.iter().zip(y).for_each(|(x, y)| *y += 2.5 * x);
    }

    fn dot(record) {
        let (x, y) = record.view::<f32>().split_at_mut(128);
        x[0] = x.iter().zip(&*y).fold(0.0, |sum, (x, y)| sum + x * y);
    }

    fn stencil(record) {
        let (x, y) = record.view::<f32>().split_at_mut(128);
        x.windows(3).zip(y).for_each(|(near, y)| *y = near[0] + 2.0 * near[1] + near[2]);
    }

    fn histogram(record) {
        let mut bins = [0u32; 16];
        record.0.iter().for_each(|byte| bins[usize::from(byte >> 4)] += 1);
        record.view()[0] = bins;
    }

    fn escape_time(record) {
        let [cx, cy] = [0, 1].map(|at| f32::from(record.0[at]) / 128.0 - 1.5);
        let (mut x, mut y, mut steps) = (0.0, 0.0, 0u32);
        while steps < 1000 && x * x + y * y < 4.0 {
            (x, y, steps) = (x * x - y * y + cx, 2.0 * x * y + cy, steps + 1);
        }
        record.view()[0] = steps;
    }
}
