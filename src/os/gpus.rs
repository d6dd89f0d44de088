//! Asks the vendors' drivers which GPUs this machine has.

use libloading::Library;
use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

/// The first of these that loads. It is never closed, since a driver starts threads.
fn open(names: impl IntoIterator<Item = PathBuf>) -> Option<ManuallyDrop<Library>> {
    // SAFETY: these are the drivers that the user's programs would load.
    names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok()).map(ManuallyDrop::new)
}

/// Calls a function of a driver. It is an error if that is absent, or returns anything but 0.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        // SAFETY: the types are those that the vendor documents, and each pointer is to enough memory.
        match unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).map(|function| function($($argument),*)) } {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{} failed with error {status}", $name)),
            Err(_) => Err(format!("the driver has no {}", $name)),
        }
    };
}

/// Names such as `sm_86`, or why there are none.
pub fn nvidia() -> Result<Vec<String>, String> {
    const COMPUTE_CAPABILITY_MAJOR_AND_MINOR: [c_int; 2] = [75, 76];
    let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    let cuda = open([name.into()]).ok_or_else(|| format!("cannot load NVIDIA's driver, {name}"))?;
    let (mut count, mut names) = (0, Vec::new());
    call!(cuda, "cuInit", 0 => u32)?;
    call!(cuda, "cuDeviceGetCount", &mut count => *mut c_int)?;
    for number in 0..count {
        let (mut device, mut digits) = (0, [0; 2]);
        call!(cuda, "cuDeviceGet", &mut device => *mut c_int, number => c_int)?;
        for (digit, attribute) in digits.iter_mut().zip(COMPUTE_CAPABILITY_MAJOR_AND_MINOR) {
            call!(cuda, "cuDeviceGetAttribute", digit => *mut c_int, attribute => c_int, device => c_int)?;
        }
        names.push(format!("sm_{}{}", digits[0], digits[1]));
    }
    Ok(names)
}

/// Names such as `gfx90a`, or why there are none. They have no features, so the code runs in any mode.
pub fn amd() -> Result<Vec<String>, String> {
    /// `hipDeviceProp_t`, with room to spare.
    #[repr(align(8))]
    struct Properties([u8; 4096]);
    let names: &[&str] = match cfg!(windows) {
        true => &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
        false => &["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
    };
    let prefixes = super::paths::directories_in("ROCM_PATH").into_iter().chain(["/opt/rocm".into()]);
    let installed =
        prefixes.map(|prefix| prefix.join("lib").join(names[0])).filter(|path| path.is_absolute());
    let hip = open(names.iter().map(PathBuf::from).chain(installed));
    let hip = hip.ok_or_else(|| format!("cannot load AMD's runtime, {}", names[0]))?;
    let (mut count, mut names) = (0, Vec::new());
    call!(hip, "hipGetDeviceCount", &mut count => *mut c_int)?;
    for number in 0..count {
        let mut properties = Properties([0; 4096]);
        let mut ask = |function| call!(hip, function, &mut properties => *mut Properties, number => c_int);
        // Where `gcnArchName` lies since HIP 6, and before.
        let offset = match ask("hipGetDevicePropertiesR0600") {
            Ok(()) => 1160,
            Err(_) => ask("hipGetDeviceProperties").map(|()| 396)?,
        };
        let id = CStr::from_bytes_until_nul(&properties.0[offset..]).unwrap_or_default().to_string_lossy();
        names.extend(id.split(':').next().map(str::to_owned));
    }
    Ok(names)
}
