//! Puts the finished code of several GPUs together: in a fatbin, an offload bundle or a Rust module.

pub mod bundle;
mod code_object;
pub mod fatbin;
mod ptx;
pub mod rust_module;

pub use ptx::{Architecture, for_later_gpu};

use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::Backend;

/// One GPU's finished code.
pub struct Image {
    pub backend: Backend,
    /// As the code itself names it, such as `sm_90a` or `gfx90a:xnack+`.
    pub gpu: String,
    /// PTX, or a code object.
    pub code: Vec<u8>,
    pub cubin: Option<Vec<u8>>,
}

/// What the host can look up in an image.
#[derive(Default)]
struct Interface {
    kernels: Vec<Signature>,
    /// Each with its size.
    statics: Vec<(String, u64)>,
}

struct Signature {
    name: String,
    parameters: Vec<Slot>,
    max_threads: Option<u64>,
    required_block: Option<[u64; 3]>,
}

/// Where a parameter lies among a kernel's others.
#[derive(Clone, Copy, PartialEq)]
struct Slot {
    offset: u64,
    size: u64,
}

impl Image {
    pub fn new(backend: Backend, code: Vec<u8>) -> std::result::Result<Self, String> {
        let gpu = match backend {
            Backend::Nvptx => ptx::gpu(&code)?,
            Backend::Amdgpu => code_object::gpu(&code)?,
        };
        Ok(Self { backend, gpu, code, cubin: None })
    }

    /// The images in a file that an earlier link wrote, or `None` if it is anything else.
    pub fn all_in(file: &[u8]) -> Option<std::result::Result<Vec<Self>, String>> {
        let (backend, codes) = match file {
            _ if fatbin::has_magic(file) => (Backend::Nvptx, fatbin::read(file)),
            _ if bundle::has_magic(file) => (Backend::Amdgpu, bundle::read(file)),
            _ if code_object::is_finished(file) => (Backend::Amdgpu, Ok(vec![file])),
            _ if ptx::is_ptx(file) => (Backend::Nvptx, Ok(vec![file])),
            _ => return None,
        };
        Some(codes.and_then(|codes| codes.into_iter().map(|code| Self::new(backend, code.into())).collect()))
    }

    /// It is read from the code that the driver will get, so it needs no tool and cannot be stale.
    fn interface(&self) -> Result<Interface> {
        let interface = match self.backend {
            Backend::Nvptx => ptx::interface(&self.code),
            Backend::Amdgpu => code_object::interface(&self.code),
        };
        Ok(interface.map_err(|why| format!("cannot read the code for {}: {why}", self.gpu))?)
    }
}

/// Sorts the images, oldest GPU first, and refuses two that a driver could not choose between.
pub fn put_in_order(images: &mut [Image]) -> Result<()> {
    images.sort_by_key(|image| (Architecture::of(&image.gpu), image.gpu.clone()));
    for (index, one) in images.iter().enumerate() {
        for other in &images[..index] {
            if one.gpu == other.gpu {
                return Err(format!("there are two images for {}", one.gpu).into());
            }
            if code_object::ids_conflict(&one.gpu, &other.gpu) {
                let refusal = Diagnostic::new(format!("{} and {} serve the same GPU", other.gpu, one.gpu));
                return Err(refusal.help("name the same features in both, or in neither").into());
            }
        }
    }
    Ok(())
}

/// Reads the little-endian number of `size` bytes at `offset`.
fn number_at(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let digits = bytes.get(offset..)?.get(..size)?;
    digits.iter().rev().fold(0u64, |number, &digit| number << 8 | u64::from(digit)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_files_are_read_or_refused() {
        let ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .global .align 4 .u32 S;\n\
            .visible .entry k(.param .align 8 .b8 a[16], .param .u32 b)\n.maxntid 64, 1, 1\n{\nret;\n}\n";
        let images = [Image::new(Backend::Nvptx, ptx.into()).unwrap()];
        let code_object =
            Image { backend: Backend::Amdgpu, gpu: "gfx90a".into(), code: vec![1], cubin: None };
        let mut read = 0;
        for seed in
            [ptx.into(), fatbin::write(&images).unwrap(), bundle::write(&[code_object])[..200].to_vec()]
        {
            for damaged in crate::fuzz::mutations(&seed) {
                let images = Image::all_in(&damaged).and_then(|images| images.ok()).unwrap_or_default();
                read +=
                    usize::from(!images.is_empty() && rust_module::write(&images, "k.rs".as_ref()).is_ok());
            }
        }
        assert!(read > 0);
    }
}
