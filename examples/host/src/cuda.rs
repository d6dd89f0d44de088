//! NVIDIA's driver, through cudarc.

use crate::{Driver, Result, gpu};
use cudarc::driver::{CudaContext, result, sys};
use std::ffi::c_void;
use std::sync::Arc;

pub struct Cuda {
    context: Arc<CudaContext>,
    module: sys::CUmodule,
}

impl Cuda {
    pub fn open() -> Result<Self> {
        // SAFETY: it only tries to load the driver. Without that, cudarc would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err("cannot load the driver".into());
        }
        Ok(Self { context: CudaContext::new(0)?, module: std::ptr::null_mut() })
    }
}

// SAFETY, for each block: the context is current, and the driver refuses a null module.
impl Driver for Cuda {
    fn device_name(&self) -> Result<String> {
        let (major, minor) = self.context.compute_capability()?;
        Ok(format!("sm_{major}{minor}"))
    }

    fn load(&mut self, image: &gpu::Image) -> Result<()> {
        self.module = unsafe { result::module::load_data(image.bytes.as_ptr().cast()) }?;
        Ok(())
    }

    fn address_of(&self, variable: &gpu::Static) -> Result<u64> {
        Ok(unsafe { result::module::get_global(self.module, variable.c_name.into()) }?.0)
    }

    fn upload(&self, values: &[f32]) -> Result<u64> {
        let address = unsafe { result::malloc_sync(size_of_val(values)) }?;
        unsafe { result::memcpy_htod_sync(address, values) }?;
        Ok(address)
    }

    unsafe fn download<T: Copy>(&self, from: u64, to: &mut [T]) -> Result<()> {
        Ok(unsafe { result::memcpy_dtoh_sync(to, from) }?)
    }

    unsafe fn run(
        &self,
        kernel: &gpu::Kernel,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        unsafe {
            let function = result::module::get_function(self.module, kernel.c_name.into())?;
            result::launch_kernel(
                function,
                (blocks, 1, 1),
                (threads, 1, 1),
                0,
                result::stream::null(),
                arguments,
            )?;
        }
        Ok(self.context.synchronize()?)
    }
}
