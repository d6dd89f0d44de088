//! Readies the modules for LLVM's linker, which takes what is external and what that refers to.

use super::{Needs, Resolution};
use crate::input::elf::Binding;
use crate::llvm::{Linkage, Module};
use crate::os::crash;
use crate::resolve::sources::Source;
use crate::resolve::symbols::is_shared_definition;
use rustc_hash::FxHashSet;

impl<'m, 'c> Needs<'m, 'c> {
    /// Leaves external only the winners that are needed.
    pub fn finish(mut self) -> Resolution<'c> {
        let redirected: FxHashSet<_> =
            self.resolution.redirects.iter().map(|(name, _)| name.clone()).collect();
        for &source in &self.loaded {
            match self.sources.get(source).expect("it is open") {
                Source::Ir(module) => {
                    crash::during("reading ", self.sources.name(source), || self.seal(module, &redirected))
                }
                Source::MachineCode(object) => {
                    for symbol in object.globals().filter(|symbol| {
                        symbol.is_defined
                            || symbol.binding != Binding::Weak
                            || self.wanted.contains(symbol.name)
                    }) {
                        let name = symbol.name.to_owned();
                        match self.table.winners.get(&name).map(|winner| winner.global) {
                            Some(Some(_)) => self.resolution.needed_by_objects.push(name),
                            Some(None) => drop(self.resolution.defined_in_objects.insert(name)),
                            None => self.resolution.missing.push((name, source)),
                        }
                    }
                }
            }
        }
        let winners = self.table.winners.into_iter().map(|(name, winner)| (name.into(), winner.source));
        Resolution {
            loaded: self.loaded,
            symbols: winners.chain(self.table.offers).collect(),
            ..self.resolution
        }
    }

    fn seal(&self, module: &'m Module, redirected: &FxHashSet<String>) {
        for global in module.globals().collect::<Vec<_>>() {
            global.leave_comdat();
            if !is_shared_definition(global) {
                continue;
            }
            let is_live = self.live.contains(&global);
            let name = (is_live || global.is_used()).then(|| global.name());
            let wins = |name: &String| {
                self.table.winners.get(name).is_some_and(|winner| winner.global == Some(global))
                    && !redirected.contains(name)
            };
            global.set_linkage(if is_live && name.as_ref().is_some_and(wins) {
                Linkage::External
            } else {
                Linkage::Internal
            });
            if let Some(name) = name.filter(|name| !wins(name)) {
                global.set_name(&format!("{name}.overridden"));
                let content = global.value_type();
                let declaration = if content.is_function() {
                    *module.add_function(&name, content)
                } else {
                    *module.add_variable(&name, content, global.address_space())
                };
                global.replace_at_commit_except_in_aliases(declaration);
            }
        }
    }
}
