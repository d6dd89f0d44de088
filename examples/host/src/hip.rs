//! AMD's runtime, HIP 6 or later. It is loaded when the program runs, so that one build serves both vendors.

use crate::{Driver, Result, gpu};
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

type Handle = *mut c_void;

pub struct Hip {
    /// It has threads of its own, and so is never closed.
    library: ManuallyDrop<Library>,
    module: Handle,
}

/// Calls one of HIP's functions, and returns from the caller if it fails.
macro_rules! hip {
    ($hip:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: the types are those of `hip_runtime_api.h`, and each pointer is to enough memory.
        match unsafe { $hip.library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name))?($($argument),*) } {
            0 => {}
            status => return Err(format!("{} failed with error {status}", stringify!($name)).into()),
        }
    };
}

impl Hip {
    pub fn open() -> Result<Self> {
        let names = [
            "libamdhip64.so",
            "libamdhip64.so.7",
            "libamdhip64.so.6",
            "/opt/rocm/lib/libamdhip64.so",
            "amdhip64_7.dll",
            "amdhip64_6.dll",
        ];
        // SAFETY: loading it runs only AMD's own code.
        let library = names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok());
        let hip = Self {
            library: ManuallyDrop::new(library.ok_or("cannot load the runtime")?),
            module: null_mut(),
        };
        hip!(hip, hipSetDevice(0 => c_int));
        Ok(hip)
    }
}

impl Driver for Hip {
    fn device_name(&self) -> Result<String> {
        /// `hipDeviceProp_t`.
        #[repr(C, align(8))]
        struct Properties {
            before: [u8; 1160],
            gcn_arch_name: [u8; 256],
            after: [u8; 56],
        }
        let mut properties = Properties { before: [0; 1160], gcn_arch_name: [0; 256], after: [0; 56] };
        hip!(self, hipGetDevicePropertiesR0600(&mut properties => *mut Properties, 0 => c_int));
        Ok(CStr::from_bytes_until_nul(&properties.gcn_arch_name)?.to_str()?.to_owned())
    }

    fn load(&mut self, image: &gpu::Image) -> Result<()> {
        hip!(self, hipModuleLoadData(&mut self.module => *mut Handle, image.bytes.as_ptr() => *const u8));
        Ok(())
    }

    fn address_of(&self, variable: &gpu::Static) -> Result<u64> {
        let (mut address, mut size) = (0, 0);
        hip!(self, hipModuleGetGlobal(
            &mut address => *mut u64, &mut size => *mut usize, self.module => Handle,
            variable.c_name.as_ptr() => *const c_char
        ));
        Ok(address)
    }

    fn upload(&self, values: &[f32]) -> Result<u64> {
        let (mut address, size) = (0, size_of_val(values));
        hip!(self, hipMalloc(&mut address => *mut u64, size => usize));
        hip!(self, hipMemcpyHtoD(address => u64, values.as_ptr() => *const f32, size => usize));
        Ok(address)
    }

    unsafe fn download<T: Copy>(&self, from: u64, to: &mut [T]) -> Result<()> {
        hip!(self, hipMemcpyDtoH(to.as_mut_ptr() => *mut T, from => u64, size_of_val(to) => usize));
        Ok(())
    }

    unsafe fn run(
        &self,
        kernel: &gpu::Kernel,
        blocks: u32,
        threads: u32,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let mut function = null_mut();
        hip!(self, hipModuleGetFunction(
            &mut function => *mut Handle, self.module => Handle, kernel.c_name.as_ptr() => *const c_char
        ));
        let (shared_bytes, stream, extra) = (0, null_mut(), null_mut());
        hip!(self, hipModuleLaunchKernel(
            function => Handle, blocks => u32, 1 => u32, 1 => u32, threads => u32, 1 => u32, 1 => u32,
            shared_bytes => u32, stream => Handle, arguments.as_mut_ptr() => *mut *mut c_void, extra => Handle
        ));
        hip!(self, hipDeviceSynchronize());
        Ok(())
    }
}
