//! The symbol table: which definition of each name wins, and which members offer one.

use super::sources::{Source, Sources};
use crate::diagnostics::{Diagnostic, Result, demangle};
use crate::input::elf::Binding;
use crate::llvm::{Comdat, DataLayout, Global, Linkage, Module};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::collections::hash_map::Entry;

/// A later definition wins only if it is stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// From the runtime, a comdat that lost, or a copy given for inlining.
    LastResort,
    /// From `compiler_builtins`.
    Builtin,
    /// From a device library that the user did not name as an input.
    Library,
    Weak,
    /// A tentative C definition of this many bytes.
    Common(u64),
    Strong,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Definition<'m> {
    pub source: usize,
    /// `None` in machine code.
    pub global: Option<Global<'m>>,
    pub strength: Strength,
}

#[derive(Default)]
pub struct Table<'m, 'c> {
    pub winners: FxHashMap<String, Definition<'m>>,
    /// The first member that defines each name. Those of `compiler_builtins` come last.
    pub offers: FxHashMap<Cow<'c, str>, usize>,
    /// What each member offers, but for those of `compiler_builtins`.
    pub names_by_member: Vec<(usize, Vec<Cow<'c, str>>)>,
    /// Whether two of those offer one name.
    pub has_rival_offers: bool,
    comdats: FxHashSet<String>,
    pub duplicates: Vec<Diagnostic>,
}

pub fn is_shared_definition(global: Global<'_>) -> bool {
    !global.is_declaration() && !global.is_local() && global.linkage() != Linkage::Appending
}

impl<'m, 'c> Table<'m, 'c> {
    pub fn add_offers(&mut self, sources: &Sources<'c>) -> Result<()> {
        let mut members: Vec<_> =
            sources.objects.iter().enumerate().filter(|(_, object)| object.is_member).collect();
        members.sort_by_key(|(_, object)| object.is_compiler_builtins());
        self.offers.reserve(
            members.iter().filter_map(|(_, object)| Some(object.indexed_symbols.as_ref()?.len())).sum(),
        );
        for (number, object) in members {
            let names: Vec<Cow<str>> = match &object.indexed_symbols {
                Some(names) => names.iter().map(|&name| name.into()).collect(),
                None => match sources.open(number)? {
                    Source::Ir(module) => {
                        let defined = module.globals().filter(|&global| {
                            is_shared_definition(global) && global.linkage() != Linkage::AvailableExternally
                        });
                        defined.map(|global| global.name().into()).collect()
                    }
                    Source::MachineCode(object) => object
                        .globals()
                        .filter(|symbol| symbol.is_defined)
                        .map(|symbol| symbol.name.into())
                        .collect(),
                },
            };
            let is_builtin = object.is_compiler_builtins();
            for name in &names {
                let first = *self.offers.entry(name.clone()).or_insert(number);
                self.has_rival_offers |= first != number && !is_builtin && !name.starts_with("__rustc_debug");
            }
            if !is_builtin {
                self.names_by_member.push((number, names));
            }
        }
        Ok(())
    }

    /// Enters a source's definitions, and returns the names that it took from another.
    pub fn add_definitions(
        &mut self,
        sources: &'m Sources<'c>,
        source: usize,
        layout: &DataLayout,
    ) -> Vec<String> {
        let cap = match sources.objects.get(source) {
            Some(object) if object.is_compiler_builtins() => Strength::Builtin,
            Some(_) => Strength::Strong,
            None if source == sources.runtime_number() => Strength::LastResort,
            None => Strength::Library,
        };
        let definitions: Vec<_> = match sources.get(source).expect("it is open") {
            Source::Ir(module) => {
                let lost = self.lost_comdats(module);
                let strength = |global: Global| match global.linkage() {
                    _ if global.comdat().is_some_and(|comdat| lost.contains(&comdat)) => Strength::LastResort,
                    Linkage::AvailableExternally => Strength::LastResort,
                    Linkage::Common => Strength::Common(layout.size(global.value_type())),
                    Linkage::External => Strength::Strong,
                    _ => Strength::Weak,
                };
                module
                    .globals()
                    .filter(|&global| is_shared_definition(global))
                    .map(|global| (global.name(), Some(global), strength(global)))
                    .collect()
            }
            Source::MachineCode(object) => {
                let strength =
                    |binding| if binding == Binding::Weak { Strength::Weak } else { Strength::Strong };
                object
                    .globals()
                    .filter(|symbol| symbol.is_defined)
                    .map(|symbol| (symbol.name.to_owned(), None, strength(symbol.binding)))
                    .collect()
            }
        };
        let mut taken = Vec::new();
        self.winners.reserve(definitions.len());
        for (name, global, strength) in definitions {
            let definition = Definition { source, global, strength: strength.min(cap) };
            match self.winners.entry(name) {
                Entry::Vacant(entry) => drop(entry.insert(definition)),
                Entry::Occupied(mut entry) if definition.strength > entry.get().strength => {
                    entry.insert(definition);
                    taken.push(entry.key().clone());
                }
                Entry::Occupied(entry) if definition.strength == Strength::Strong => {
                    let duplicate = Diagnostic::new(format!("duplicate symbol `{}`", demangle(entry.key())));
                    let files = [entry.get().source, source]
                        .map(|source| format!("defined in {}", sources.name(source)));
                    self.duplicates.push(files.into_iter().fold(duplicate, Diagnostic::note));
                }
                Entry::Occupied(_) => {}
            }
        }
        taken
    }

    /// Claims the module's comdats, and returns those that an earlier module has claimed.
    fn lost_comdats<'a>(&mut self, module: &'a Module) -> FxHashSet<Comdat<'a>> {
        // A comdat goes by the name of its key symbol, or else by that of its first member.
        let mut names = FxHashMap::<Comdat, (bool, String)>::default();
        for global in module.globals().filter(|&global| is_shared_definition(global)) {
            if let Some(comdat) = global.comdat() {
                let name = global.name();
                let candidate = (module.comdat(&name) != comdat, name);
                names
                    .entry(comdat)
                    .and_modify(|best| *best = candidate.clone().min(best.clone()))
                    .or_insert(candidate);
            }
        }
        names
            .into_iter()
            .filter_map(|(comdat, (_, name))| (!self.comdats.insert(name)).then_some(comdat))
            .collect()
    }
}
