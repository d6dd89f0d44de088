//! Reads AMDGPU ELF objects: their symbols, and the metadata of their kernels.

use goblin::elf::header::{EM_AMDGPU, ET_REL, machine_to_str};
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF, SHT_NOBITS, SHT_SYMTAB};
use goblin::elf::{Elf, sym};
use rmpv::Value;

const METADATA_NOTE: u32 = 32;
const HSA_ABI: u8 = 64;

pub fn machine_name(bytes: &[u8]) -> Option<&'static str> {
    bytes.starts_with(b"\x7fELF").then(|| {
        Elf::parse_header(bytes).map_or("an unknown machine", |header| machine_to_str(header.e_machine))
    })
}

pub fn amdgpu_triple(bytes: &[u8]) -> Option<&'static str> {
    let header = Elf::parse_header(bytes).ok().filter(|header| header.e_machine == EM_AMDGPU)?;
    Some(if header.e_ident[7] == HSA_ABI { "amdgcn-amd-amdhsa" } else { "amdgcn-amd-unknown" })
}

/// Blanks the unused private symbols that only name a number. LLVM leaves eight for each kernel, which
/// repeat its metadata.
pub fn without_named_numbers(object: &[u8]) -> Vec<u8> {
    let mut bytes = object.to_vec();
    let Ok(elf) = Elf::parse(object) else { return bytes };
    let table = elf.section_headers.iter().find(|section| section.sh_type == SHT_SYMTAB);
    let table = table.and_then(|table| bytes.get_mut(table.file_range()?)).unwrap_or_default();
    let relocations = elf.shdr_relocs.iter().flat_map(|(_, section)| section.iter());
    let used: rustc_hash::FxHashSet<_> = relocations.map(|relocation| relocation.r_sym).collect();
    for (index, (entry, symbol)) in table.chunks_exact_mut(sym::sym64::SIZEOF_SYM).zip(&elf.syms).enumerate()
    {
        if symbol.st_shndx == SHN_ABS as usize && symbol.st_info == 0 && !used.contains(&index) {
            entry.fill(0);
        }
    }
    bytes
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Local,
    Strong,
    Weak,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub binding: Binding,
    pub is_defined: bool,
    pub is_hidden: bool,
    pub is_variable: bool,
    pub size: u64,
    /// A function's instructions, in a relocatable object.
    pub code: &'a [u8],
}

/// One kernel's record in the metadata.
pub struct KernelMetadata(Value);

impl KernelMetadata {
    pub fn name(&self) -> &str {
        self.0[".name"].as_str().unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> u64 {
        self.0[key].as_u64().unwrap_or(0)
    }

    pub fn uses_dynamic_stack(&self) -> bool {
        self.0[".uses_dynamic_stack"].as_bool().unwrap_or(false)
    }
}

pub struct ElfObject<'a> {
    pub is_relocatable: bool,
    pub symbols: Vec<Symbol<'a>>,
    pub dynamic_symbols: Vec<&'a str>,
    pub sections: Vec<&'a str>,
    pub kernels: Vec<KernelMetadata>,
    /// Such as `gfx90a:xnack+`.
    pub cpu: Option<String>,
    pub code_object_version: u64,
}

impl<'a> ElfObject<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let elf = Elf::parse(bytes).map_err(|error| error.to_string())?;
        let stored = elf.section_headers.iter().filter(|section| section.sh_type != SHT_NOBITS);
        if elf.section_headers.is_empty()
            || stored.clone().any(|section| section.check_size(bytes.len()).is_err())
        {
            return Err("its sections are truncated".into());
        }
        let code_of = |symbol: &sym::Sym| {
            let section = elf.section_headers.get(symbol.st_shndx).filter(|_| symbol.is_function())?;
            bytes.get(section.file_range()?)?.get(symbol.st_value as usize..)?.get(..symbol.st_size as usize)
        };
        let symbols = elf.syms.iter().filter_map(|symbol| {
            Some(Symbol {
                name: elf.strtab.get_at(symbol.st_name).filter(|name| !name.is_empty())?,
                binding: match symbol.st_bind() {
                    sym::STB_LOCAL => Binding::Local,
                    sym::STB_WEAK => Binding::Weak,
                    _ => Binding::Strong,
                },
                is_defined: symbol.st_shndx != SHN_UNDEF as usize,
                is_hidden: symbol.st_visibility() == sym::STV_HIDDEN,
                is_variable: symbol.st_type() == sym::STT_OBJECT,
                size: symbol.st_size,
                code: code_of(&symbol).unwrap_or_default(),
            })
        });
        let mut object = Self {
            is_relocatable: elf.header.e_type == ET_REL,
            symbols: symbols.collect(),
            dynamic_symbols: elf
                .dynsyms
                .iter()
                .filter_map(|symbol| elf.dynstrtab.get_at(symbol.st_name))
                .collect(),
            sections: elf
                .section_headers
                .iter()
                .filter_map(|section| elf.shdr_strtab.get_at(section.sh_name))
                .collect(),
            kernels: Vec::new(),
            cpu: None,
            code_object_version: (u64::from(elf.header.e_ident[8]) + 2) * 100,
        };
        for note in elf.iter_note_sections(bytes, None).into_iter().flatten() {
            let note = note.map_err(|error| error.to_string())?;
            if note.n_type == METADATA_NOTE {
                let mut bytes = note.desc;
                let metadata = rmpv::decode::read_value(&mut bytes)
                    .map_err(|error| format!("its metadata is malformed: {error}"))?;
                let target = metadata["amdhsa.target"].as_str().and_then(|target| target.split_once("--"));
                object.cpu = target.map(|(_, cpu)| cpu.to_owned());
                object.kernels.extend(
                    metadata["amdhsa.kernels"].as_array().into_iter().flatten().cloned().map(KernelMetadata),
                );
            }
        }
        Ok(object)
    }

    pub fn globals(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.binding != Binding::Local)
    }

    pub fn undefined(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.globals().filter(|symbol| !symbol.is_defined)
    }
}
