//! Takes one unit from linked IR to code.

use super::Job;
use crate::check;
use crate::cli::options::Emit;
use crate::diagnostics::Result;
use crate::ir::fault::Fault;
use crate::llvm::{Module, TargetMachine};
use crate::os::crash;
use crate::passes::Runner;
use crate::report::facts::{self, Facts};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Serialize, Deserialize)]
pub struct CompiledUnit {
    /// One for each kind of output in the job.
    pub outputs: Vec<ByteBuf>,
    /// The symbols that it uses and does not define.
    pub imports: Vec<String>,
    /// Empty unless a report needs them.
    pub kernels: Vec<Facts>,
    pub warnings: Vec<String>,
}

pub enum UnitResult {
    Compiled(CompiledUnit),
    Failed(Vec<Fault>),
}

pub struct Compiler<'a> {
    pub job: &'a Job<'a>,
    pub machine: &'a TargetMachine,
    pub number: usize,
}

impl Compiler<'_> {
    pub fn compile(&self, module: &mut Module) -> Result<UnitResult> {
        let Job { session, target, .. } = *self.job;
        let (options, timeline) = (session.options, session.timeline);
        let passes = Runner::new(session);
        passes.on_unit(module, &passes.context(target, self.machine), self.number)?;
        session.save_temp(&format!("3-optimized.{}", self.number), || module.to_text())?;
        let faults = timeline.step("check", || check::unit(module, target, &options.symbols));
        if !faults.is_empty() {
            self.job.has_failed.store(true, Relaxed);
            return Ok(UnitResult::Failed(faults));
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
            let help = check::doubtful_intrinsics(module, target).unwrap_or_default();
            let outputs =
                timeline.step("generate code", || crash::with_help(&help, || self.generate(module)));
            outputs.map_err(|error| if help.is_empty() { error } else { error.note(help) })?
        };
        Ok(UnitResult::Compiled(CompiledUnit {
            outputs,
            imports,
            kernels,
            warnings: module.context().take_warnings(),
        }))
    }

    fn generate(&self, module: &mut Module) -> Result<Vec<ByteBuf>> {
        let machine = self.machine;
        let Job { session, target, kinds, .. } = *self.job;
        let mut outputs = Vec::new();
        // The back end changes the module, so all but the first kind get a copy or a look at it before.
        for (index, &kind) in kinds.iter().enumerate().rev() {
            outputs.push(ByteBuf::from(match kind {
                Emit::LlvmIr => module.to_text().into_bytes(),
                Emit::LlvmBc => module.to_bitcode(),
                _ if index == 0 => target.emit(session.llvm, machine, module, kind)?,
                _ => target.emit(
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
