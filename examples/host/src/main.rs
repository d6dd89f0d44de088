//! Launches the kernel in `../kernels`: `cargo +nightly run`.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

const PTX: &str = include_str!(env!("KERNELS_PTX"));

fn main() -> Result<(), DriverError> {
    let input: Vec<f32> = (0..100_000).map(|n| n as f32 / 100.0).collect();
    let (length, blocks) = (input.len(), input.len().div_ceil(256));

    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let kernel = context.load_module(Ptx::from_src(PTX))?.load_function("sum_squared_sines")?;
    let on_gpu = stream.clone_htod(&input)?;
    let mut sums = stream.alloc_zeros::<f32>(blocks)?;
    let shape = LaunchConfig { grid_dim: (blocks as u32, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments and the shape are those that the kernel asks for.
    unsafe { stream.launch_builder(&kernel).arg(&on_gpu).arg(&length).arg(&mut sums).launch(shape) }?;

    let gpu: f64 = stream.clone_dtoh(&sums)?.into_iter().map(f64::from).sum();
    let cpu: f64 = input.iter().map(|&x| f64::from(x).sin().powi(2)).sum();
    println!("GPU {gpu:.1}, CPU {cpu:.1}");
    Ok(())
}
