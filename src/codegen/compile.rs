//! Takes one unit from linked IR to code.

use super::{Job, WarmUp};
use crate::diagnostics::Result;
use crate::ir::fault::Fault;
use crate::llvm::{Machine, Module, crash};
use crate::options::Emit;
use crate::report::facts::{self, Facts};
use crate::{legalize, optimize, validate};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Serialize, Deserialize)]
pub struct Compiled {
    /// One for each kind of output in the job.
    pub outputs: Vec<ByteBuf>,
    /// The symbols that it uses and does not define.
    pub imports: Vec<String>,
    /// Empty unless a report needs them.
    pub kernels: Vec<Facts>,
    pub warnings: Vec<String>,
}

pub enum Outcome {
    Compiled(Compiled),
    Failed(Vec<Fault>),
}

pub struct Compiler<'a> {
    pub job: &'a Job<'a>,
    pub machine: &'a Machine,
    pub number: usize,
}

impl Compiler<'_> {
    pub fn compile(&self, module: &mut Module, warm_up: WarmUp) -> Result<Outcome> {
        let Job { session, target, .. } = *self.job;
        let (options, timeline) = (session.options, session.timeline);
        timeline.step("optimise", || target.optimize(module, self.machine, options))?;
        timeline.step("repair", || {
            if legalize::unit(module, options)? | target.improve(module)? {
                optimize::tidy(module, self.machine, &options.code)?;
            }
            target.repair(module, self.machine)?;
            legalize::signed_zeros::keep(module);
            session.save_temp(&format!("3-optimized.{}", self.number), module)
        })?;
        let faults =
            timeline.step("validate", || validate::unit(module, target, session.backend, &options.symbols));
        if !faults.is_empty() {
            self.job.has_failed.store(true, Relaxed);
            return Ok(Outcome::Failed(faults));
        }
        let imports = module
            .globals()
            .filter(|global| global.is_declaration() && global.is_used())
            .map(|global| global.name())
            .collect();
        let kernels = if options.costs.needs_report() { facts::of_kernels(module) } else { Vec::new() };
        let outputs = if self.job.has_failed.load(Relaxed) {
            Vec::new()
        } else {
            let help = validate::doubtful_intrinsics(module, &target.spec().cpu).unwrap_or_default();
            let outputs =
                timeline.step("generate code", || crash::with_help(&help, || self.generate(module, warm_up)));
            outputs.map_err(|error| if help.is_empty() { error } else { error.note(help) })?
        };
        Ok(Outcome::Compiled(Compiled {
            outputs,
            imports,
            kernels,
            warnings: module.context().take_warnings(),
        }))
    }

    fn generate(&self, module: &mut Module, warm_up: WarmUp) -> Result<Vec<ByteBuf>> {
        let machine = warm_up.ready_machine().unwrap_or(self.machine);
        let Job { session, target, kinds, .. } = *self.job;
        let mut outputs = Vec::new();
        // The back end changes the module, so all but the first kind get a copy or a look at it before.
        for (index, &kind) in kinds.iter().enumerate().rev() {
            outputs.push(ByteBuf::from(match kind {
                Emit::LlvmIr => module.to_text().into_bytes(),
                Emit::LlvmBc => module.to_bitcode(),
                _ if index == 0 => target.generate(session.llvm, machine, module, kind)?,
                _ => target.generate(
                    session.llvm,
                    machine,
                    &mut module.context().read_bitcode(&module.to_bitcode(), "unit")?,
                    kind,
                )?,
            }));
        }
        outputs.reverse();
        Ok(outputs)
    }
}
