//! What the host must see, and what must run before and after the kernels.

use super::lists::Lists;
use super::needs::Needs;
use super::sources::Source;
use super::symbols::{Definition, Strength, is_shared_definition};
use crate::diagnostics::{Diagnostic, Error, Result, demangle, nearest};
use crate::input::ExportList;
use crate::ir::{assembly, names, space};
use crate::llvm::{Global, Linkage, Module, Visibility};
use crate::os::crash;
use crate::target::{Tool, openmp};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Roots {
    pub exports: BTreeSet<String>,
    pub weak_exports: Vec<(String, Linkage)>,
    /// Inline assembly or the optimiser may refer to these, though the host does not see them.
    pub kept_by_name: Vec<String>,
    /// Each with its priority and its input's number, by which they run.
    pub constructors: Vec<(u64, usize, String)>,
    pub destructors: Vec<(u64, usize, String)>,
}

struct Finder<'a, 'm, 'c> {
    needs: &'a mut Needs<'m, 'c>,
    has_list: bool,
    matches_pattern: Box<dyn Fn(&str) -> bool>,
    roots: Roots,
}

/// Finds the roots, and has `needs` follow them.
pub fn find(needs: &mut Needs, list: Option<&ExportList>) -> Result<Roots> {
    let sources = needs.sources;
    needs.table.add_offers(sources)?;
    needs.load_initial()?;
    let matches_pattern = Box::new(list.unwrap_or(&ExportList::default()).matcher());
    let mut finder = Finder { needs, has_list: list.is_some(), matches_pattern, roots: Roots::default() };
    let listed = list.map_or(&[][..], |list| &list.names);
    for name in listed {
        finder.export(
            finder.needs.target.described_kernel(name).filter(|_| !finder.is_defined(name)).unwrap_or(name),
            0,
        );
    }
    finder.needs.settle_rivals()?;
    let mut searched = 0;
    loop {
        while let Some(&source) = finder.needs.loaded.get(searched) {
            crash::during("reading ", sources.name(source), || finder.search(source));
            searched += 1;
        }
        finder.needs.settle()?;
        if let Some((text, source)) = finder.needs.unread_assembly.pop() {
            finder.keep_names_in(&text, source)?;
        } else if searched == finder.needs.loaded.len() && !finder.needs.settle_rivals()? {
            break;
        }
    }
    finder.needs.check_duplicates()?;
    Error::check(listed.iter().filter_map(|name| finder.missing_export(name)).collect())?;
    // The host cannot reach shared memory, though rustc lists any static with a fixed name.
    let winners = &finder.needs.table.winners;
    finder
        .roots
        .exports
        .retain(|name| !winners.get(name).and_then(|winner| winner.global).is_some_and(is_shared_memory));
    for name in &finder.roots.exports {
        let linkage = match winners.get(name).and_then(|winner| winner.global).map(Global::linkage) {
            Some(Linkage::Weak | Linkage::LinkOnce) => Linkage::Weak,
            Some(Linkage::WeakOdr | Linkage::LinkOnceOdr) => Linkage::WeakOdr,
            _ => continue,
        };
        finder.roots.weak_exports.push((name.clone(), linkage));
    }
    Ok(finder.roots)
}

fn is_shared_memory(global: Global<'_>) -> bool {
    global.as_variable().is_some()
        && space::of_section(&global.section()).unwrap_or(global.address_space()) == space::SHARED
}

/// OpenMP marks the variables that the host maps in this way. A vtable is marked too, but may be dropped.
fn is_protected_for_host(variable: Global<'_>) -> bool {
    variable.visibility() == Visibility::Protected && !variable.has_unnamed_addr()
}

fn is_mangled(name: &str) -> bool {
    let is_d = name.strip_prefix("_D").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    name.starts_with("_Z") || name.starts_with("_R") || is_d || name.starts_with("__rust")
}

impl<'m> Finder<'_, 'm, '_> {
    fn is_defined(&self, name: &str) -> bool {
        self.needs.table.winners.contains_key(name) || self.needs.table.offers.contains_key(name)
    }

    fn export(&mut self, name: &str, source: usize) {
        self.needs.need(name, source);
        self.roots.exports.insert(name.to_owned());
    }

    fn missing_export(&self, name: &str) -> Option<Diagnostic> {
        let winners = &self.needs.table.winners;
        let is_kernel = |name| {
            winners
                .get(name)
                .and_then(|winner: &Definition| winner.global?.base_object())
                .is_some_and(Global::is_kernel)
        };
        if winners.contains_key(name) || self.needs.target.described_kernel(name).is_some_and(is_kernel) {
            return None;
        }
        let missing = Diagnostic::new(format!("cannot export `{}`: no input defines it", demangle(name)));
        Some(match (nearest(name, winners.keys().map(String::as_str)).first(), self.needs.target.described_kernel(name)) {
            (_, Some(kernel)) if winners.get(kernel).is_some_and(|winner| winner.global.is_none()) => {
                missing.help("rustc has merged two kernels; pass -Clinker-plugin-lto to it, so that ptx-link can part them")
            }
            (Some(near), _) => missing.help(format!("`{near}` is defined in {}", self.needs.sources.name(winners[*near].source))),
            _ => missing,
        })
    }

    fn search(&mut self, source: usize) {
        let sources = self.needs.sources;
        let Some(object) = sources.objects.get(source).filter(|_| sources.library(source).is_none()) else {
            return match sources.module(source) {
                // The host fills in this runtime's variables.
                Some(module) if sources.library(source) == Some(Tool::OpenMpRuntime) => {
                    self.take_lists(module, source)
                }
                // No other library keeps anything alive by itself.
                module => drop(module.map(Lists::take)),
            };
        };
        let (takes_kernels, takes_variables) =
            (!object.is_member || !self.has_list, !object.is_member && !self.has_list);
        match sources.get(source).expect("it is open") {
            Source::Ir(module) => {
                self.take_lists(module, source);
                self.needs.unread_assembly.push((module.assembly(), source));
                for global in module.globals().filter(|global| !global.is_declaration()) {
                    let is_visible =
                        is_shared_definition(global) && global.linkage() != Linkage::AvailableExternally;
                    let is_root = match global.as_variable() {
                        _ if is_visible
                            && global.visibility() != Visibility::Hidden
                            && (self.matches_pattern)(&global.name()) =>
                        {
                            true
                        }
                        Some(_) if is_shared_memory(global) => false,
                        Some(variable) if variable.is_externally_initialized() => true,
                        Some(_) => {
                            takes_variables
                                && is_visible
                                && global.visibility() != Visibility::Hidden
                                && (!is_mangled(&global.name()) || is_protected_for_host(global))
                        }
                        // A private kernel behind an alias goes by the alias's name.
                        None if !is_visible => {
                            takes_kernels
                                && global.is_kernel()
                                && global.is_local()
                                && !global.users().iter().any(|user| user.is_alias())
                        }
                        None => takes_kernels && global.base_object().is_some_and(Global::is_kernel),
                    };
                    if is_root {
                        let name = self.external_name(module, global, source);
                        self.export(&name, source);
                    }
                }
            }
            Source::MachineCode(compiled) => {
                // Machine code is linked whole, so all its kernels are in the metadata.
                compiled.kernels.iter().for_each(|kernel| self.export(kernel.name(), source));
                for symbol in compiled.globals().filter(|symbol| symbol.is_defined) {
                    let is_plain_variable = symbol.is_variable
                        && !is_mangled(symbol.name)
                        && self.needs.target.described_kernel(symbol.name).is_none();
                    self.needs.need(symbol.name, source);
                    if !symbol.is_hidden
                        && ((takes_variables && is_plain_variable) || (self.matches_pattern)(symbol.name))
                    {
                        self.export(symbol.name, source);
                    }
                }
            }
        }
    }

    /// LLVM does not read inline assembly, so it would drop or rename what that names.
    fn keep_names_in(&mut self, text: &str, source: usize) -> Result<()> {
        let module = self.needs.sources.module(source).expect("only modules have assembly");
        for name in assembly::free_names(&text.replace("$$", "$"), self.needs.target.facts().assembly_syntax)
        {
            match module.global(name).filter(|global| global.is_local()) {
                Some(_) if self.is_defined(name) => {
                    let file = self.needs.sources.name(source);
                    let clash = format!(
                        "inline assembly in {file} names its private `{name}`, but another input has one too"
                    );
                    return Err(Diagnostic::new(clash)
                        .help("rename one, or pass it to the assembly as an operand")
                        .into());
                }
                Some(private) => drop(self.external_name(module, private, source)),
                None if self.is_defined(name) => {}
                None => continue,
            }
            self.needs.need(name, source);
            self.roots.kept_by_name.push(name.to_owned());
        }
        Ok(())
    }

    /// A private definition is first made external, under its name or the nearest that is free and spellable.
    fn external_name(&mut self, module: &Module, global: Global<'m>, source: usize) -> String {
        let name = &global.name();
        if !global.is_local() {
            return name.clone();
        }
        let stem = if self.needs.target.objection_to_name(name).is_some() || name.is_empty() {
            names::spellable(name)
        } else {
            name.to_owned()
        };
        global.set_name("");
        let mut names =
            std::iter::once(stem.clone()).chain((source..).map(|number| format!("{stem}_{number}")));
        let name = names
            .find(|name| !self.is_defined(name) && module.global(name).is_none())
            .expect("numbers do not run out");
        global.set_name(&name);
        global.set_linkage(Linkage::External);
        self.needs
            .table
            .winners
            .insert(name.clone(), Definition { source, global: Some(global), strength: Strength::Strong });
        name
    }

    fn take_lists(&mut self, module: &'m Module, source: usize) {
        let lists = Lists::take(module);
        if module.integer_flag("openmp").is_some() {
            let is_here = |name: &&&str| module.global(name).is_some_and(is_shared_definition);
            for &name in openmp::CALLED_BY_OPTIMIZER.iter().filter(is_here) {
                self.needs.need(name, source);
                self.roots.kept_by_name.push(name.to_owned());
            }
        }
        for name in lists.used_by_host.iter().filter(|global| !global.is_local()).map(|global| global.name())
        {
            if self.is_defined(&name) {
                self.export(&name, source);
            }
        }
        for structor in lists.structors {
            // One that initialises a variable goes with it, if that has lost to another.
            let wins = |key: Global<'m>| {
                self.needs.table.winners.get(&key.name()).is_some_and(|winner| winner.global == Some(key))
            };
            if structor.key.filter(|&key| is_shared_definition(key)).is_none_or(wins) {
                let name = self.external_name(module, structor.function, source);
                self.needs.need(&name, source);
                let list = if structor.is_constructor {
                    &mut self.roots.constructors
                } else {
                    &mut self.roots.destructors
                };
                list.push((structor.priority, source, name));
            }
        }
        for variable in lists.used.into_iter().filter(|&variable| !is_shared_memory(variable)) {
            let name = self.external_name(module, variable, source);
            self.export(&name, source);
        }
    }
}
