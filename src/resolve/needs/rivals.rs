//! Members are usually loaded only for live code. When a name has rival definitions, or is weakly
//! referred to, the result depends on just which members are loaded and in what order. They are
//! then loaded as lld loads them: in the inputs' order, for dead code too.

use super::Needs;
use crate::diagnostics::Result;
use crate::input::elf::Binding;
use crate::llvm::Linkage;
use crate::resolve::sources::Source;
use crate::resolve::symbols::{Strength, is_shared_definition};
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

impl Needs<'_, '_> {
    /// Loads the inputs that are always linked. A member that stands before one of them may be its rival.
    pub fn load_initial(&mut self) -> Result<()> {
        let (sources, first_member) =
            (self.sources, self.table.names_by_member.first().map(|&(member, _)| member));
        let mut later =
            sources.initial.iter().filter(|&&source| first_member.is_some_and(|member| member < source));
        let has_rival = |&source: &usize| {
            let is_offered_earlier =
                |name: &str| self.table.offers.get(name).is_some_and(|&offer| offer < source);
            self.table.has_rival_offers
                || self.definitions_of(source).iter().any(|(name, _)| is_offered_earlier(name))
        };
        if later.any(has_rival) {
            return self.load_in_order();
        }
        sources.initial.iter().try_for_each(|&source| self.load(source))
    }

    /// Returns whether that loaded or needed anything more.
    pub fn settle_rivals(&mut self) -> Result<bool> {
        let before = (self.loaded.len(), self.wanted.len());
        let is_offered = |name: &String| {
            self.table.offers.get(name.as_str()).is_some_and(|&member| {
                !self.is_loaded[member] && !self.sources.objects[member].is_compiler_builtins()
            })
        };
        let weak = self
            .table
            .winners
            .iter()
            .filter(|(_, winner)| matches!(winner.strength, Strength::Weak | Strength::Common(_)));
        if self.table.has_rival_offers
            || weak.map(|(name, _)| name).chain(&self.weak_references).any(is_offered)
        {
            self.load_in_order()?;
        }
        for name in self.weak_references.clone() {
            if let Some(winner) = self.table.winners.get(&name) {
                self.need(&name, winner.source);
            }
        }
        Ok(before != (self.loaded.len(), self.wanted.len()))
    }

    fn load_in_order(&mut self) -> Result<()> {
        let mut undefined: FxHashSet<_> =
            self.loaded.iter().flat_map(|&source| self.references_of(source)).collect();
        let is_open = |needs: &Self, name: &str| {
            needs.table.winners.get(name).is_none_or(|winner| winner.strength < Strength::Weak)
        };
        let sources = self.sources;
        let unloaded: BTreeSet<_> =
            sources.initial.iter().copied().filter(|&source| !self.is_loaded[source]).collect();
        let members: BTreeMap<_, _> =
            self.table.names_by_member.iter().map(|&(member, _)| member).zip(0..).collect();
        let fixed: FxHashSet<_> =
            unloaded.iter().flat_map(|&source| self.strong_definitions_of(source)).collect();
        for position in unloaded.iter().chain(members.keys()).copied().collect::<BTreeSet<_>>() {
            let is_wanted = |name: &Cow<str>| {
                (undefined.contains(&**name) || self.wanted.contains(&**name)) && is_open(self, name)
            };
            if !unloaded.contains(&position)
                && !self.table.names_by_member[members[&position]].1.iter().any(is_wanted)
            {
                continue;
            }
            let (mut next, mut unmet) = (Some(position), Vec::new());
            while let Some(source) = next {
                if unloaded.contains(&source) || !self.is_overridden(source, &fixed)? {
                    self.load(source)?;
                    unmet.extend(self.references_of(source).into_iter().rev());
                }
                // An earlier member is fetched at once, and a later one when its turn comes.
                next = std::iter::from_fn(|| unmet.pop()).find_map(|name| {
                    let earlier =
                        self.table.offers.get(name.as_str()).copied().filter(|&offer| {
                            offer < position && !self.is_loaded[offer] && is_open(self, &name)
                        });
                    undefined.insert(name);
                    earlier.filter(|&offer| !sources.objects[offer].is_compiler_builtins())
                });
            }
        }
        Ok(())
    }

    /// Whether a member has a strong definition of a name in `fixed`, which the objects define. lld would
    /// fetch it and then refuse the duplicate. Here the object wins, wherever it stands.
    fn is_overridden(&self, member: usize, fixed: &FxHashSet<String>) -> Result<bool> {
        if fixed.is_empty() {
            return Ok(false);
        }
        self.sources.open(member)?;
        Ok(self.strong_definitions_of(member).any(|name| fixed.contains(&name)))
    }

    fn strong_definitions_of(&self, source: usize) -> impl Iterator<Item = String> + use<> {
        self.definitions_of(source).into_iter().filter_map(|(name, is_strong)| is_strong.then_some(name))
    }

    /// Each with whether it is strong.
    fn definitions_of(&self, source: usize) -> Vec<(String, bool)> {
        match self.sources.get(source).expect("it is open") {
            Source::Ir(module) => {
                let defined = module.globals().filter(|&global| is_shared_definition(global));
                defined.map(|global| (global.name(), global.linkage() == Linkage::External)).collect()
            }
            Source::MachineCode(object) => {
                let defined = object.globals().filter(|symbol| symbol.is_defined);
                defined.map(|symbol| (symbol.name.to_owned(), symbol.binding == Binding::Strong)).collect()
            }
        }
    }

    fn references_of(&self, source: usize) -> Vec<String> {
        match self.sources.get(source).expect("it is open") {
            Source::Ir(module) => {
                let declarations = module
                    .globals()
                    .filter(|global| global.is_declaration() && global.linkage() == Linkage::External);
                declarations
                    .filter(|global| global.as_function().is_none_or(|function| !function.is_intrinsic()))
                    .map(|global| global.name())
                    .collect()
            }
            Source::MachineCode(object) => object
                .undefined()
                .filter(|symbol| symbol.binding != Binding::Weak)
                .map(|symbol| symbol.name.to_owned())
                .collect(),
        }
    }
}
