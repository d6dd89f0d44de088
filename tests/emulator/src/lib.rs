//! Runs ptx-link's outputs on the CPU. Both emulators are stricter than a GPU, and fail on anything
//! that they do not know.

pub mod amdgpu;
pub mod ptx;

/// The shape of a launch.
#[derive(Clone, Copy)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The shared memory whose size is given at launch.
    pub dynamic_shared_bytes: u32,
    /// Chooses the order in which threads or waves take turns.
    pub seed: u64,
}

impl Launch {
    pub fn linear(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], block: [threads, 1, 1], dynamic_shared_bytes: 1024, seed: 0 }
    }
}

/// One kernel parameter, as a host program gives it to the driver.
pub enum Argument<'a> {
    /// The parameter's own bytes. Their number must be the size that the output declares.
    Value(&'a [u8]),
    /// Copied to global memory and back. The parameter is its address.
    Buffer(&'a mut [u8]),
}

/// What launches have run. An instruction counts for each thread of PTX, and for each wave of machine
/// code. An access counts for each thread, whatever its width.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub instructions: u64,
    /// Parameters in PTX are left out.
    pub memory_accesses: u64,
    /// Those among them that are to the stack.
    pub stack_accesses: u64,
}

/// A loaded output. Its statics keep their values from one launch to the next.
pub trait Device {
    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &mut [Argument]) -> Result<(), String>;
    /// Since the last call.
    fn take_counts(&mut self) -> Counts;
}

/// `x * y + z` for operands of at most 32 bits, whose product is exact. An inexact sum is made odd, so that
/// rounding it again to such a type does no harm.
pub fn narrow_fma(x: f64, y: f64, z: f64) -> f64 {
    let (product, sum) = (x * y, x * y + z);
    let lost = if product.abs() > z.abs() { z - (sum - product) } else { product - (sum - z) };
    if !sum.is_finite() || lost == 0.0 || sum.to_bits() & 1 == 1 {
        sum
    } else if lost > 0.0 {
        sum.next_up()
    } else {
        sum.next_down()
    }
}
