//! Follows references from the roots, loading the bodies, members and libraries that they need.

use super::layouts;
use super::sources::{Code, Sources};
use super::symbols::{Definition, Strength, Table, is_shared_definition};
use crate::diagnostics::{Error, Result, demangle};
use crate::input::elf::Binding;
use crate::legalize::{self, math, runtime};
use crate::llvm::{Global, Layout, Linkage, Module, crash};
use crate::target::{Target, Tool};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// Module flags that compilers set differently, and that mean nothing to a GPU link.
const HARMLESS_FLAGS: &[&str] = &[
    "wchar_size",
    "Dwarf Version",
    "PIC Level",
    "PIE Level",
    "min_enum_size",
    "EnableSplitLTOUnit",
    "ThinLTO",
    "UnifiedLTO",
];

pub struct Needs<'m, 'c> {
    pub sources: &'m Sources<'c>,
    pub target: &'m dyn Target,
    layout: &'m Layout,
    pub table: Table<'m, 'c>,
    /// The sources that take part, in the order in which they were loaded.
    pub loaded: Vec<usize>,
    is_loaded: Vec<bool>,
    /// Each source's own data layout, where that is not the target's.
    foreign_layouts: FxHashMap<usize, Layout>,
    wanted: FxHashSet<String>,
    /// Names to look up, each with the source that needs it.
    unresolved: Vec<(String, usize)>,
    /// Math that an intrinsic stood for. It is looked up last.
    deferred: Vec<(String, usize)>,
    weak_references: Vec<String>,
    unvisited: Vec<(Global<'m>, usize)>,
    live: FxHashSet<Global<'m>>,
    outcome: Outcome<'c>,
}

/// What is left to do when the modules are merged.
#[derive(Default)]
pub struct Outcome<'c> {
    pub loaded: Vec<usize>,
    /// The instructions that each source contributes.
    pub weights: FxHashMap<usize, usize>,
    /// Names that stand for another definition.
    pub redirects: Vec<(String, String)>,
    pub passes: Vec<&'static str>,
    pub defined_in_objects: FxHashSet<String>,
    pub needed_by_objects: Vec<String>,
    pub missing: Vec<(String, usize)>,
    pub symbols: Vec<(Cow<'c, str>, usize)>,
}

impl<'m, 'c> Needs<'m, 'c> {
    pub fn new(sources: &'m Sources<'c>, target: &'m dyn Target, layout: &'m Layout) -> Self {
        Self {
            sources,
            target,
            layout,
            table: Table::default(),
            loaded: Vec::new(),
            is_loaded: vec![false; sources.count()],
            foreign_layouts: FxHashMap::default(),
            wanted: FxHashSet::default(),
            unresolved: Vec::new(),
            deferred: Vec::new(),
            weak_references: Vec::new(),
            unvisited: Vec::new(),
            live: FxHashSet::default(),
            outcome: Outcome::default(),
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
                Code::Ir(module) => self.adopt(module, source),
                Code::Machine(object) => {
                    object
                        .undefined()
                        .filter(|symbol| symbol.binding != Binding::Weak)
                        .for_each(|symbol| self.need(symbol.name, source));
                    self.target.adopt_object(object)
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
        if let Some(own) = module.layout().filter(|own| own.text() != self.layout.text()) {
            layouts::check_basics(&own, self.layout)?;
            self.foreign_layouts.insert(source, own);
        }
        module.set_target(&self.target.spec().triple, self.layout);
        for (flag, value) in HARMLESS_FLAGS.iter().filter_map(|flag| Some((flag, module.integer_flag(flag)?)))
        {
            module.set_integer_flag(flag, value);
        }
        self.target.adopt_module(module)
    }

    pub fn need(&mut self, name: &str, by: usize) {
        if !self.wanted.contains(name) {
            self.wanted.insert(name.to_owned());
            let queue =
                if name.starts_with(math::PREFIX) { &mut self.deferred } else { &mut self.unresolved };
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
                crash::during("reading ", self.sources.name(source), || self.visit(global, source))?;
            } else if let Some((name, by)) = self.unresolved.pop() {
                self.resolve(name, by)?;
            } else {
                return Ok(());
            }
        }
    }

    fn visit(&mut self, global: Global<'m>, source: usize) -> Result<()> {
        let module = self.sources.module(source).expect("only modules have globals");
        let refuse = |why| {
            format!("cannot link `{}` from {}: {why}", demangle(&global.name()), self.sources.name(source))
        };
        if let Some(function) = global.as_function() {
            module.load_body(function);
            self.target.adopt_function(module, function).map_err(refuse)?;
            legalize::on_load(module, function, self.target);
            if self.sources.objects.get(source).is_some_and(|object| !object.is_compiler_builtins())
                && self.target.libraries_for(&function.name(), false).is_empty()
            {
                legalize::float_modes::loosen(function, self.sources.options);
            }
        }
        if let Some(own) = self.foreign_layouts.get(&source) {
            layouts::check_types(global, own, self.layout).map_err(refuse)?;
        }
        module.set_origin(global, source);
        let references = global.references();
        *self.outcome.weights.entry(source).or_default() += references.instruction_count + 1;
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

    /// The definition in the user's own inputs, for which a member is loaded if need be.
    fn in_inputs(&mut self, name: &str, is_any_enough: bool) -> Result<Option<Definition<'m>>> {
        let least = if is_any_enough { Strength::LastResort } else { Strength::Weak };
        let winner = |needs: &Self, least| {
            needs.table.winners.get(name).copied().filter(|winner| winner.strength >= least)
        };
        if winner(self, Strength::Weak).is_none()
            && let Some(&member) = self.table.offers.get(name)
            && (is_any_enough || !self.sources.objects[member].is_compiler_builtins())
        {
            self.load(member)?;
        }
        Ok(winner(self, least))
    }

    fn resolve(&mut self, name: String, by: usize) -> Result<()> {
        let mut definition = self.in_inputs(&name, false)?;
        if definition.is_none() {
            // Machine code refers to the very name, so it cannot be sent to another.
            if self.sources.module(by).is_some() && self.redirect_to_vendor(&name, &name, by)? {
                return Ok(());
            }
            definition = self.in_libraries(&name, by)?;
        }
        if let Some(Definition { global: Some(global), source, .. }) = definition {
            self.keep(global, source);
        }
        Ok(())
    }

    /// A definition from `compiler_builtins`, a device library or the runtime.
    fn in_libraries(&mut self, name: &str, by: usize) -> Result<Option<Definition<'m>>> {
        if let Some(definition) = self.in_inputs(name, true)? {
            return Ok(Some(definition));
        }
        let from_opencl = self
            .sources
            .module(by)
            .is_some_and(|module| !module.named_metadata("opencl.ocl.version").is_empty());
        if let Some((pass, routine)) = self.target.lowering_for(name, from_opencl) {
            self.outcome.passes.push(pass);
            self.need(routine, by);
        } else if let libraries @ [_, ..] = self.target.libraries_for(name, from_opencl) {
            libraries.iter().try_for_each(|&library| self.load_library(library))?;
        } else if !self.target.supplies(name) {
            self.load(self.sources.open_runtime(|| runtime::text(self.layout) + &self.target.runtime())?)?;
        }
        Ok(self.table.winners.get(name).copied())
    }

    fn load_library(&mut self, library: Tool) -> Result<()> {
        self.sources.open_library(library)?.map_or(Ok(()), |source| self.load(source))
    }

    /// Sends `name` to the vendor's routine for the C math function `c_name`, if there is one.
    fn redirect_to_vendor(&mut self, name: &str, c_name: &str, by: usize) -> Result<bool> {
        let Some((function, is_double)) = math::split_c_name(c_name) else { return Ok(false) };
        let routine = self.target.math_routine(function, is_double);
        if self.in_inputs(&routine, false)?.is_none() {
            self.load_library(self.target.math_library())?;
        }
        let is_there = self.table.winners.contains_key(&routine);
        if is_there {
            self.need(&routine, by);
            self.outcome.redirects.push((name.to_owned(), routine));
        }
        Ok(is_there)
    }

    /// The user's own function stands in for an intrinsic, unless it is itself written with it.
    fn resolve_intrinsic(&mut self, name: String, by: usize) -> Result<()> {
        let c_name = &name[math::PREFIX.len()..];
        let own = self.in_inputs(c_name, false)?;
        if own.is_some() {
            self.need(c_name, by);
            self.follow()?;
        }
        let is_usable = own.is_some_and(|own| own.global.is_none_or(|global| !self.leads_to(global, &name)));
        if is_usable || (!self.redirect_to_vendor(&name, c_name, by)? && own.is_none()) {
            self.need(c_name, by);
            self.outcome.redirects.push((name.clone(), c_name.to_owned()));
        }
        self.follow()
    }

    fn leads_to(&self, start: Global<'m>, name: &str) -> bool {
        let mut seen = FxHashSet::from_iter([start]);
        let mut stack = vec![start];
        while let Some(global) = stack.pop() {
            for target in global.references().all() {
                let target_name = target.name();
                if target_name == name {
                    return true;
                }
                let winner = self
                    .table
                    .winners
                    .get(&target_name)
                    .and_then(|winner| winner.global)
                    .filter(|_| !target.is_local());
                stack.extend(Some(winner.unwrap_or(target)).filter(|&next| seen.insert(next)));
            }
        }
        false
    }

    /// Weak references, and weak definitions that a member might override, depend on all that a
    /// linker with no view of dead code would load. Only then is that much loaded.
    pub fn settle_weak_symbols(&mut self) -> Result<bool> {
        let before = (self.loaded.len(), self.wanted.len());
        let is_open =
            |name: &String| match (self.table.winners.get(name), self.table.offers.get(name.as_str())) {
                (
                    Some(Definition { strength: Strength::Weak | Strength::Common(_), global, .. }),
                    Some(&member),
                ) => {
                    let is_interchangeable = global.is_some_and(|global| {
                        matches!(global.linkage(), Linkage::LinkOnceOdr | Linkage::WeakOdr)
                    });
                    !is_interchangeable
                        && !self.sources.objects[member].is_compiler_builtins()
                        && (!self.is_loaded[member] || self.table.contested.contains(name))
                }
                (None, Some(_)) => true,
                _ => false,
            };
        let weak_references = self.weak_references.clone();
        if self.wanted.iter().chain(&weak_references).any(is_open) {
            let mut next = 0;
            while let Some(&source) = self.loaded.get(next) {
                let declarations = self.sources.module(source).into_iter().flat_map(Module::globals);
                for global in declarations
                    .filter(|global| global.is_declaration() && global.linkage() == Linkage::External)
                {
                    self.in_inputs(&global.name(), false)?;
                }
                next += 1;
            }
        }
        for name in weak_references {
            if let Some(winner) = self.table.winners.get(&name) {
                self.need(&name, winner.source);
            }
        }
        Ok(before != (self.loaded.len(), self.wanted.len()))
    }

    pub fn check_duplicates(&mut self) -> Result<()> {
        Error::check(std::mem::take(&mut self.table.duplicates))
    }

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
