//! Runs a folder of PTX on an NVIDIA GPU. It needs only the driver; see `docs/testing.md`.
//!
//! Each line of the folder's `manifest` is `PTX KERNEL INPUT EXPECTED COMPARISON`, and may end with
//! the shape of a block, `X Y Z`. The kernel gets the input's records, one for each thread. With
//! `--time`, each launch of no stated shape is also timed.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::process::ExitCode;
use std::ptr::null_mut;
use std::time::Instant;

const RECORD_BYTES: usize = 1024;
const USUAL_BLOCK: [usize; 3] = [64, 1, 1];
const LAUNCH_SHARED_BYTES: usize = 1024;
const STACK_BYTES: usize = 16 << 10;
const NO_GPU: u8 = 77;
/// A timed launch repeats the records, to fill the GPU.
const TIMED_THREADS: usize = 1 << 18;
const MOST_ULPS: i128 = 4;
/// If a module has this kernel, it runs first, in one thread.
const INIT_KERNEL: &CStr = c"run_constructors";

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

struct Driver(*mut c_void);

/// Calls a driver function. Every argument that is used here travels as one machine word.
macro_rules! cuda {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let name = CString::new(stringify!($name)).unwrap();
        // SAFETY: the arguments are those of the CUDA driver API, and pointers outlive the call.
        let status = unsafe {
            let function: unsafe extern "C" fn($(cuda!(@word $argument)),*) -> c_int = std::mem::transmute(dlsym($driver.0, name.as_ptr()));
            function($($argument as usize),*)
        };
        if status == 0 { Ok(()) } else { Err(format!("{} failed with error {status}", stringify!($name))) }
    }};
    (@word $argument:expr) => { usize };
}

impl Driver {
    fn open() -> Result<Self, String> {
        // SAFETY: the name is a C string.
        let driver = Self(unsafe { dlopen(c"libcuda.so.1".as_ptr(), 2) });
        if driver.0.is_null() {
            return Err("there is no CUDA driver".into());
        }
        cuda!(driver, cuInit(0))?;
        Ok(driver)
    }

    /// Each kernel gets a context of its own, so that one that traps does not fail the rest.
    fn run(&self, ptx: &[u8], kernel: &str, input: &[u8], block: [usize; 3], is_timed: bool) -> Result<(Vec<u8>, Option<f64>), String> {
        let (mut device, mut context): (c_int, *mut c_void) = (0, null_mut());
        cuda!(self, cuDeviceGet(&raw mut device, 0))?;
        cuda!(self, cuCtxCreate_v2(&raw mut context, 0, device))?;
        let launched = cuda!(self, cuCtxSetLimit(0, STACK_BYTES)).and_then(|()| {
            let (output, _) = self.launch(ptx, kernel, input, block)?;
            let many = input.repeat(TIMED_THREADS * RECORD_BYTES / input.len());
            let times = (0..if is_timed { 7 } else { 0 }).map(|_| Ok(self.launch(ptx, kernel, &many, block)?.1));
            Ok((output, times.collect::<Result<Vec<_>, String>>()?.into_iter().reduce(f64::min)))
        });
        let _ = cuda!(self, cuCtxDestroy_v2(context));
        launched
    }

    /// Returns the records, and the launch's microseconds.
    fn launch(&self, ptx: &[u8], kernel: &str, input: &[u8], [x, y, z]: [usize; 3]) -> Result<(Vec<u8>, f64), String> {
        let (ptx, name) = (CString::new(ptx).unwrap(), CString::new(kernel).unwrap());
        let (mut module, mut function, mut memory): (*mut c_void, *mut c_void, u64) = (null_mut(), null_mut(), 0);
        let mut output = vec![0u8; input.len()];
        cuda!(self, cuModuleLoadData(&raw mut module, ptx.as_ptr()))?;
        if cuda!(self, cuModuleGetFunction(&raw mut function, module, INIT_KERNEL.as_ptr())).is_ok() {
            cuda!(self, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0))?;
        }
        cuda!(self, cuModuleGetFunction(&raw mut function, module, name.as_ptr()))?;
        cuda!(self, cuMemAlloc_v2(&raw mut memory, input.len()))?;
        cuda!(self, cuMemcpyHtoD_v2(memory, input.as_ptr(), input.len()))?;
        cuda!(self, cuCtxSynchronize())?;
        let (parameters, blocks) = ([&raw const memory], input.len() / RECORD_BYTES / (x * y * z));
        let start = Instant::now();
        cuda!(self, cuLaunchKernel(function, blocks, 1, 1, x, y, z, LAUNCH_SHARED_BYTES, 0, parameters.as_ptr(), 0))?;
        cuda!(self, cuCtxSynchronize())?;
        let microseconds = start.elapsed().as_secs_f64() * 1e6;
        cuda!(self, cuMemcpyDtoH_v2(output.as_mut_ptr(), memory, input.len()))?;
        cuda!(self, cuMemFree_v2(memory))?;
        cuda!(self, cuModuleUnload(module))?;
        Ok((output, microseconds))
    }
}

/// The offset of the first value that differs.
fn first_difference(actual: &[u8], expected: &[u8], comparison: &str) -> Option<usize> {
    let (width, tolerance) = match comparison {
        "f32" => (4, MOST_ULPS),
        "f64" => (8, MOST_ULPS),
        "none" => return None,
        _ => (1, 0),
    };
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | i128::from(byte));
    let differs = |(one, other)| (bits(one) - bits(other)).abs() > tolerance;
    actual.chunks(width).zip(expected.chunks(width)).position(differs).map(|index| index * width)
}

fn main() -> ExitCode {
    let is_timed = std::env::args().any(|argument| argument == "--time");
    let program = std::env::current_exe().unwrap();
    let folder = program.parent().unwrap_or(Path::new("."));
    let read = |name: &str| std::fs::read(folder.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
    let driver = match Driver::open() {
        Ok(driver) => driver,
        Err(why) => {
            println!("no GPU: {why}");
            return NO_GPU.into();
        }
    };
    let (mut passed, mut failed) = (0, 0);
    for line in String::from_utf8(read("manifest")).unwrap().lines() {
        let words: Vec<_> = line.split(' ').collect();
        let [ptx, kernel, input, expected, comparison, ref shape @ ..] = words[..] else { panic!("bad line: {line}") };
        let block = <[&str; 3]>::try_from(shape).map_or(USUAL_BLOCK, |lengths| lengths.map(|length| length.parse().unwrap()));
        let verdict = driver.run(&read(ptx), kernel, &read(input), block, is_timed && shape.is_empty()).and_then(|(output, time)| match first_difference(&output, &read(expected), comparison) {
            Some(at) => Err(format!("record {} differs at byte {}", at / RECORD_BYTES, at % RECORD_BYTES)),
            None => Ok(time),
        });
        match &verdict {
            Ok(Some(time)) => println!("{kernel:<24}{ptx:<24}{time:>12.0} us"),
            Ok(None) => {}
            Err(why) => println!("FAILED {kernel} in {ptx}: {why}"),
        }
        *(if verdict.is_ok() { &mut passed } else { &mut failed }) += 1;
    }
    println!("GPU: {passed} passed, {failed} failed");
    u8::from(failed > 0).into()
}
