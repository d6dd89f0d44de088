//! The link, from objects to outputs.

use crate::check::{self, Explainer};
use crate::cli::options::{Cost, Emit};
use crate::diagnostics::{Diagnostic, Error, Result};
use crate::driver::cache::Cache;
use crate::input::{ExportList, Object};
use crate::ir::graph::Graph;
use crate::llvm::{Context, TargetMachine};
use crate::os::{self, crash};
use crate::passes::{PassContext, ProgramState, Runner};
use crate::report::{self, Causes, Report};
use crate::resolve::{self, Libraries, Linked, Sources};
use crate::session::Session;
use crate::target::{self, Parts, Target, Triple};
use crate::units::{self, CompiledUnit, Job};
use std::mem::ManuallyDrop;

pub struct Inputs<'a> {
    pub objects: &'a [Object<'a>],
    pub triple: &'a Triple,
    pub export_list: Option<&'a ExportList>,
    pub libraries: &'a Libraries<'a>,
}

#[derive(Default)]
pub struct Product {
    /// The one that goes to `-o` comes first.
    pub outputs: Vec<(Emit, Vec<u8>)>,
    pub warnings: Vec<Diagnostic>,
    pub report_table: String,
    pub report_json: String,
}

pub fn link(session: &Session, inputs: &Inputs, cache: Option<&Cache>) -> Result<Product> {
    let Session { options, timeline, .. } = *session;
    let passes = Runner::new(session);
    crash::during("reading its options", "", || session.llvm.start(session.backend, &passes.llvm_options()));
    // The process ends soon after the link, and frees this faster than LLVM would.
    let context = ManuallyDrop::new(Context::new(session.llvm));

    let (target, machine, mut linked) =
        timeline.phase("resolve and link", || resolve(session, &passes, inputs, &context))?;
    let target = &*target;
    let wanted = target::outputs(target, &options.files.emit)?;
    let graph = timeline
        .phase("prepare", || prepare(session, &passes, &passes.context(target, &machine), &mut linked))?;
    let ProgramState { objects, exports, faults, .. } = linked.state;
    let causes = Causes::of(&linked.module, &options.costs);
    let explainer = Explainer { graph: &graph, catalog: &linked.catalog, target };
    options.inspect.why_live.iter().for_each(|symbol| session.tell(&explainer.why_live(symbol)));

    let missing = explainer.missing(&linked.missing, &options.symbols.allow_undefined);
    let kinds = kinds_to_generate(session, target, &wanted);
    let has_failed = (!faults.is_empty() || !missing.is_empty()).into();
    let job = Job {
        session,
        target,
        cache,
        kinds: &kinds,
        inputs: &linked.summary,
        has_machine_code: !objects.is_empty(),
        has_failed,
    };
    let (units, more_faults) =
        timeline.phase("compile", || units::run(&job, linked.module, &graph, &machine))?;
    Error::check([explainer.faults([faults, more_faults].concat()), missing].concat())?;

    let outputs = timeline.phase("join", || join(&job, &units, &objects, &exports))?;
    let warnings =
        context.take_warnings().into_iter().chain(units.iter().flat_map(|unit| unit.warnings.clone()));
    let mut product =
        Product { outputs, warnings: warnings.map(Diagnostic::new).collect(), ..Product::default() };
    if exports.is_empty() && objects.is_empty() {
        product.warnings.push(check::nothing_exported());
    }
    product.warnings.extend(target.doubts(&objects));
    product.warnings.extend((!options.tools.no_device_libs).then(|| explainer.software_math()).flatten());
    if session.inspects_output() {
        timeline
            .phase("measure", || measure(session, &mut product, &units, &objects, &causes, &explainer))?;
    }
    product.outputs.retain(|(kind, _)| wanted.contains(kind));
    product.outputs.sort_by_key(|(kind, _)| wanted.iter().position(|wanted| wanted == kind));
    Ok(product)
}

/// Chooses the GPU, and links what the roots need into one module.
fn resolve<'c>(
    session: &'c Session,
    passes: &'c Runner<'c>,
    inputs: &'c Inputs<'c>,
    context: &'c Context,
) -> Result<(Box<dyn Target>, TargetMachine, Linked<'c>)> {
    let Session { options, llvm, .. } = *session;
    os::with_memory_limit(memory_for(inputs.objects), || {
        let mut sources =
            Sources::new(llvm, context, inputs.objects, inputs.triple, inputs.libraries, passes);
        let hints = sources.open_initial(inputs.export_list)?;
        let (target, machine) = target::select(llvm, inputs.triple, &options.code, &hints)?;
        let linked = resolve::link(sources, inputs.export_list, &passes.context(&*target, &machine));
        passes.save_input_dumps()?;
        let linked = linked?;
        session.save_temp("1-linked", || linked.module.to_text())?;
        Ok((target, machine, linked))
    })
}

/// Does all that needs the whole program, and returns its graph.
fn prepare(session: &Session, passes: &Runner, context: &PassContext, linked: &mut Linked) -> Result<Graph> {
    let Linked { module, state, summary, .. } = linked;
    crash::during("linking ", summary, || {
        passes.on_program(module, context, state)?;
        let mut graph = Graph::of(module);
        state.faults.extend(check::program(module, &state.exports, context.target));
        passes.before_split(module)?;
        graph.take_names(module);
        session.save_temp("2-prepared", || module.to_text())?;
        Ok(graph)
    })
}

/// Far more than any valid inputs of this size need while they are read.
fn memory_for(objects: &[Object]) -> u64 {
    (3 << 30) + 200 * objects.iter().map(|object| object.bytes.len() as u64).sum::<u64>()
}

/// A cubin and a report are made from the target's default output, which then comes first.
fn kinds_to_generate(session: &Session, target: &dyn Target, wanted: &[Emit]) -> Vec<Emit> {
    let default = Some(target.facts().outputs[0])
        .filter(|default| session.inspects_output() && !wanted.contains(default));
    default.into_iter().chain(wanted.iter().copied().filter(|&kind| kind != Emit::Cubin)).collect()
}

/// Makes each kind of output from the units' parts of it.
fn join(
    job: &Job,
    units: &[CompiledUnit],
    objects: &[&Object],
    exports: &[String],
) -> Result<Vec<(Emit, Vec<u8>)>> {
    let Session { options, toolchains, lld, .. } = *job.session;
    let outputs = job.kinds.iter().enumerate().map(|(index, &kind)| {
        let units: Vec<_> = units.iter().map(|unit| &unit.outputs[index][..]).collect();
        match (kind, objects.first()) {
            (Emit::LlvmIr | Emit::LlvmBc | Emit::Asm, Some(object)) => {
                Err(format!("cannot emit {kind}: {} is already machine code", object.name).into())
            }
            (Emit::LlvmIr | Emit::LlvmBc, None) => Ok((kind, units.concat())),
            _ => Ok((
                kind,
                job.target
                    .join(&Parts { units, objects, exports, options, toolchains, lld }, kind)
                    .map_err(|error| error.note(format!("while joining the code from {}", job.inputs)))?,
            )),
        }
    });
    outputs.collect()
}

/// Has the vendor's tools read the output, for `--verify`, a cubin, the report and the guards.
fn measure(
    session: &Session,
    product: &mut Product,
    units: &[CompiledUnit],
    objects: &[&Object],
    causes: &Causes,
    explainer: &Explainer,
) -> Result<()> {
    let (options, target) = (session.options, explainer.target);
    let costs = &options.costs;
    let is_required = costs.verify
        || options.files.emit.contains(&Emit::Cubin)
        || costs.warn.iter().chain(&costs.deny).any(|&cost| cost == Cost::Spills);
    let assembled =
        target.assemble(&product.outputs[0].1, objects, session, is_required)?.unwrap_or_default();
    product.outputs.extend(assembled.cubin.map(|cubin| (Emit::Cubin, cubin)));
    let report = Report::new(
        &target.spec().triple,
        &target.spec().cpu,
        units.iter().flat_map(|unit| &unit.kernels),
        assembled.usage,
    );
    Error::check(report::guard(&report, &costs.deny, causes, explainer))?;
    product.warnings.extend(report::guard(&report, &costs.warn, causes, explainer));
    (product.report_table, product.report_json) = (report.to_table(), report.to_json());
    Ok(())
}
