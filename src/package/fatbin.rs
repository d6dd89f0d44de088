//! NVIDIA's fatbin: a header, and then entries that each have a header and a cubin or PTX.
//!
//! The format is not published. The tests compare it with what NVIDIA's `fatbinary` writes.

use super::ptx::{self, Architecture};
use super::{Image, number_at};
use crate::cli::options::PtxVersion;
use goblin::elf::{Elf, header::EI_ABIVERSION};

const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_BYTES: usize = 16;
const ENTRY_HEADER_BYTES: usize = 64;
const PTX: u16 = 1;
const CUBIN: u16 = 2;

const FOR_64_BIT_LINUX: u64 = 0x11;
const IS_FOR_ONE_GPU: u64 = 1 << 20;
const IS_FOR_ONE_FAMILY: u64 = 1 << 21;
const HAS_COMPATIBILITY_RECORDS: u64 = 1 << 24;
/// From this GPU on, an entry's header repeats its cubin's `.nv.compat` section.
const FIRST_WITH_COMPATIBILITY_RECORDS: u32 = 100;

struct Entry<'a> {
    kind: u16,
    gpu: Architecture,
    /// Major and minor.
    version: (u16, u16),
    /// What follows the fixed header. PTX has it empty, and a newer cubin has its compatibility records.
    extra: Option<&'a [u8]>,
    content: &'a [u8],
}

pub fn has_magic(file: &[u8]) -> bool {
    file.starts_with(&MAGIC)
}

/// `images` are NVIDIA's, in order.
pub fn write(images: &[Image]) -> Result<Vec<u8>, String> {
    let mut entries = Vec::new();
    for image in images {
        let gpu =
            Architecture::of(&image.gpu).ok_or_else(|| format!("a fatbin cannot hold {}", image.gpu))?;
        if let Some(cubin) = &image.cubin {
            cubin_entry(gpu, cubin)?.append_to(&mut entries);
        }
        if ptx::is_shipped(image, images) {
            let PtxVersion(version) = ptx::header(&image.code, ".version").unwrap_or_default().parse()?;
            let version = ((version / 10) as u16, (version % 10) as u16);
            let content = &[&image.code[..], b"\0"].concat();
            Entry { kind: PTX, gpu, version, extra: Some(&[]), content }.append_to(&mut entries);
        }
    }
    let (version, size) = (1u16.to_le_bytes(), (HEADER_BYTES as u16).to_le_bytes());
    Ok([&MAGIC[..], &version, &size, &(entries.len() as u64).to_le_bytes(), &entries].concat())
}

fn cubin_entry(gpu: Architecture, cubin: &[u8]) -> Result<Entry<'_>, String> {
    let elf = Elf::parse(cubin).map_err(|error| format!("a cubin is damaged: {error}"))?;
    let section = elf.section_headers.iter().find(|section| {
        gpu.sm >= FIRST_WITH_COMPATIBILITY_RECORDS
            && elf.shdr_strtab.get_at(section.sh_name) == Some(".nv.compat")
    });
    let extra = section.and_then(|section| cubin.get(section.file_range()?));
    Ok(Entry {
        kind: CUBIN,
        gpu,
        version: (1, elf.header.e_ident[EI_ABIVERSION].into()),
        extra,
        content: cubin,
    })
}

impl Entry<'_> {
    fn append_to(&self, file: &mut Vec<u8>) {
        let word = |number: usize| (number as u32).to_le_bytes();
        // An offset and a length come first, and then an empty C string.
        let extra = self.extra.map(|bytes| {
            padded(&[&word(ENTRY_HEADER_BYTES + 8)[..], &word(bytes.len()), b"\0", bytes].concat())
        });
        let (extra, content) = (extra.unwrap_or_default(), padded(self.content));
        let mut flags = match self.gpu.suffix {
            None => FOR_64_BIT_LINUX,
            Some('a') => FOR_64_BIT_LINUX | IS_FOR_ONE_GPU,
            Some(_) => FOR_64_BIT_LINUX | IS_FOR_ONE_FAMILY,
        };
        if self.kind == CUBIN && self.extra.is_some() {
            flags |= HAS_COMPATIBILITY_RECORDS;
        }
        let (uncompressed, unnamed) = ([0; 4], [0; 8]);
        let header: [&[u8]; 12] = [
            &self.kind.to_le_bytes(),
            &[1, 1],
            &word(ENTRY_HEADER_BYTES + extra.len()),
            &(content.len() as u64).to_le_bytes(),
            &uncompressed,
            &word(if extra.is_empty() { 0 } else { ENTRY_HEADER_BYTES }),
            &self.version.1.to_le_bytes(),
            &self.version.0.to_le_bytes(),
            &self.gpu.sm.to_le_bytes(),
            &unnamed,
            &flags.to_le_bytes(),
            &[0; 16],
        ];
        file.extend([header.concat(), extra, content].concat());
    }
}

fn padded(bytes: &[u8]) -> Vec<u8> {
    let mut padded = bytes.to_vec();
    padded.resize(bytes.len().next_multiple_of(8), 0);
    padded
}

/// Each GPU's PTX, from a fatbin that holds nothing else.
pub fn read(file: &[u8]) -> Result<Vec<&[u8]>, String> {
    const TRUNCATED: &str = "it is a truncated fatbin";
    let length = number_at(file, 8, 8).ok_or(TRUNCATED)?;
    let mut rest = file[HEADER_BYTES..].get(..length).ok_or(TRUNCATED)?;
    let mut texts = Vec::new();
    while !rest.is_empty() {
        let field = |offset, size| number_at(rest, offset, size).ok_or(TRUNCATED);
        if field(0, 2)? != usize::from(PTX) || field(16, 4)? != 0 {
            return Err("it is a fatbin with more than plain PTX; link it with --no-cubins".into());
        }
        let after_header = rest.get(field(4, 4)?.max(ENTRY_HEADER_BYTES)..).ok_or(TRUNCATED)?;
        let (content, after) = after_header.split_at_checked(field(8, 8)?).ok_or(TRUNCATED)?;
        texts.extend(content.split(|&byte| byte == 0).next());
        rest = after;
    }
    Ok(texts)
}
