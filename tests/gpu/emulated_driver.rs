//! A stand-in for libcuda, with just the calls that the runner makes. It runs PTX in the emulator.

#![allow(non_snake_case)]

use emulator::ptx::Module;
use emulator::{Argument, Device, Launch};
use std::ffi::{CStr, c_char};

const SUCCESS: i32 = 0;
const CAPABILITY_MAJOR: u32 = 75;
const NOT_FOUND: i32 = 500;
const LAUNCH_FAILED: i32 = 719;

/// Each handle is a box that the runner holds. "Device memory" is one too.
type Memory = Vec<u8>;
type Kernel = (&'static mut Module, String);

/// Exports functions that return `SUCCESS`, unless they say otherwise.
macro_rules! driver {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> i32 {
            // SAFETY: the runner passes live handles, C strings, and buffers of the size that it states.
            #[allow(unused_unsafe)]
            unsafe { $body };
            SUCCESS
        }
    )*};
}

driver! {
    fn cuInit() {}
    fn cuDeviceGetAttribute(value: &mut u32, attribute: u32) { *value = if attribute == CAPABILITY_MAJOR { 8 } else { 9 } }
    fn cuEventCreate() {}
    fn cuEventRecord() {}
    fn cuEventElapsedTime() {}
    fn cuEventDestroy_v2() {}
    fn cuCtxCreate_v2() {}
    fn cuCtxSetLimit() {}
    fn cuCtxSynchronize() {}
    fn cuCtxDestroy_v2() {}
    fn cuModuleLoadData(module: *mut Box<Module>, ptx: *const c_char) {
        module.write(Box::new(Module::load(CStr::from_ptr(ptx).to_str().unwrap())))
    }
    fn cuModuleUnload(_module: Box<Module>) {}
    fn cuModuleGetFunction(kernel: *mut Box<Kernel>, module: &'static mut Module, name: *const c_char) {
        let name = CStr::from_ptr(name).to_str().unwrap();
        if !module.has(name) {
            return NOT_FOUND;
        }
        kernel.write(Box::new((module, name.to_owned())))
    }
    fn cuMemAlloc_v2(memory: *mut Box<Memory>, size: usize) { memory.write(Box::new(vec![0; size])) }
    fn cuMemFree_v2(_memory: Box<Memory>) {}
    fn cuMemcpyHtoD_v2(to: &mut Memory, from: *const u8, size: usize) { to.as_mut_ptr().copy_from(from, size) }
    fn cuMemcpyDtoH_v2(to: *mut u8, from: &Memory, size: usize) { to.copy_from(from.as_ptr(), size) }
    fn cuLaunchKernel(
        kernel: &mut Kernel, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, _stream: u64, parameters: Option<&*const *mut Memory>
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let launch = Launch { grid, block, dynamic_shared_bytes, seed: 0 };
        let mut argument = parameters.map(|&first| Argument::Buffer(&mut **first));
        if let Err(why) = kernel.0.launch(&kernel.1, &launch, argument.as_mut_slice()) {
            eprintln!("{why}");
            return LAUNCH_FAILED;
        }
    }
}
