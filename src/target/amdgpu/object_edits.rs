//! Changes a copy of a relocatable object. Nothing in it moves, so the original's offsets stay true.

use crate::input::elf::{Binding, ElfObject, METADATA_NOTE};
use goblin::elf::section_header::section_header64::SIZEOF_SHDR;
use goblin::elf::section_header::{SHN_ABS, SHT_NOTE, SHT_SYMTAB};
use goblin::elf::sym::{STV_HIDDEN, sym64::SIZEOF_SYM};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

/// Where `st_other` lies in a symbol, and `sh_offset` and then `sh_size` in a section header.
const ST_OTHER: usize = 5;
const SH_OFFSET: usize = 24;

pub struct EditedObject<'a> {
    original: &'a ElfObject<'a>,
    bytes: Vec<u8>,
    symbol_numbers: OnceCell<FxHashMap<&'a str, usize>>,
}

impl<'a> EditedObject<'a> {
    pub fn new(original: &'a ElfObject<'a>) -> Self {
        Self { original, bytes: original.bytes.to_vec(), symbol_numbers: OnceCell::new() }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    pub fn content_of<const SIZE: usize>(&mut self, symbol: &str) -> Option<&mut [u8; SIZE]> {
        let symbols = &self.original.symbols;
        let numbers =
            self.symbol_numbers.get_or_init(|| symbols.iter().map(|one| one.name).zip(0..).collect());
        let location = symbols[*numbers.get(symbol)?].location;
        let section = self.original.elf.section_headers.get(location.section)?.file_range()?;
        self.bytes.get_mut(section)?.get_mut(location.offset as usize..)?.first_chunk_mut()
    }

    fn symbol_entries(&mut self) -> impl Iterator<Item = &mut [u8; SIZEOF_SYM]> {
        let table = self.original.elf.section_headers.iter().find(|section| section.sh_type == SHT_SYMTAB);
        let table = table.and_then(|table| self.bytes.get_mut(table.file_range()?));
        table.unwrap_or_default().as_chunks_mut().0.iter_mut()
    }

    /// Blanks the unused private symbols that only name a number. LLVM leaves eight for each kernel, which
    /// repeat its metadata.
    pub fn blank_named_numbers(&mut self) {
        let elf = &self.original.elf;
        let relocations = elf.shdr_relocs.iter().flat_map(|(_, section)| section.iter());
        let used: FxHashSet<_> = relocations.map(|relocation| relocation.r_sym).collect();
        for (index, (entry, symbol)) in self.symbol_entries().zip(&elf.syms).enumerate() {
            if symbol.st_shndx == SHN_ABS as usize && symbol.st_info == 0 && !used.contains(&index) {
                entry.fill(0);
            }
        }
    }

    /// lld makes a hidden weak reference null. It would leave a visible one to the loader, which refuses it.
    pub fn hide_weak_references(&mut self, is_undefined: impl Fn(&str) -> bool) {
        let symbols = &self.original.symbols;
        for (entry, symbol) in self.symbol_entries().zip(symbols) {
            if symbol.binding == Binding::Weak && is_undefined(symbol.name) {
                entry[ST_OTHER] = STV_HIDDEN;
            }
        }
    }

    pub fn has_metadata(&self) -> bool {
        !self.original.notes.is_empty()
    }

    /// Replaces the metadata notes by one, or by none. The new sections go at the end of the file.
    pub fn set_metadata(&mut self, mut metadata: Option<&[u8]>) {
        let ElfObject { elf, bytes, .. } = self.original;
        for (index, section) in elf.section_headers.iter().enumerate() {
            let name = elf.shdr_strtab.get_at(section.sh_name).filter(|_| section.sh_type == SHT_NOTE);
            let notes = name.and_then(|name| elf.iter_note_sections(bytes, Some(name)));
            let notes: Vec<_> = notes.into_iter().flatten().map_while(Result::ok).collect();
            if notes.iter().all(|note| note.n_type != METADATA_NOTE) {
                continue;
            }
            self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
            let start = self.bytes.len();
            for note in notes {
                let content = if note.n_type == METADATA_NOTE { metadata.take() } else { Some(note.desc) };
                if let Some(content) = content {
                    self.append_note(note.name, note.n_type, content);
                }
            }
            let place = [start, self.bytes.len() - start].map(|number| (number as u64).to_le_bytes());
            let header = elf.header.e_shoff as usize + index * SIZEOF_SHDR;
            self.bytes[header + SH_OFFSET..][..16].copy_from_slice(place.as_flattened());
        }
    }

    fn append_note(&mut self, name: &str, kind: u32, content: &[u8]) {
        let name = [name.as_bytes(), &[0]].concat();
        self.bytes
            .extend([name.len() as u32, content.len() as u32, kind].map(u32::to_le_bytes).as_flattened());
        for part in [&name, content] {
            self.bytes.extend(part);
            self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        }
    }
}
