//! Reads a finished AMDGPU code object: its GPU, and what the host can look up in it.

use super::{Interface, Signature, Slot};
use crate::input::elf::{self, ElfObject, KernelMetadata};
use crate::target::amdgpu::gpu;
use goblin::elf::{Elf, header::ET_DYN};

pub fn is_finished(file: &[u8]) -> bool {
    elf::gpu_triple(file).is_some_and(|triple| triple.starts_with("amdgcn"))
        && Elf::parse_header(file).is_ok_and(|header| header.e_type == ET_DYN)
}

/// Its target ID, such as `gfx90a:xnack+`.
pub fn gpu(code: &[u8]) -> Result<String, String> {
    if !is_finished(code) {
        return Err("it is not a finished code object".into());
    }
    Ok(gpu::target_id(&ElfObject::read(code)?).ok_or("it names no GPU")?)
}

/// Whether one target ID leaves a feature open that another for the same processor sets.
pub fn ids_conflict(one: &str, other: &str) -> bool {
    one.split(':').next() == other.split(':').next()
        && ["sramecc", "xnack"].iter().any(|feature| one.contains(feature) != other.contains(feature))
}

pub(super) fn interface(code: &[u8]) -> Result<Interface, String> {
    let object = ElfObject::read(code)?;
    let exported: rustc_hash::FxHashSet<_> =
        object.elf.dynsyms.iter().filter_map(|symbol| object.elf.dynstrtab.get_at(symbol.st_name)).collect();
    let statics = object.globals().filter(|symbol| {
        symbol.is_variable
            && symbol.is_defined
            && exported.contains(symbol.name)
            && !symbol.name.ends_with(".kd")
    });
    Ok(Interface {
        kernels: object.kernels.iter().map(signature).collect(),
        statics: statics.map(|symbol| (symbol.name.to_owned(), symbol.size)).collect(),
    })
}

fn signature(kernel: &KernelMetadata) -> Signature {
    let number = |value: &rmpv::Value| value.as_u64().unwrap_or(0);
    let from_host = kernel
        .list(".args")
        .iter()
        .filter(|argument| !argument[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden_")));
    let slot = |argument: &rmpv::Value| Slot {
        offset: number(&argument[".offset"]),
        size: number(&argument[".size"]),
    };
    Signature {
        name: kernel.name().to_owned(),
        parameters: from_host.map(slot).collect(),
        max_threads: Some(kernel.number(".max_flat_workgroup_size")).filter(|&most| most > 0),
        required_block: kernel
            .list(".reqd_workgroup_size")
            .first_chunk()
            .map(|shape| shape.each_ref().map(number)),
    }
}
