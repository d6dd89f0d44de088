//! Reads which symbol of a PTX file names which, and what is wrong with those names.

use super::text::{Item, ItemKind, PtxFile, source_name};
use crate::diagnostics::Diagnostic;
use crate::ir::assembly::{self, Role, Syntax};
use crate::ir::names::is_identifier;
use rustc_hash::{FxHashMap, FxHashSet};

/// Operands that PTX itself defines.
const PREDEFINED: &[&str] = &["_", "WARP_SZ", "generic"];

/// A function or a static.
pub struct Symbol<'a> {
    pub item: Item<'a>,
    /// The numbers of the symbols that it names.
    pub references: Vec<usize>,
    /// Whether something names it other than to call it.
    pub is_address_taken: bool,
    pub calls_indirectly: bool,
}

impl Symbol<'_> {
    /// Whether a call through a pointer may reach it.
    pub fn is_pointee(&self) -> bool {
        self.is_address_taken && self.item.kind == ItemKind::Function && !self.item.is_kernel()
    }

    pub fn is_constant_memory(&self) -> bool {
        self.item.unlinked().starts_with(".const")
    }

    pub fn is_shared_memory(&self) -> bool {
        self.item.unlinked().starts_with(".shared")
    }
}

#[derive(Default)]
struct Reader<'a> {
    /// In the order in which they are first declared.
    symbols: Vec<Symbol<'a>>,
    numbers: FxHashMap<&'a str, usize>,
    /// What the inputs' module-level assembly declares.
    verbatim: FxHashSet<&'a str>,
    problems: Vec<Diagnostic>,
}

pub fn read<'a>(file: &PtxFile<'a>) -> (Vec<Symbol<'a>>, Vec<Diagnostic>) {
    let mut reader = Reader::default();
    for &item in &file.items {
        match item.kind {
            ItemKind::Verbatim => {
                reader.verbatim.extend(assembly::words(item.text, Syntax::Ptx).map(|(_, word)| word))
            }
            ItemKind::Prototype | ItemKind::Function | ItemKind::Variable => reader.add(item),
            ItemKind::File | ItemKind::Section => {}
        }
    }
    (reader.symbols, reader.problems)
}

impl<'a> Reader<'a> {
    fn add(&mut self, item: Item<'a>) {
        let name = item.name;
        if !is_identifier(name) {
            let problem = Diagnostic::new(format!("PTX cannot spell the name `{name}`"));
            self.problems.push(problem.help("use only ASCII letters, digits, `_` and `$`"));
        }
        let number = *self.numbers.entry(name).or_insert(self.symbols.len());
        if number == self.symbols.len() {
            self.symbols.push(Symbol {
                item,
                references: Vec::new(),
                is_address_taken: false,
                calls_indirectly: false,
            });
        }
        let references = match item.kind {
            ItemKind::Function => self.read_body(number, item),
            ItemKind::Variable => self.read_initializer(item),
            _ => return,
        };
        (self.symbols[number].item, self.symbols[number].references) = (item, references);
    }

    fn read_body(&mut self, number: usize, function: Item<'a>) -> Vec<usize> {
        // Each name, with whether it stands in a call.
        let (mut declared, mut used) = (FxHashSet::default(), Vec::new());
        let (mut is_call, mut calls) = (false, 0);
        for (role, word) in assembly::words(function.text, Syntax::Ptx) {
            if role == Role::Opcode {
                is_call = word == "call" || word.starts_with("call.");
                calls += usize::from(is_call);
            }
            match role {
                Role::Declared | Role::Imported => drop(declared.insert(word)),
                Role::Used => used.push((word, is_call)),
                Role::Opcode if writes_constant_memory(word) => self.problems.push(Diagnostic::new(format!(
                    "`{}` writes to constant memory, with `{word}`",
                    source_name(function.name)
                ))),
                Role::Opcode => {}
            }
        }
        // A function's own name is declared by its first line.
        used.retain(|&(name, _)| name == function.name || !declared.contains(name));
        let direct_calls =
            used.iter().filter(|(name, is_call)| *is_call && self.numbers.contains_key(name)).count();
        self.symbols[number].calls_indirectly = direct_calls < calls;
        used.sort_unstable();
        used.dedup_by_key(|(name, _)| *name);
        used.retain(|(name, _)| self.numbers.contains_key(name) || !assembly::is_among(name, &declared));
        used.into_iter().filter_map(|(name, is_call)| self.look_up(name, function, !is_call)).collect()
    }

    fn read_initializer(&mut self, variable: Item<'a>) -> Vec<usize> {
        let references: Vec<_> =
            variable.names_in_initializer().filter_map(|name| self.look_up(name, variable, true)).collect();
        for target in references.iter().map(|&number| &self.symbols[number]) {
            if target.is_shared_memory() {
                self.problems.push(Diagnostic::new(format!(
                    "`{}` starts out pointing to `{}`, which has no address until a kernel runs",
                    source_name(variable.name),
                    source_name(target.item.name)
                )));
            }
        }
        references
    }

    fn look_up(&mut self, name: &str, user: Item, takes_address: bool) -> Option<usize> {
        let number = self.numbers.get(name).copied();
        if let Some(number) = number {
            self.symbols[number].is_address_taken |= takes_address;
        } else if !PREDEFINED.contains(&name) && !self.verbatim.contains(name) {
            let problem =
                format!("the PTX of `{}` names `{name}`, which is not declared", source_name(user.name));
            self.problems.push(
                Diagnostic::new(problem).help("if inline assembly names it, link an input that defines it"),
            );
        }
        number
    }
}

fn writes_constant_memory(opcode: &str) -> bool {
    ["st.", "atom.", "red."].iter().any(|start| opcode.starts_with(start))
        && opcode.split('.').any(|modifier| modifier == "const")
}
