//! The few calls of NVIDIA's driver that the runner needs.

use std::ffi::{CString, c_char, c_int, c_void};

const STACK_BYTES: usize = 16 << 10;
const CAPABILITY_MAJOR: usize = 75;
const CAPABILITY_MINOR: usize = 76;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

pub struct Driver(*mut c_void);

/// A module, a kernel or an event.
#[derive(Clone, Copy)]
pub struct Handle(usize);

#[derive(Clone, Copy)]
pub struct Memory {
    pub address: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [usize; 3],
    pub block: [usize; 3],
    pub shared_bytes: usize,
}

/// Calls a driver function. Every argument that is used here travels as one machine word.
macro_rules! cuda {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let name = CString::new(stringify!($name)).unwrap();
        // SAFETY: the arguments are those of the CUDA driver API, and pointers outlive the call.
        let status = unsafe {
            let function: unsafe extern "C" fn($(cuda!(@word $argument)),*) -> c_int =
                std::mem::transmute(dlsym($driver.0, name.as_ptr()));
            function($($argument as usize),*)
        };
        if status == 0 { Ok(()) } else { Err(format!("{} failed with error {status}", stringify!($name))) }
    }};
    (@word $argument:expr) => { usize };
}

impl Driver {
    pub fn open() -> Result<Self, String> {
        // SAFETY: the name is a C string.
        let driver = Self(unsafe { dlopen(c"libcuda.so.1".as_ptr(), 2) });
        if driver.0.is_null() {
            return Err("there is no CUDA driver".into());
        }
        cuda!(driver, cuInit(0))?;
        Ok(driver)
    }

    /// Makes a context on the first GPU, and returns the number in that GPU's name: 90 for sm_90.
    pub fn start(&self) -> Result<u32, String> {
        let (mut context, mut major, mut minor) = (0usize, 0u32, 0u32);
        cuda!(self, cuDeviceGetAttribute(&raw mut major, CAPABILITY_MAJOR, 0))?;
        cuda!(self, cuDeviceGetAttribute(&raw mut minor, CAPABILITY_MINOR, 0))?;
        cuda!(self, cuCtxCreate_v2(&raw mut context, 0, 0))?;
        cuda!(self, cuCtxSetLimit(0, STACK_BYTES))?;
        Ok(major * 10 + minor)
    }

    pub fn load(&self, image: &[u8]) -> Result<Handle, String> {
        let (terminated, mut module) = ([image, &[0]].concat(), 0);
        cuda!(self, cuModuleLoadData(&raw mut module, terminated.as_ptr()))?;
        Ok(Handle(module))
    }

    pub fn unload(&self, module: Handle) -> Result<(), String> {
        cuda!(self, cuModuleUnload(module.0))
    }

    pub fn kernel(&self, module: Handle, name: &str) -> Result<Handle, String> {
        let (name, mut kernel) = (CString::new(name).unwrap(), 0);
        cuda!(self, cuModuleGetFunction(&raw mut kernel, module.0, name.as_ptr()))?;
        Ok(Handle(kernel))
    }

    pub fn upload(&self, contents: &[u8]) -> Result<Memory, String> {
        let mut address = 0;
        cuda!(self, cuMemAlloc_v2(&raw mut address, contents.len().max(1)))?;
        cuda!(self, cuMemcpyHtoD_v2(address, contents.as_ptr(), contents.len()))?;
        Ok(Memory { address, bytes: contents.len() })
    }

    pub fn download(&self, memory: Memory) -> Result<Vec<u8>, String> {
        let mut contents = vec![0; memory.bytes];
        cuda!(self, cuMemcpyDtoH_v2(contents.as_mut_ptr(), memory.address, memory.bytes))?;
        Ok(contents)
    }

    pub fn copy(&self, from: Memory, to: Memory) -> Result<(), String> {
        cuda!(self, cuMemcpyDtoD_v2(to.address, from.address, from.bytes.min(to.bytes)))
    }

    pub fn free(&self, memory: Memory) -> Result<(), String> {
        cuda!(self, cuMemFree_v2(memory.address))
    }

    /// Waits for the kernel, and returns its time in microseconds.
    pub fn launch(&self, kernel: Handle, shape: Shape, parameters: &[Vec<u8>]) -> Result<f32, String> {
        let Shape { grid: [across, down, deep], block: [x, y, z], shared_bytes } = shape;
        let pointers: Vec<_> = parameters.iter().map(|bytes| bytes.as_ptr()).collect();
        let pointers = if pointers.is_empty() { std::ptr::null() } else { pointers.as_ptr() };
        let (mut start, mut end, mut milliseconds) = (0usize, 0usize, 0f32);
        cuda!(self, cuEventCreate(&raw mut start, 0))?;
        cuda!(self, cuEventCreate(&raw mut end, 0))?;
        cuda!(self, cuEventRecord(start, 0))?;
        cuda!(self, cuLaunchKernel(kernel.0, across, down, deep, x, y, z, shared_bytes, 0, pointers, 0))?;
        cuda!(self, cuEventRecord(end, 0))?;
        cuda!(self, cuCtxSynchronize())?;
        cuda!(self, cuEventElapsedTime(&raw mut milliseconds, start, end))?;
        cuda!(self, cuEventDestroy_v2(start))?;
        cuda!(self, cuEventDestroy_v2(end))?;
        Ok(milliseconds * 1e3)
    }
}
