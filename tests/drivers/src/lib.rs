//! One library that stands in for NVIDIA's driver and for HIP, under either's file name.
//!
//! `STAND_IN_GPUS` lists the machine's GPUs, such as `sm_86,gfx90a:xnack-`. Kernels run in the emulators,
//! on the first of each vendor's. A cubin is refused, as by a driver that is older than the toolkit.

#![allow(non_snake_case)]

mod machine;

use machine::{MACHINE, Status};
use std::ffi::{CStr, c_char, c_int};

const INVALID_VALUE: c_int = 1;
const NO_DEVICE: c_int = 100;
const INVALID_DEVICE: c_int = 101;

fn gpus(prefix: &str) -> Vec<String> {
    let list = std::env::var("STAND_IN_GPUS").unwrap_or_default();
    list.split(',').filter(|gpu| gpu.starts_with(prefix)).map(str::to_owned).collect()
}

fn gpu(prefix: &str, number: c_int) -> Result<String, c_int> {
    let all = gpus(prefix);
    all.get(number as usize).cloned().ok_or(if all.is_empty() { NO_DEVICE } else { INVALID_DEVICE })
}

/// Exports a function under each of its names. It returns 0, unless its body fails with `?`.
macro_rules! driver {
    ($(fn $($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(driver!(@each $($name)+ = ($($parameters)*) $body);)*
    };
    (@each $($name:ident)+ = $parameters:tt $body:block) => { $(driver!(@one $name $parameters $body);)+ };
    (@one $name:ident ($($parameter:ident: $type:ty),*) $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            // SAFETY: the caller passes what the vendor's documentation asks for.
            let status: Status = (|| Ok(unsafe { $body }))();
            status.err().unwrap_or(0)
        }
    };
}

driver! {
    fn cuInit() { gpu("sm_", 0)?; }
    fn cuDeviceGetCount(count: &mut c_int) { *count = gpus("sm_").len() as c_int }
    fn cuDeviceGet(device: &mut c_int, number: c_int) { *device = gpu("sm_", number).map(|_| number)? }
    fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, device: c_int) {
        let sm: c_int = gpu("sm_", device)?["sm_".len()..].parse().unwrap();
        // The compute capability's two parts, and whether there are memory pools.
        *value = match attribute { 75 => sm / 10, 76 => sm % 10, 115 => 0, _ => return Err(INVALID_VALUE) }
    }
    fn cuDevicePrimaryCtxRetain | cuCtxGetCurrent(context: &mut usize) { *context = 1 }
    fn cuDevicePrimaryCtxRelease_v2 | cuCtxSetCurrent() {}
    fn cuGetErrorName | cuGetErrorString(_status: c_int, text: &mut *const c_char) { *text = c"an error".as_ptr() }
    fn cuModuleLoadData(module: &mut usize, image: *const c_char) {
        *module = MACHINE.with_borrow_mut(|machine| machine.load_ptx(CStr::from_ptr(image), &gpu("sm_", 0)?))?
    }

    fn hipSetDevice(number: c_int) { gpu("gfx", number)?; }
    fn hipGetDeviceCount(count: &mut c_int) { *count = gpu("gfx", 0).map(|_| gpus("gfx").len() as c_int)? }
    fn hipGetDevicePropertiesR0600(properties: &mut [u8; 1472], number: c_int) {
        const GCN_ARCH_NAME: usize = 1160;
        let name = gpu("gfx", number)?;
        properties.fill(0);
        properties[GCN_ARCH_NAME..][..name.len()].copy_from_slice(name.as_bytes())
    }
    fn hipModuleLoadData(module: &mut usize, image: *const u8) {
        // lld puts the section headers last.
        let header = goblin::elf::Elf::parse_header(std::slice::from_raw_parts(image, 64)).map_err(|_| INVALID_VALUE)?;
        let size = header.e_shoff as usize + usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        let file = std::slice::from_raw_parts(image, size);
        *module = MACHINE.with_borrow_mut(|machine| machine.load_code_object(file, &gpu("gfx", 0)?))?
    }

    fn cuCtxSynchronize | hipDeviceSynchronize() {}
    fn cuModuleUnload | hipModuleUnload | cuMemFree_v2 | hipFree() {}
    fn cuModuleGetFunction | hipModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) {
        *function = MACHINE.with_borrow_mut(|machine| machine.function(module, CStr::from_ptr(name)))?
    }
    fn cuModuleGetGlobal_v2 | hipModuleGetGlobal(address: &mut u64, size: &mut usize, module: usize, name: *const c_char) {
        (*address, *size) = MACHINE.with_borrow_mut(|machine| machine.variable(module, CStr::from_ptr(name)))?
    }
    fn cuMemAlloc_v2 | hipMalloc(address: &mut u64, size: usize) {
        *address = MACHINE.with_borrow_mut(|machine| machine.allocate(size))
    }
    fn cuMemcpyHtoD_v2 | hipMemcpyHtoD(to: u64, from: *const u8, size: usize) {
        MACHINE.with_borrow_mut(|machine| machine.bytes(to, size).map(|to| to.as_mut_ptr().copy_from(from, size)))?
    }
    fn cuMemcpyDtoH_v2 | hipMemcpyDtoH(to: *mut u8, from: u64, size: usize) {
        MACHINE.with_borrow_mut(|machine| machine.bytes(from, size).map(|from| to.copy_from(from.as_ptr(), size)))?
    }
    fn cuLaunchKernel | hipModuleLaunchKernel(
        function: usize, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared_bytes: u32, _stream: usize, arguments: *const *const u8
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let launch = emulator::Launch { grid, block, dynamic_shared_bytes, seed: 0 };
        let argument = |index, size| std::slice::from_raw_parts(*arguments.add(index), size).to_vec();
        MACHINE.with_borrow_mut(|machine| machine.launch(function, &launch, argument))?
    }
}
