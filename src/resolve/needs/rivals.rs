//! Members are usually loaded only for live code. When a name has rival definitions, or is weakly
//! referred to, the result depends on just which members are loaded and in what order. They are
//! then loaded as lld loads them: in the inputs' order, for dead code too.

use super::Needs;
use crate::diagnostics::Result;
use crate::input::elf::Binding;
use crate::llvm::Linkage;
use crate::resolve::sources::Source;
use crate::resolve::symbols::Strength;
use rustc_hash::FxHashSet;

impl Needs<'_, '_> {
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
        for index in 0..self.table.names_by_member.len() {
            let (position, ref names) = self.table.names_by_member[index];
            let is_wanted = names.iter().any(|name| {
                (undefined.contains(&**name) || self.wanted.contains(&**name)) && is_open(self, name)
            });
            let mut next = is_wanted.then_some(position);
            let mut unmet = Vec::new();
            while let Some(member) = next {
                self.load(member)?;
                unmet.extend(self.references_of(member).into_iter().rev());
                // An earlier member is fetched at once, and a later one when its turn comes.
                next = std::iter::from_fn(|| unmet.pop()).find_map(|name| {
                    let earlier =
                        self.table.offers.get(name.as_str()).copied().filter(|&offer| {
                            offer < position && !self.is_loaded[offer] && is_open(self, &name)
                        });
                    undefined.insert(name);
                    earlier.filter(|&offer| !self.sources.objects[offer].is_compiler_builtins())
                });
            }
        }
        Ok(())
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
