//! Compiles the program in units: on several threads, and only where the cache has no answer.

mod by_function;
mod compile;
mod extract;
mod plan;
mod program;
mod sharing;
pub mod workers;

pub use compile::CompiledUnit;

use crate::cli::options::Emit;
use crate::diagnostics::{Progress, Result};
use crate::driver::cache::Cache;
use crate::ir::{fault::Fault, graph::Graph};
use crate::llvm::{Context, Module, TargetMachine};
use crate::os::crash;
use crate::report::facts;
use crate::session::Session;
use crate::target::Target;
use compile::{Compiler, UnitResult};
use plan::{Plan, Unit};
use program::Program;
use sharing::Sharing;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Job<'a> {
    pub session: &'a Session<'a>,
    pub target: &'a dyn Target,
    pub cache: Option<&'a Cache>,
    pub kinds: &'a [Emit],
    /// For messages.
    pub inputs: &'a str,
    pub has_machine_code: bool,
    /// Once the link is known to fail, units are only searched for more faults.
    pub has_failed: AtomicBool,
}

/// The compiled units in a fixed order, or else their faults.
pub fn run(
    job: &Job,
    module: Module,
    graph: &Graph,
    machine: &TargetMachine,
) -> Result<(Vec<CompiledUnit>, Vec<Fault>)> {
    let (session, vendor) = (job.session, job.target.facts());
    let optimizes = session.options.code.optimizes();
    let is_divisible = job.kinds.iter().all(|kind| vendor.joinable_outputs.contains(kind))
        && !sharing::is_indivisible(&module);
    let plan = match (is_divisible, optimizes) {
        (true, true) => {
            Plan::by_kernel(Sharing::new(&module, graph, vendor.lays_out_kernels), vendor.lays_out_kernels)
        }
        (true, false) if !job.has_failed.load(Relaxed) => by_function::plan(&module, graph, vendor),
        _ => None,
    };
    let Some(plan) = plan else { return run_whole(job, module, graph, machine) };
    log::info!("compiling {} unit(s)", plan.units.len());
    let program = session.timeline.step("write the program", || Program::of(&module, &plan));
    let progress = Progress::default();
    progress.expect(plan.units.iter().map(|unit| unit.kernel_count).sum());
    let outcomes =
        progress.shown_during(session.timeline.started, || compile_units(job, &plan, &program, &progress));
    let (mut units, faults) = separate(outcomes?);
    if !optimizes {
        // A function that was compiled apart may have had only callers that inlining removes.
        if !faults.is_empty() {
            job.has_failed.store(false, Relaxed);
            return run_whole(job, module, graph, machine);
        }
        // No unit has seen all that a kernel calls.
        if session.options.costs.needs_report() {
            units.iter_mut().for_each(|unit| unit.kernels.clear());
            units[0].kernels = facts::of_kernels(&module);
        }
    }
    module.leak();
    Ok((units, faults))
}

fn run_whole(
    job: &Job,
    mut module: Module,
    graph: &Graph,
    machine: &TargetMachine,
) -> Result<(Vec<CompiledUnit>, Vec<Fault>)> {
    let whole = Unit::new(graph, graph.roots(), 0, Default::default());
    // With only machine code to export, there is nothing to compile.
    let is_needed = !(whole.roots.is_empty() && job.has_machine_code && job.target.facts().lays_out_kernels);
    log::info!("compiling {} unit(s)", u8::from(is_needed));
    let progress = Progress::default();
    progress.expect(whole.kernel_count);
    let compile = || watched(job, &whole, || Compiler { job, machine, number: 0 }.compile(&mut module));
    let outcome = is_needed.then(|| progress.shown_during(job.session.timeline.started, compile));
    module.leak();
    Ok(separate(outcome.transpose()?))
}

fn separate(outcomes: impl IntoIterator<Item = UnitResult>) -> (Vec<CompiledUnit>, Vec<Fault>) {
    let (mut units, mut faults) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            UnitResult::Compiled(unit) => units.push(unit),
            UnitResult::Failed(found) => faults.extend(found),
        }
    }
    (units, faults)
}

fn compile_units(job: &Job, plan: &Plan, program: &Program, progress: &Progress) -> Result<Vec<UnitResult>> {
    let (session, graph) = (job.session, plan.sharing.graph);
    let compile = |number: usize, unit: &Unit| {
        let outcome = watched(job, unit, || {
            compile_unit(
                job,
                number,
                &extract::extract(session, program.for_unit(graph, unit), &plan.sharing, unit)?,
            )
        });
        progress.advance(unit.kernel_count);
        outcome
    };
    let compile_all = |first_number: usize, units: &[Unit]| {
        let compile = |index, unit: &Unit| compile(first_number + index, unit);
        let outcomes = session.workers.map_costliest_first(units, |unit| unit.cost, compile);
        outcomes.into_iter().collect::<Result<Vec<_>>>()
    };
    let (mut outcomes, mut common) = (compile_all(0, &plan.units)?, Vec::new());
    // Only once its users are optimised is it known whether a common symbol is still needed.
    for round in 0.. {
        let imports = outcomes.iter().flat_map(|outcome| match outcome {
            UnitResult::Compiled(unit) => &unit.imports[..],
            UnitResult::Failed(_) => &[],
        });
        let units = plan.common_units(round, &common, imports);
        if units.is_empty() {
            break;
        }
        outcomes.extend(compile_all(outcomes.len(), &units)?);
        common.extend(units);
    }
    Ok(outcomes)
}

fn watched(job: &Job, unit: &Unit, work: impl FnOnce() -> Result<UnitResult>) -> Result<UnitResult> {
    let subject = format!("{} for {} (from {})", unit.name, job.target.spec().cpu, job.inputs);
    let mut outcome = job.session.timeline.unit(&unit.name, || crash::during("compiling ", &subject, work));
    if let Ok(UnitResult::Compiled(compiled)) = &mut outcome {
        for warning in &mut compiled.warnings {
            // LLVM starts with a place even when it has none, and seldom names the kernel.
            *warning = format!("{}\nwhile compiling {}", warning.replace("<unknown>:0:0: ", ""), unit.name);
        }
    }
    outcome.map_err(|error| error.note(format!("while compiling {subject}")))
}

/// A unit's output depends only on its bitcode and the settings, so those are its key.
fn compile_unit(job: &Job, number: usize, bitcode: &[u8]) -> Result<UnitResult> {
    let session = job.session;
    let settings = format!("{:?} {:?} {}", job.target, job.kinds, session.options.costs.needs_report());
    let cached = job.cache.map(|cache| (cache, cache.key("unit").with(settings).with(bitcode)));
    if let Some(unit) = cached.as_ref().and_then(|(cache, key)| cache.get(key)) {
        log::info!("unit {number}: found in the cache");
        return Ok(UnitResult::Compiled(unit));
    }
    log::info!("unit {number}: compiling");
    let context = Context::new(session.llvm);
    let mut module = context.read_bitcode(bitcode, "unit")?;
    let machine = TargetMachine::new(session.llvm, job.target.spec())?;
    let outcome = Compiler { job, machine: &machine, number }.compile(&mut module)?;
    if let (UnitResult::Compiled(unit), Some((cache, key)), false) =
        (&outcome, &cached, job.has_failed.load(Relaxed))
    {
        cache.put(key, unit);
    }
    Ok(outcome)
}
