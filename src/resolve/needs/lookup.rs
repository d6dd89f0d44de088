//! Where a name is looked for: the user's inputs, the vendor's math library, `compiler_builtins`,
//! the other device libraries, and last the runtime.

use super::Needs;
use crate::diagnostics::Result;
use crate::ir::{math_names, producer, walk};
use crate::llvm::{Function, Global};
use crate::passes::{self, runtime};
use crate::resolve::symbols::{Definition, Strength};
use crate::target::Tool;
use crate::target::openmp::{self, User};

impl<'m> Needs<'m, '_> {
    /// The definition in the user's own inputs, for which a member is loaded if need be.
    pub(super) fn in_inputs(&mut self, name: &str, is_any_enough: bool) -> Result<Option<Definition<'m>>> {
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

    pub(super) fn resolve(&mut self, name: String, by: usize) -> Result<()> {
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
        let user = self.sources.module(by);
        if let Some(routine) = self.target.printf_routine(name, user) {
            self.resolution.binds_printf = true;
            self.need(routine, by);
        } else if openmp::is_runtime_routine(name)
            && user.is_some_and(|user| user.integer_flag(openmp::DEVICE_FLAG).is_some())
        {
            self.load_library(Tool::OpenMpRuntime, by)?;
        } else if let libraries @ [_, ..] = self.target.libraries_for(name, user) {
            libraries.iter().try_for_each(|&library| self.load_library(library, by))?;
        } else if !self.target.supplies(name) {
            self.load(
                self.sources.open_runtime(|| runtime::text(self.layout) + self.target.facts().runtime)?,
            )?;
        }
        Ok(self.table.winners.get(name).copied())
    }

    fn load_library(&mut self, library: Tool, by: usize) -> Result<()> {
        let clang_version = self.sources.module(by).and_then(producer::clang_version);
        self.sources
            .open_library(library, User { cpu: &self.target.spec().cpu, clang_version })?
            .map_or(Ok(()), |source| self.load(source))
    }

    /// The vendor's routine for a C math function, if its library is found and has one.
    fn vendor_routine(&mut self, c_name: &str, by: usize) -> Result<Option<String>> {
        let routine = math_names::split(c_name)
            .and_then(|(function, is_double)| self.target.math_routine(function, is_double));
        let Some(routine) = routine else { return Ok(None) };
        if self.in_inputs(&routine, false)?.is_none() {
            self.load_library(self.target.facts().math_library, by)?;
        }
        Ok(self.table.winners.contains_key(&routine).then_some(routine))
    }

    pub(super) fn has_vendor_routine(&mut self, function: Function<'m>, by: usize) -> Result<bool> {
        let is_asked = self.pass_context.options.code.prefers_vendor_math();
        let Some(c_name) = is_asked.then(|| passes::libm_name(function)).flatten() else { return Ok(false) };
        Ok(self.vendor_routine(&c_name, by)?.is_some())
    }

    /// Sends `name` to the vendor's routine for the C math function `c_name`, if there is one.
    fn redirect_to_vendor(&mut self, name: &str, c_name: &str, by: usize) -> Result<bool> {
        let Some(routine) = self.vendor_routine(c_name, by)? else { return Ok(false) };
        self.need(&routine, by);
        self.resolution.redirects.push((name.to_owned(), routine));
        Ok(true)
    }

    /// The user's own function stands in for an intrinsic, unless it is itself written with it.
    pub(super) fn resolve_intrinsic(&mut self, name: String, by: usize) -> Result<()> {
        let c_name = &name[math_names::PREFIX.len()..];
        let own = self.in_inputs(c_name, false)?;
        if own.is_some() {
            self.need(c_name, by);
            self.follow()?;
        }
        let is_usable = own.is_some_and(|own| own.global.is_none_or(|global| !self.leads_to(global, &name)));
        if is_usable || (!self.redirect_to_vendor(&name, c_name, by)? && own.is_none()) {
            self.need(c_name, by);
            self.resolution.redirects.push((name.clone(), c_name.to_owned()));
        }
        self.follow()
    }

    /// Whether a definition refers to `name`, directly or through the winners of what it refers to.
    fn leads_to(&self, start: Global<'m>, name: &str) -> bool {
        let winner = |target: Global<'m>| match self.table.winners.get(&target.name()) {
            Some(Definition { global: Some(winner), .. }) if !target.is_local() => *winner,
            _ => target,
        };
        let successors = |global: Global<'m>| global.references().all().map(winner).collect::<Vec<_>>();
        walk::reachable([start], successors).any(|global| global.name() == name)
    }
}
