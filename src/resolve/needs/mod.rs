//! Follows references from the roots, loading the bodies, members and libraries that they need.

mod lookup;
mod rivals;
mod seal;

use super::layouts;
use super::sources::{Source, Sources};
use super::symbols::{Strength, Table};
use crate::diagnostics::{Error, Result, demangle};
use crate::input::elf::Binding;
use crate::ir::math_names;
use crate::llvm::{Call, DataLayout, Function, Global, Linkage, Module};
use crate::os::crash;
use crate::passes::{self, LoadedFunction, PassContext};
use crate::target::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

pub struct Needs<'m, 'c> {
    pub sources: &'m Sources<'c>,
    pub target: &'m dyn Target,
    pass_context: &'m PassContext<'m>,
    layout: &'m DataLayout,
    pub table: Table<'m, 'c>,
    /// The sources that take part, in the order in which they were loaded.
    pub loaded: Vec<usize>,
    /// The inline assembly in needed code, each text with its source, until the names in it are followed.
    pub unread_assembly: Vec<(String, usize)>,
    is_loaded: Vec<bool>,
    /// Each source's own data layout, where that is not the target's.
    foreign_layouts: FxHashMap<usize, DataLayout>,
    wanted: FxHashSet<String>,
    /// Names to look up, each with the source that needs it.
    unresolved: Vec<(String, usize)>,
    /// Math that an intrinsic stood for. It is looked up last.
    deferred: Vec<(String, usize)>,
    weak_references: Vec<String>,
    unvisited: Vec<(Global<'m>, usize)>,
    live: FxHashSet<Global<'m>>,
    visited: FxHashSet<Global<'m>>,
    resolution: Resolution<'c>,
}

/// What is left to do when the modules are merged.
#[derive(Default)]
pub struct Resolution<'c> {
    pub loaded: Vec<usize>,
    /// The instructions that each source contributes.
    pub weights: FxHashMap<usize, usize>,
    /// Names that stand for another definition.
    pub redirects: Vec<(String, String)>,
    pub binds_printf: bool,
    pub defined_in_objects: FxHashSet<String>,
    pub needed_by_objects: Vec<String>,
    pub missing: Vec<(String, usize)>,
    pub symbols: Vec<(Cow<'c, str>, usize)>,
}

impl<'m, 'c> Needs<'m, 'c> {
    pub fn new(sources: &'m Sources<'c>, pass_context: &'m PassContext<'m>, layout: &'m DataLayout) -> Self {
        Self {
            sources,
            target: pass_context.target,
            pass_context,
            layout,
            table: Table::default(),
            loaded: Vec::new(),
            unread_assembly: Vec::new(),
            is_loaded: vec![false; sources.count()],
            foreign_layouts: FxHashMap::default(),
            wanted: FxHashSet::default(),
            unresolved: Vec::new(),
            deferred: Vec::new(),
            weak_references: Vec::new(),
            unvisited: Vec::new(),
            live: FxHashSet::default(),
            visited: FxHashSet::default(),
            resolution: Resolution::default(),
        }
    }

    pub fn load(&mut self, source: usize) -> Result<()> {
        if std::mem::replace(&mut self.is_loaded[source], true) {
            return Ok(());
        }
        let (sources, name) = (self.sources, self.sources.name(source));
        log::debug!("loading {name}");
        if let Some(object) = sources.objects.get(source) {
            sources.triple.admit(object)?;
            sources.open(source)?;
        }
        crash::during("reading ", name, || {
            let adopted = match sources.get(source).expect("it is open") {
                Source::Ir(module) => self.adopt(module, source),
                Source::MachineCode(object) => {
                    for symbol in object.undefined() {
                        match symbol.binding {
                            Binding::Weak => self.weak_references.push(symbol.name.to_owned()),
                            _ => self.need(symbol.name, source),
                        }
                    }
                    self.target.admit_object(object)
                }
            };
            adopted.map_err(|why| format!("cannot link {name}: {why}"))?;
            self.loaded.push(source);
            let taken = self.table.add_definitions(sources, source, self.layout);
            self.unresolved.extend(
                taken.into_iter().filter(|name| self.wanted.contains(name)).map(|name| (name, source)),
            );
            Ok(())
        })
    }

    fn adopt(&mut self, module: &Module, source: usize) -> std::result::Result<(), String> {
        if let Some(own) = module.data_layout().filter(|own| own.text() != self.layout.text()) {
            layouts::check_basics(&own, self.layout)?;
            self.foreign_layouts.insert(source, own);
        }
        module.set_target(&self.target.spec().triple, self.layout);
        self.target.admit_module(module)?;
        self.sources.passes.on_input(module, self.pass_context);
        Ok(())
    }

    pub fn need(&mut self, name: &str, by: usize) {
        if !self.wanted.contains(name) {
            self.wanted.insert(name.to_owned());
            let queue =
                if name.starts_with(math_names::PREFIX) { &mut self.deferred } else { &mut self.unresolved };
            queue.push((name.to_owned(), by));
        }
    }

    /// Keeps this very definition, whatever its name resolves to.
    pub fn keep(&mut self, global: Global<'m>, source: usize) {
        if self.live.insert(global) {
            self.unvisited.push((global, source));
        }
    }

    /// Follows everything that is needed so far.
    pub fn settle(&mut self) -> Result<()> {
        self.follow()?;
        while let Some((name, by)) = self.deferred.pop() {
            self.resolve_intrinsic(name, by)?;
        }
        Ok(())
    }

    fn follow(&mut self) -> Result<()> {
        loop {
            if let Some((global, source)) = self.unvisited.pop() {
                self.visit(global, source)?;
            } else if let Some((name, by)) = self.unresolved.pop() {
                self.resolve(name, by)?;
            } else {
                return Ok(());
            }
        }
    }

    fn visit(&mut self, global: Global<'m>, source: usize) -> Result<()> {
        if !self.visited.insert(global) {
            return Ok(());
        }
        crash::during("reading ", self.sources.name(source), || self.adopt_definition(global, source))
    }

    /// Visits what a function calls and never returns from, to learn which arguments are never read.
    fn visit_noreturn_callees(
        &mut self,
        function: Function<'m>,
        source: usize,
    ) -> Result<Vec<(Call<'m>, Function<'m>)>> {
        let mut calls = Vec::new();
        for (call, declared) in passes::noreturn_calls(function) {
            let found = match declared.is_local() {
                true => Some((*declared, source)),
                false if declared.linkage() == Linkage::ExternalWeak => None,
                // Any other definition may yet lose to a stronger one.
                false => self
                    .in_inputs(&declared.name(), false)?
                    .filter(|found| found.strength == Strength::Strong)
                    .and_then(|found| Some((found.global?, found.source))),
            };
            if let Some((callee, home)) = found.and_then(|(global, home)| Some((global.as_function()?, home)))
            {
                self.visit(*callee, home)?;
                calls.push((call, callee));
            }
        }
        Ok(calls)
    }

    fn adopt_definition(&mut self, global: Global<'m>, source: usize) -> Result<()> {
        let module = self.sources.module(source).expect("only modules have globals");
        let refuse = |why| {
            format!("cannot link `{}` from {}: {why}", demangle(&global.name()), self.sources.name(source))
        };
        if let Some(function) = global.as_function() {
            module.materialize(function);
            self.target.admit_function(function).map_err(refuse)?;
            let mut noreturn_calls = Vec::new();
            if self.pass_context.options.code.optimizes() {
                noreturn_calls = self.visit_noreturn_callees(function, source)?;
            }
            let is_library =
                self.sources.objects.get(source).is_none_or(|object| object.is_compiler_builtins())
                    || self.sources.library(source).is_some()
                    || !self.target.libraries_for(&function.name(), None).is_empty();
            let has_vendor_routine = self.has_vendor_routine(function, source)?;
            let loaded = LoadedFunction { module, function, is_library, has_vendor_routine, noreturn_calls };
            self.sources.passes.on_function(&loaded, self.pass_context);
        }
        if let Some(own) = self.foreign_layouts.get(&source) {
            layouts::check_types(global, own, self.layout).map_err(refuse)?;
        }
        module.set_origin(global, source);
        let references = global.references();
        *self.resolution.weights.entry(source).or_default() += references.instruction_count + 1;
        self.unread_assembly
            .extend(references.assembly.iter().filter_map(|code| Some((code.assembly_text()?, source))));
        let mut seen = FxHashSet::default();
        for target in references.all().filter(|&target| seen.insert(target)) {
            if target.is_local() || (global.is_alias() && !target.is_declaration()) {
                self.keep(target, source);
            } else if target.linkage() == Linkage::ExternalWeak {
                // A weak reference takes what is there, and fetches nothing.
                self.weak_references.push(target.name());
            } else if !target.as_function().is_some_and(|function| function.is_intrinsic()) {
                self.need(&target.name(), source);
            }
        }
        Ok(())
    }

    pub fn check_duplicates(&mut self) -> Result<()> {
        Error::check(std::mem::take(&mut self.table.duplicates))
    }
}
