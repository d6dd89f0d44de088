//! The one LLVM that this process uses.

use super::call::c_string;
use crate::os::crash;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    fn from_getter(get: unsafe extern "C" fn(*mut u32, *mut u32, *mut u32)) -> Self {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: `LLVMGetVersion` only writes the three numbers.
        unsafe { get(&mut major, &mut minor, &mut patch) };
        Self { major, minor, patch }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Nvptx,
    Amdgpu,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nvptx => "NVPTX",
            Self::Amdgpu => "AMDGPU",
        })
    }
}

/// Proof that LLVM is ready to be called.
#[derive(Clone, Debug)]
pub struct Llvm {
    pub version: Version,
    /// The shared library, or this program if LLVM is linked into it.
    pub path: PathBuf,
    /// Why this one was chosen.
    pub reason: &'static str,
}

impl Llvm {
    /// Registers a back end and sets LLVM's own options. Call it once, before any thread starts.
    pub fn start(&self, backend: Backend, arguments: &[&str]) {
        // SAFETY: the back end was found in this LLVM, and no other thread uses it yet.
        unsafe {
            llvm!(LLVMInstallFatalErrorHandler(Some(crash::on_fatal_error)));
            match backend {
                Backend::Nvptx => {
                    llvm!(LLVMInitializeNVPTXTargetInfo());
                    llvm!(LLVMInitializeNVPTXTarget());
                    llvm!(LLVMInitializeNVPTXTargetMC());
                    llvm!(LLVMInitializeNVPTXAsmPrinter());
                }
                Backend::Amdgpu => {
                    llvm!(LLVMInitializeAMDGPUTargetInfo());
                    llvm!(LLVMInitializeAMDGPUTarget());
                    llvm!(LLVMInitializeAMDGPUTargetMC());
                    llvm!(LLVMInitializeAMDGPUAsmPrinter());
                    llvm!(LLVMInitializeAMDGPUAsmParser());
                }
            }
        }
        crash::fail_if_llvm_exits();
        let program = ["ptx-link"].into_iter().chain(arguments.iter().copied());
        let pointers: Vec<_> = program.map(|text| c_string(text).into_raw().cast_const()).collect();
        // SAFETY: the strings are leaked, since LLVM's options may keep pointers into them.
        unsafe {
            llvm!(LLVMParseCommandLineOptions(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr()));
        }
    }
}

#[cfg(feature = "static-llvm")]
impl Llvm {
    pub fn built_in() -> Self {
        Self {
            version: Version::from_getter(super::call::sys::LLVMGetVersion),
            path: std::env::current_exe().unwrap_or_default(),
            reason: "linked into ptx-link",
        }
    }
}

#[cfg(not(feature = "static-llvm"))]
pub use shared::{SharedLibrary, Slot};

#[cfg(not(feature = "static-llvm"))]
mod shared {
    use super::{Backend, Llvm, Version};
    use libloading::Library;
    use std::ffi::c_void;
    use std::mem::{ManuallyDrop, transmute_copy};
    use std::path::{Path, PathBuf};
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

    static CHOSEN: OnceLock<ManuallyDrop<Library>> = OnceLock::new();

    /// An open libLLVM. It is never closed: LLVM's destructors do not allow that.
    pub struct SharedLibrary {
        library: ManuallyDrop<Library>,
        path: PathBuf,
        pub version: Version,
    }

    fn address_in(library: &Library, name: &str) -> Option<*mut c_void> {
        // SAFETY: the symbol is only read as an address.
        unsafe { library.get::<*mut c_void>(name).ok().map(|symbol| *symbol) }
    }

    impl SharedLibrary {
        /// A bare file name is looked for by the system's loader.
        pub fn open(path: &Path) -> Result<Self, String> {
            // SAFETY: the user's toolchain or options name this library, and so trust its code.
            let library = unsafe { Library::new(path) };
            let library =
                library.map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())?;
            let library = ManuallyDrop::new(library);
            let getter = address_in(&library, "LLVMGetVersion").ok_or("it is not LLVM, or is too old")?;
            // SAFETY: the function has had this signature since it was added.
            let version = Version::from_getter(unsafe { transmute_copy(&getter) });
            let found = if path.is_absolute() { None } else { crate::os::library_at(getter as usize) };
            Ok(Self { library, path: found.unwrap_or_else(|| path.to_owned()), version })
        }

        pub fn has(&self, backend: Backend) -> bool {
            address_in(&self.library, &format!("LLVMInitialize{backend}Target")).is_some()
        }

        /// Sends all calls to this library.
        pub fn choose(self, reason: &'static str) -> Llvm {
            CHOSEN.get_or_init(|| self.library);
            Llvm { version: self.version, path: self.path, reason }
        }
    }

    /// The remembered address of one LLVM function.
    pub struct Slot(AtomicPtr<c_void>);

    impl Slot {
        pub const fn new() -> Self {
            Self(AtomicPtr::new(std::ptr::null_mut()))
        }

        /// # Safety
        /// `Signature` must be the function pointer type of `name`.
        #[inline]
        pub unsafe fn typed_like<Signature>(&self, name: &str, _: impl Fn() -> Signature) -> Signature {
            let mut address = self.0.load(Relaxed);
            if address.is_null() {
                address = self.look_up(name);
            }
            // SAFETY: the caller's promise.
            unsafe { transmute_copy(&address) }
        }

        #[cold]
        fn look_up(&self, name: &str) -> *mut c_void {
            let Some(address) = CHOSEN.get().and_then(|library| address_in(library, name)) else {
                crate::os::crash::exit_with(&["this LLVM has no function `", name, "`"]);
            };
            self.0.store(address, Relaxed);
            address
        }
    }
}
