//! Writes one piece of a PTX file as a file of its own, which does not depend on the code of the other pieces.

use super::constant_bank::ConstantBank;
use super::pieces::{Division, Piece};
use super::symbols::Symbol;
use super::text::{self, ItemKind, PtxFile};
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;

pub struct Writer<'a> {
    pub file: &'a PtxFile<'a>,
    pub symbols: &'a [Symbol<'a>],
    pub division: &'a Division,
    /// Empty for relocatable code.
    pub bank: &'a ConstantBank<'a>,
    /// Each source file's path, by its number.
    pub source_files: FxHashMap<&'a str, &'a str>,
}

impl Writer<'_> {
    pub fn write(&self, piece: &Piece) -> String {
        let PtxFile { version, address_size, .. } = *self.file;
        let target = if piece.has_dwarf { self.file.target } else { self.file.target_without_debug() };
        let mut ptx = format!(".version {version}\n.target {target}\n.address_size {address_size}\n");
        self.write_statics(&mut ptx, piece);
        let mut paths = Vec::new();
        for member in self.members(piece, ItemKind::Function) {
            let Symbol { item, references, .. } = &self.symbols[member];
            let rewritten = self.reads_table(references).then(|| self.bank.load_addresses(item.unlinked()));
            let function = rewritten.as_deref().unwrap_or(item.unlinked());
            ptx += self.linkage(member);
            if piece.has_dwarf || self.source_files.is_empty() {
                let _ = writeln!(ptx, "{function}");
            } else {
                let renumber = |file: &str| Some(text::number_in(&mut paths, self.source_files.get(file)?));
                text::write_with_lines(&mut ptx, function, renumber);
            }
        }
        for (path, number) in paths.iter().zip(1..) {
            let _ = writeln!(ptx, ".file {number} {path}");
        }
        for item in self.file.items.iter().filter(|_| piece.has_dwarf) {
            if matches!(item.kind, ItemKind::File | ItemKind::Section) {
                let _ = writeln!(ptx, "{}", item.text);
            }
        }
        ptx
    }

    /// Declares all that the piece names, and defines its statics.
    fn write_statics(&self, ptx: &mut String, piece: &Piece) {
        let is_member: FxHashSet<_> = piece.members.iter().copied().collect();
        let mut declared = FxHashSet::default();
        let mut declare = |ptx: &mut String, number: usize, is_definition: bool| {
            let item = self.symbols[number].item;
            let _ = match (declared.insert(number), item.kind) {
                _ if is_definition => writeln!(ptx, "{}{}", self.linkage(number), item.unlinked()),
                (false, _) => Ok(()),
                _ if item.is_external() => writeln!(ptx, "{}", item.text),
                (_, ItemKind::Function) if is_member.contains(&number) => {
                    writeln!(ptx, "{}{};", self.linkage(number), item.declarator())
                }
                _ => writeln!(ptx, ".extern {};", item.declarator()),
            };
        };
        let references = |number: usize| &self.symbols[number].references;
        let named: Vec<_> = piece.members.iter().flat_map(|&member| references(member)).copied().collect();
        if piece.has_constant_bank {
            self.bank.table.iter().flatten().for_each(|&pointee| declare(ptx, pointee, false));
            *ptx += &self.bank.table_definition(self.symbols);
        } else if named.iter().any(|&one| self.symbols[one].is_constant_memory()) {
            *ptx += &self.bank.table_declaration();
            self.bank.statics.iter().for_each(|&one| declare(ptx, one, false));
        } else if self.reads_table(&named) {
            *ptx += &self.bank.table_declaration();
        }
        for member in self.members(piece, ItemKind::Variable) {
            references(member).iter().for_each(|&one| declare(ptx, one, false));
            declare(ptx, member, true);
        }
        named.into_iter().for_each(|one| declare(ptx, one, false));
    }

    fn reads_table(&self, references: &[usize]) -> bool {
        references.iter().any(|&one| self.bank.has_address_of(self.symbols[one].item.name))
    }

    fn members<'p>(&'p self, piece: &'p Piece, kind: ItemKind) -> impl Iterator<Item = usize> + 'p {
        piece.members.iter().copied().filter(move |&one| self.symbols[one].item.kind == kind)
    }

    fn linkage(&self, number: usize) -> &'static str {
        match self.division.is_single[number] {
            true if self.symbols[number].item.is_weak() => ".weak ",
            true => ".visible ",
            false => "",
        }
    }
}
