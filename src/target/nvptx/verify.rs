//! A last look at the joined PTX, for what ptxas or the driver would reject.

use super::limits;
use super::text::{Item, ItemKind, PtxFile, source_name};
use crate::diagnostics::{Diagnostic, Error, Result};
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

pub fn check(ptx: &str, cpu: &str) -> Result<()> {
    let mut reader = Reader::default();
    for item in PtxFile::parse(ptx)?.items {
        match item.kind {
            ItemKind::Verbatim => {
                reader.verbatim.extend(assembly::words(item.text, Syntax::Ptx).map(|(_, word)| word))
            }
            ItemKind::Prototype | ItemKind::Function | ItemKind::Variable => reader.add(item),
            ItemKind::File | ItemKind::Section => {}
        }
    }
    reader.problems.extend(limits::exceeded(&reader.symbols, cpu));
    Error::check(reader.problems)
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
            self.symbols.push(Symbol { item, references: Vec::new() });
        }
        let references = match item.kind {
            ItemKind::Function => self.read_body(item),
            ItemKind::Variable => self.read_initializer(item),
            _ => return,
        };
        self.symbols[number] = Symbol { item, references };
    }

    fn read_body(&mut self, function: Item<'a>) -> Vec<usize> {
        let (mut declared, mut used) = (FxHashSet::default(), Vec::new());
        for (role, word) in assembly::words(function.text, Syntax::Ptx) {
            match role {
                Role::Declared | Role::Imported => drop(declared.insert(word)),
                Role::Used => used.push(word),
                Role::Opcode if writes_constant_memory(word) => self.problems.push(Diagnostic::new(format!(
                    "`{}` writes to constant memory, with `{word}`",
                    source_name(function.name)
                ))),
                Role::Opcode => {}
            }
        }
        used.retain(|name| !declared.contains(name));
        used.sort_unstable();
        used.dedup();
        used.retain(|name| self.numbers.contains_key(name) || !assembly::is_among(name, &declared));
        used.into_iter().filter_map(|name| self.look_up(name, function)).collect()
    }

    fn read_initializer(&mut self, variable: Item<'a>) -> Vec<usize> {
        let references: Vec<_> =
            variable.names_in_initializer().filter_map(|name| self.look_up(name, variable)).collect();
        for target in references.iter().map(|&number| self.symbols[number].item) {
            if target.unlinked().starts_with(".shared") {
                self.problems.push(Diagnostic::new(format!(
                    "`{}` starts out pointing to `{}`, which has no address until a kernel runs",
                    source_name(variable.name),
                    source_name(target.name)
                )));
            }
        }
        references
    }

    fn look_up(&mut self, name: &str, user: Item) -> Option<usize> {
        let number = self.numbers.get(name).copied();
        if number.is_none() && !PREDEFINED.contains(&name) && !self.verbatim.contains(name) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(items: &str) -> String {
        let ptx = format!(".version 7.0\n.target sm_70\n.address_size 64\n{items}\n");
        check(&ptx, "sm_70").err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_kind_of_mistake_is_found() {
        for (items, expected) in [
            (".extern .shared .align 4 .b8 a.b[];", "cannot spell the name `a.b`"),
            (".entry k()\n{\ncall f, ();\n}\n.func f()\n{\n}", "`k` names `f`, which is not declared"),
            (
                ".shared .align 4 .u32 s;\n.global .align 8 .u64 p$1 = generic(s);",
                "`p` starts out pointing to `s`",
            ),
            (
                ".const .align 4 .u32 c;\n.entry k()\n{\nst.const.u32 [c], 1;\n}",
                "`k` writes to constant memory",
            ),
            (".func f(\n.param .align 256 .b8 p[256]\n)\n{\n}", "aligned to 256"),
        ] {
            assert!(problems(items).contains(expected), "{items}: {}", problems(items));
        }
        assert_eq!(problems(".func f();\n.entry k()\n{\ncall f, ();\n}\n.func f()\n{\n}"), "");
    }
}
