//! Readies the modules for LLVM's linker, which takes what is external and what that refers to.

use super::{Needs, Outcome};
use crate::input::elf::Binding;
use crate::llvm::{Linkage, Module, crash};
use crate::resolve::sources::Code;
use crate::resolve::symbols::is_shared_definition;
use rustc_hash::FxHashSet;

impl<'m, 'c> Needs<'m, 'c> {
    /// Leaves external only the winners that are needed.
    pub fn finish(mut self) -> Outcome<'c> {
        let redirected: FxHashSet<_> = self.outcome.redirects.iter().map(|(name, _)| name.clone()).collect();
        for &source in &self.loaded {
            match self.sources.get(source).expect("it is open") {
                Code::Ir(module) => {
                    crash::during("reading ", self.sources.name(source), || self.seal(module, &redirected))
                }
                Code::Machine(object) => {
                    for symbol in object.globals().filter(|symbol| {
                        symbol.is_defined
                            || symbol.binding != Binding::Weak
                            || self.wanted.contains(symbol.name)
                    }) {
                        let name = symbol.name.to_owned();
                        match self.table.winners.get(&name).map(|winner| winner.global) {
                            Some(Some(_)) => self.outcome.needed_by_objects.push(name),
                            Some(None) => drop(self.outcome.defined_in_objects.insert(name)),
                            None => self.outcome.missing.push((name, source)),
                        }
                    }
                }
            }
        }
        let winners = self.table.winners.into_iter().map(|(name, winner)| (name.into(), winner.source));
        Outcome { loaded: self.loaded, symbols: winners.chain(self.table.offers).collect(), ..self.outcome }
    }

    fn seal(&self, module: &'m Module, redirected: &FxHashSet<String>) {
        let aliasees: Vec<_> = module
            .aliases()
            .map(|alias| (alias, alias.operand(0)))
            .filter(|(_, target)| target.as_global().is_some())
            .collect();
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
                let content = global.content_type();
                let declaration = if content.is_function() {
                    *module.add_function(&name, content)
                } else {
                    *module.add_variable(&name, content, global.address_space())
                };
                global.replace_uses(declaration.in_space_of(global.ty()));
            }
        }
        // An alias names a body, even one whose own name goes to another.
        aliasees.into_iter().for_each(|(alias, target)| alias.set_aliasee(target));
    }
}
