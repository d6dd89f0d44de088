//! Reads machine code: the symbols of AMDGPU objects and cubins, and the metadata of AMDGPU kernels.

use goblin::elf::header::{EM_AMDGPU, EM_CUDA, ET_REL, machine_to_str};
use goblin::elf::section_header::{SHN_UNDEF, SHT_LOPROC, SHT_NOBITS};
use goblin::elf::{Elf, sym};
use rmpv::Value;

pub const METADATA_NOTE: u32 = 32;
const HSA_ABI: u8 = 64;

pub fn machine_name(bytes: &[u8]) -> Option<&'static str> {
    bytes.starts_with(b"\x7fELF").then(|| {
        Elf::parse_header(bytes).map_or("an unknown machine", |header| machine_to_str(header.e_machine))
    })
}

/// `None` unless it is machine code for a GPU.
pub fn gpu_triple(bytes: &[u8]) -> Option<&'static str> {
    let header = Elf::parse_header(bytes).ok()?;
    match header.e_machine {
        EM_AMDGPU if header.e_ident[7] == HSA_ABI => Some("amdgcn-amd-amdhsa"),
        EM_AMDGPU => Some("amdgcn-amd-unknown"),
        EM_CUDA => Some("nvptx64-nvidia-cuda"),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Local,
    Strong,
    Weak,
}

/// A place in a relocatable object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub section: usize,
    pub offset: u64,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub binding: Binding,
    pub is_defined: bool,
    pub is_hidden: bool,
    pub is_variable: bool,
    pub is_function: bool,
    pub location: Location,
    pub size: u64,
}

/// One kernel's record in the metadata.
#[derive(Clone)]
pub struct KernelMetadata(pub Value);

impl KernelMetadata {
    pub fn name(&self) -> &str {
        self.0[".name"].as_str().unwrap_or_default()
    }

    /// The name of its descriptor.
    pub fn symbol(&self) -> &str {
        self.0[".symbol"].as_str().unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> u64 {
        self.0[key].as_u64().unwrap_or(0)
    }

    /// Version 4 of the format does not say.
    pub fn uses_dynamic_stack(&self) -> Option<bool> {
        self.0[".uses_dynamic_stack"].as_bool()
    }

    /// The items of a list such as `.args`.
    pub fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn has_argument(&self, value_kind: &str) -> bool {
        self.list(".args").iter().any(|argument| argument[".value_kind"].as_str() == Some(value_kind))
    }
}

pub struct ElfObject<'a> {
    pub bytes: &'a [u8],
    pub elf: Box<Elf<'a>>,
    /// In the order of the symbol table, so that a relocation's index finds one.
    pub symbols: Vec<Symbol<'a>>,
    /// The content of each metadata note, without its kernels.
    pub notes: Vec<Value>,
    pub kernels: Vec<KernelMetadata>,
}

impl<'a> ElfObject<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, String> {
        let elf = Elf::parse(bytes).map_err(|error| error.to_string())?;
        // A cubin has types of its own for memory that starts out empty.
        let is_stored = |ty: u32| ty != SHT_NOBITS && (elf.header.e_machine != EM_CUDA || ty < SHT_LOPROC);
        let mut stored = elf.section_headers.iter().filter(|section| is_stored(section.sh_type));
        if elf.section_headers.is_empty() || stored.any(|section| section.check_size(bytes.len()).is_err()) {
            return Err("its sections are truncated".into());
        }
        if !elf.is_64 || !elf.little_endian {
            return Err("it is not a 64-bit little-endian object".into());
        }
        let symbols = elf.syms.iter().map(|symbol| {
            let name = elf.strtab.get_at(symbol.st_name).unwrap_or_default();
            Symbol {
                name,
                binding: match symbol.st_bind() {
                    _ if name.is_empty() => Binding::Local,
                    sym::STB_LOCAL => Binding::Local,
                    sym::STB_WEAK => Binding::Weak,
                    _ => Binding::Strong,
                },
                is_defined: symbol.st_shndx != SHN_UNDEF as usize,
                is_hidden: symbol.st_visibility() == sym::STV_HIDDEN,
                is_variable: symbol.st_type() == sym::STT_OBJECT,
                is_function: symbol.is_function(),
                location: Location { section: symbol.st_shndx, offset: symbol.st_value },
                size: symbol.st_size,
            }
        });
        let (mut notes, mut kernels) = (Vec::new(), Vec::new());
        for note in elf.iter_note_sections(bytes, None).into_iter().flatten() {
            let mut note = note.map_err(|error| error.to_string())?;
            if note.n_type != METADATA_NOTE {
                continue;
            }
            let mut metadata = rmpv::decode::read_value(&mut note.desc)
                .map_err(|error| format!("its metadata is malformed: {error}"))?;
            if let Some(Value::Array(list)) = field_mut(&mut metadata, "amdhsa.kernels") {
                kernels.extend(list.drain(..).map(KernelMetadata));
            }
            notes.push(metadata);
        }
        Ok(Self { bytes, symbols: symbols.collect(), elf: Box::new(elf), notes, kernels })
    }

    pub fn is_cubin(&self) -> bool {
        self.elf.header.e_machine == EM_CUDA
    }

    pub fn is_relocatable(&self) -> bool {
        self.elf.header.e_type == ET_REL
    }

    /// Such as 600 for version 6.
    pub fn code_object_version(&self) -> u64 {
        (u64::from(self.elf.header.e_ident[8]) + 2) * 100
    }

    pub fn section_names(&self) -> impl Iterator<Item = &'a str> {
        let sections = self.elf.section_headers.iter();
        sections.map(|section| self.elf.shdr_strtab.get_at(section.sh_name).unwrap_or_default())
    }

    /// Empty if there is no such section, or the file does not store it.
    pub fn section_bytes(&self, section: usize) -> &'a [u8] {
        let range = self.elf.section_headers.get(section).and_then(|section| section.file_range());
        range.and_then(|range| self.bytes.get(range)).unwrap_or_default()
    }

    pub fn bytes_at(&self, start: Location, size: u64) -> Option<&'a [u8]> {
        self.section_bytes(start.section).get(start.offset as usize..)?.get(..size as usize)
    }

    /// The compilers that wrote it, such as `rustc version 1.95.0 (…)`.
    pub fn producers(&self) -> impl Iterator<Item = &'a str> {
        let comment = self.section_names().position(|name| name == ".comment");
        let strings = comment.map_or(&[][..], |section| self.section_bytes(section)).split(|&byte| byte == 0);
        strings.filter_map(|bytes| str::from_utf8(bytes).ok())
    }

    /// The entries of `amdhsa.printf`.
    pub fn printf_formats(&self) -> impl Iterator<Item = &str> {
        let lists = self.notes.iter().filter_map(|note| note["amdhsa.printf"].as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    pub fn globals(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| symbol.binding != Binding::Local)
    }

    pub fn undefined(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.globals().filter(|symbol| !symbol.is_defined)
    }
}

pub fn field_mut<'a>(map: &'a mut Value, key: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = map else { return None };
    fields.iter_mut().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
}
