//! Runs the table's passes. It times each for `--time-trace`, dumps the IR after it for `--save-temps`,
//! and in a debug build runs LLVM's verifier after it.

use super::pass::{LoadedFunction, Pass, PassContext, ProgramState, Stage};
use crate::diagnostics::Result;
use crate::llvm::{Module, TargetMachine, edit_count};
use crate::session::Session;
use crate::target::Target;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

const VERIFIES: bool = cfg!(debug_assertions);

pub struct Runner<'a> {
    session: &'a Session<'a>,
    /// The passes that run in this link, each with its number in the table.
    passes: Vec<(usize, &'static Pass)>,
    /// The passes before the link run on many things. Each one's dumps are collected for one file.
    input_dumps: RefCell<BTreeMap<String, String>>,
}

impl<'a> Runner<'a> {
    pub fn new(session: &'a Session<'a>) -> Self {
        let runs =
            |pass: &Pass| pass.runs_with(session.backend, session.llvm.version.major, &session.options.code);
        let passes = (1..).zip(super::TABLE).filter(|(_, pass)| runs(pass)).collect();
        Self { session, passes, input_dumps: RefCell::default() }
    }

    pub fn context<'c>(&self, target: &'c dyn Target, machine: &'c TargetMachine) -> PassContext<'c>
    where
        'a: 'c,
    {
        let Session { options, llvm, .. } = *self.session;
        PassContext { options, llvm, target, machine, needs_cleanup: Cell::new(false) }
    }

    /// The user's come last, and so win.
    pub fn llvm_options(&self) -> Vec<&str> {
        let own = self.passes.iter().filter_map(|(_, pass)| match pass.stage {
            Stage::LlvmOption(option) => Some(option),
            _ => None,
        });
        own.chain(self.session.options.code.llvm_arg.iter().map(String::as_str)).collect()
    }

    /// A module with unread bodies can be neither printed nor verified.
    pub fn on_open(&self, module: &mut Module) {
        for (_, pass) in &self.passes {
            if let Stage::Open(run) = pass.stage {
                self.timed(pass, || run(module, &self.session.options.code));
            }
        }
    }

    pub fn on_input(&self, module: &Module, context: &PassContext) {
        for (_, pass) in &self.passes {
            if let Stage::Input(run) = pass.stage {
                self.timed(pass, || run(module, context));
            }
        }
    }

    pub fn on_function(&self, loaded: &LoadedFunction, context: &PassContext) {
        // An invalid input is no pass's fault. With debug info, verifying one function reads that of the
        // whole module, so that is left until the modules are linked.
        let verifies = VERIFIES && !loaded.module.has_debug_info() && loaded.function.is_valid();
        for &(number, pass) in &self.passes {
            let Stage::Function(run) = pass.stage else { continue };
            let ((), has_changed) = self.timed(pass, || run(loaded, context));
            if has_changed && self.session.options.inspect.save_temps {
                let mut dumps = self.input_dumps.borrow_mut();
                *dumps.entry(dump_name(number, pass)).or_default() += &loaded.function.to_text();
            }
            if has_changed && verifies {
                assert!(
                    loaded.function.is_valid(),
                    "`{}` left `{}` invalid",
                    pass.name,
                    loaded.function.name()
                );
            }
        }
    }

    pub fn save_input_dumps(&self) -> Result<()> {
        self.input_dumps
            .take()
            .into_iter()
            .try_for_each(|(name, text)| self.session.save_temp(&name, || text))
    }

    pub fn on_program(
        &self,
        module: &mut Module,
        context: &PassContext,
        state: &mut ProgramState,
    ) -> Result<()> {
        for &(number, pass) in &self.passes {
            if let Stage::Program(run) = pass.stage {
                self.on_module(pass, &dump_name(number, pass), module, |module| run(module, context, state))?;
            }
        }
        Ok(())
    }

    pub fn before_split(&self, module: &mut Module) -> Result<()> {
        for &(number, pass) in &self.passes {
            if let Stage::Split(run) = pass.stage {
                self.on_module(pass, &dump_name(number, pass), module, |module| {
                    run(module);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    pub fn on_unit(&self, module: &mut Module, context: &PassContext, unit: usize) -> Result<()> {
        for &(number, pass) in &self.passes {
            if let Stage::Unit(run) = pass.stage {
                let dump = format!("{}.{unit}", dump_name(number, pass));
                self.on_module(pass, &dump, module, |module| run(module, context))?;
            }
        }
        Ok(())
    }

    fn on_module(
        &self,
        pass: &Pass,
        dump: &str,
        module: &mut Module,
        run: impl FnOnce(&mut Module) -> Result<()>,
    ) -> Result<()> {
        let (result, has_changed) = self.timed(pass, || run(module).map(|()| module.commit()));
        result?;
        if has_changed {
            self.session.save_temp(dump, || module.to_text())?;
        }
        if has_changed
            && VERIFIES
            && let Err(why) = module.verify()
        {
            panic!("`{}` left invalid IR: {why}", pass.name);
        }
        Ok(())
    }

    /// Also returns whether the pass changed anything.
    fn timed<T>(&self, pass: &Pass, run: impl FnOnce() -> T) -> (T, bool) {
        let before = edit_count();
        let is_traced = self.session.options.speed.time_trace.is_some();
        let result = if is_traced { self.session.timeline.step(pass.name, run) } else { run() };
        (result, edit_count() != before)
    }
}

fn dump_name(number: usize, pass: &Pass) -> String {
    format!("pass-{number:03}-{}", pass.name)
}
