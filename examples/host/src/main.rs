//! Sums a polynomial's values on this machine's GPU, whoever made it.
//!
//! `cargo run -- 9` asks for too high a degree, and so makes the kernel panic.

mod cuda;
mod hip;

/// What `build.rs` made of the kernels.
mod gpu {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

use shared::{BLOCK_THREADS, PanicRecord, Polynomial};
use std::ffi::c_void;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What this program needs of a vendor's driver. Addresses are the device's.
trait Driver {
    /// Such as `sm_86` or `gfx90a:sramecc+:xnack-`.
    fn device_name(&self) -> Result<String>;
    fn load(&mut self, image: &gpu::Image) -> Result<()>;
    fn address_of(&self, variable: &gpu::Static) -> Result<u64>;
    /// The memory lasts as long as the process.
    fn upload(&self, values: &[f32]) -> Result<u64>;
    /// # Safety
    /// The device has `to.len()` valid values at `from`.
    unsafe fn download<T: Copy>(&self, from: u64, to: &mut [T]) -> Result<()>;
    /// Launches a kernel, and waits for it.
    ///
    /// # Safety
    /// The arguments and the shape are what the kernel asks for.
    unsafe fn run(
        &self,
        kernel: &gpu::Kernel,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()>;
}

fn main() -> ExitCode {
    let outcome = match cuda::Cuda::open() {
        Ok(cuda) => sum_on(cuda),
        Err(no_cuda) => match hip::Hip::open() {
            Ok(hip) => sum_on(hip),
            Err(no_hip) => Err(format!("there is no GPU\n  CUDA: {no_cuda}\n  HIP: {no_hip}").into()),
        },
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn sum_on(mut driver: impl Driver) -> Result<()> {
    let device = driver.device_name()?;
    let image = load_best_image(&mut driver, &device)?;
    println!("{device} runs the {:?} for {}", image.format, image.gpu);

    let degree = std::env::args().nth(1).map_or(Ok(2), |degree| degree.parse())?;
    let polynomial = Polynomial { coefficients: [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], degree };
    let input: Vec<f32> = (0..1000).map(|n| (n % 8) as f32).collect();
    let length = input.len();
    let mut sums = vec![0.0; length.div_ceil(BLOCK_THREADS)];
    let (input_address, sums_address) = (driver.upload(&input)?, driver.upload(&sums)?);

    // Each of these two compiles only if the types have the layout that they have on the GPUs.
    let mut launch = gpu::kernels::sum_values(&polynomial, &input_address, &length, &sums_address);
    let panic_address = driver.address_of(gpu::statics::PANIC::<PanicRecord>())?;

    let mut panic = [PanicRecord::NONE];
    // SAFETY: the buffers and the shape are those that the kernel asks for.
    unsafe {
        driver.run(launch.kernel, sums.len() as u32, BLOCK_THREADS as u32, &mut launch.arguments)?;
        driver.download(panic_address, &mut panic)?;
        driver.download(sums_address, &mut sums)?;
    }
    if let [PanicRecord { line: line @ 1.., file }] = panic {
        return Err(format!("the kernel panicked at {}:{line}", String::from_utf8_lossy(file.get())).into());
    }
    let on_gpu: f64 = sums.into_iter().map(f64::from).sum();
    let on_cpu: f64 = input.iter().map(|&x| f64::from(polynomial.at(x))).sum();
    println!("GPU {on_gpu}, CPU {on_cpu}");
    Ok(())
}

fn load_best_image(driver: &mut impl Driver, device: &str) -> Result<&'static gpu::Image> {
    let mut failure = format!("the kernels were not built for {device}; add it in build.rs").into();
    for image in gpu::images_for(device) {
        match driver.load(image) {
            Ok(()) => return Ok(image),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
