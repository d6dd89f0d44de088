//! Loads a code object as ROCr does: by its segments, its dynamic symbols and its notes.

use super::kernel::{Descriptor, Kernel, field};
use super::memory::{IMAGE_BASE, Image, Segment};
use super::{Gpu, Result};
use goblin::elf::program_header::PT_LOAD;
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF};
use goblin::elf::{Elf, header};
use std::collections::HashMap;

const EM_AMDGPU: u16 = 224;
const NT_AMDGPU_METADATA: u32 = 32;

pub struct Loaded {
    pub gpu: Gpu,
    pub image: Image,
    pub kernels: Vec<Kernel>,
}

pub fn load(file: &[u8]) -> Result<Loaded> {
    let elf = Elf::parse(file).map_err(|error| error.to_string())?;
    if elf.header.e_machine != EM_AMDGPU || elf.header.e_type != header::ET_DYN {
        return Err("this is not a linked AMDGPU code object".into());
    }
    let gpu = match elf.header.e_flags & 0xff {
        0x3f => Gpu::Gfx90a,
        0x4c => Gpu::Gfx942,
        // gfx1100, gfx1103, gfx1101, gfx1102 and gfx11-generic.
        0x41 | 0x44 | 0x46 | 0x47 | 0x54 => Gpu::Gfx11,
        other => return Err(format!("unknown GPU: EF_AMDGPU_MACH is {other:#x}")),
    };
    let mut symbols = HashMap::new();
    for symbol in elf.dynsyms.iter().skip(1) {
        let name = elf.dynstrtab.get_at(symbol.st_name).unwrap_or_default();
        if symbol.st_shndx == SHN_UNDEF as usize {
            return Err(format!("the symbol `{name}` is undefined"));
        }
        symbols.insert(name, symbol.st_value);
    }
    let mut image = map_segments(&elf, file)?;
    relocate(&elf, &mut image)?;

    let mut kernels = Vec::new();
    for note in elf.iter_note_headers(file).into_iter().flatten() {
        let mut note = note.map_err(|error| error.to_string())?;
        if note.n_type != NT_AMDGPU_METADATA {
            continue;
        }
        let metadata = rmpv::decode::read_value(&mut note.desc).map_err(|error| error.to_string())?;
        for entry in field(&metadata, "amdhsa.kernels").and_then(|list| list.as_array()).into_iter().flatten()
        {
            let name = field(entry, ".symbol").and_then(|name| name.as_str()).unwrap_or_default();
            let address =
                *symbols.get(name).ok_or_else(|| format!("the descriptor `{name}` is not exported"))?;
            let bytes = image.bytes.get(address as usize..).and_then(|bytes| bytes.first_chunk());
            let bytes = bytes.ok_or_else(|| format!("`{name}` is in no segment"))?;
            kernels.push(Kernel::new(entry, Descriptor::new(gpu, IMAGE_BASE + address, bytes)?)?);
        }
    }
    Ok(Loaded { gpu, image, kernels })
}

fn map_segments(elf: &Elf, file: &[u8]) -> Result<Image> {
    let mut image = Image { bytes: Vec::new(), segments: Vec::new() };
    for segment in elf.program_headers.iter().filter(|segment| segment.p_type == PT_LOAD) {
        let range = segment.vm_range();
        let contents = file.get(segment.file_range()).ok_or("a segment lies outside the file")?;
        image.bytes.resize(image.bytes.len().max(range.end.next_multiple_of(4096)), 0);
        image.bytes[range.start..][..contents.len()].copy_from_slice(contents);
        image.segments.push(Segment { range, is_writable: segment.is_write() });
    }
    Ok(image)
}

fn relocate(elf: &Elf, image: &mut Image) -> Result<()> {
    for relocation in &elf.dynrelas {
        let symbol = elf.dynsyms.get(relocation.r_sym).ok_or("a relocation names no symbol")?;
        let base = if symbol.st_shndx == SHN_ABS as usize { 0 } else { IMAGE_BASE };
        let address = (base + symbol.st_value).wrapping_add_signed(relocation.r_addend.unwrap_or(0));
        let bytes = address.to_le_bytes();
        let value = match relocation.r_type {
            // R_AMDGPU_ABS32_LO and R_AMDGPU_ABS32
            1 | 6 => &bytes[..4],
            // R_AMDGPU_ABS32_HI
            2 => &bytes[4..],
            // R_AMDGPU_ABS64 and R_AMDGPU_RELATIVE64
            3 | 13 => &bytes[..],
            other => return Err(format!("unknown dynamic relocation {other}")),
        };
        let at = relocation.r_offset as usize;
        let place = image.bytes.get_mut(at..at + value.len()).ok_or("a relocation is in no segment")?;
        place.copy_from_slice(value);
    }
    Ok(())
}
