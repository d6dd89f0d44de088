//! The link, from objects to outputs.

use crate::cache::Cache;
use crate::codegen::{self, Compiled, Job};
use crate::diagnostics::{Diagnostic, Error, Result, printable};
use crate::input::{ExportList, Object};
use crate::ir::{graph::Graph, names};
use crate::legalize::{self, Structors};
use crate::llvm::{Context, crash, process};
use crate::optimize;
use crate::options::{Cost, Emit};
use crate::report::{self, Causes, Report};
use crate::resolve::{self, Libraries, Linked, Sources};
use crate::session::Session;
use crate::target::{self, Parts, Target, Triple};
use crate::validate::{self, Explainer};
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
    let Session { options, llvm, timeline, .. } = *session;
    // The process ends soon after the link, and frees this faster than LLVM would.
    let context = ManuallyDrop::new(Context::new(llvm));

    let (target, machine, linked) = timeline.phase("resolve and link", || {
        process::with_memory_limit(memory_for(inputs.objects), || {
            let mut sources =
                Sources::new(llvm, &context, inputs.objects, inputs.triple, inputs.libraries, &options.code);
            let hints = sources.open_initial(inputs.export_list)?;
            let (target, machine) = target::select(llvm, inputs.triple, &options.code, &hints)?;
            codegen::get_ready(session, &*target);
            let linked = resolve::link(sources, inputs.export_list, &*target, &machine)?;
            Ok::<_, Error>((target, machine, linked))
        })
    })?;
    let Linked { mut module, catalog, objects, mut exports, .. } = linked;
    let target = &*target;
    let wanted = target::outputs(target, &options.files.emit)?;
    exports.extend(options.symbols.init_kernel.iter().chain(&options.symbols.fini_kernel).cloned());
    session.save_temp("1-linked", &module)?;

    let (graph, causes, mut faults) = timeline.phase("prepare", || {
        crash::during("linking ", &linked.summary, || {
            let structors =
                Structors { constructors: &linked.constructors, destructors: &linked.destructors };
            let mut faults = legalize::program(&mut module, &structors, &objects, target, &machine, options)?;
            optimize::program(&mut module, &machine, &options.code, linked.uses_device_library)?;
            let mut graph = Graph::of(&module);
            faults.extend(validate::program(&module, &exports, target));
            names::stabilize(&module);
            graph.take_names(&module);
            Ok::<_, Error>((graph, Causes::of(&module, &options.costs), faults))
        })
    })?;
    session.save_temp("2-prepared", &module)?;
    let explainer = Explainer { graph: &graph, catalog: &catalog, target };
    for symbol in &options.inspect.why_live {
        session.tell(&(printable(&explainer.why_live(symbol)) + "\n"));
    }

    let missing = linked.missing.iter().filter(|(name, _)| !options.symbols.allow_undefined.contains(name));
    let missing: Vec<_> = missing
        .map(|(name, input)| explainer.undefined(name).note(format!("needed by {}", catalog.inputs[*input])))
        .collect();
    let kinds = kinds_to_generate(session, target, &wanted);
    let job = Job {
        session,
        target,
        cache,
        kinds: &kinds,
        inputs: &linked.summary,
        has_failed: (!faults.is_empty() || !missing.is_empty()).into(),
    };
    let (units, unit_faults) = timeline.phase("compile", || codegen::run(&job, module, &graph, &machine))?;
    faults.extend(unit_faults);
    Error::check([explainer.faults(faults), missing].concat())?;

    let mut product = Product::default();
    product.warnings.extend(
        context
            .take_warnings()
            .iter()
            .chain(units.iter().flat_map(|unit| &unit.warnings))
            .map(Diagnostic::new),
    );
    timeline.phase("join", || {
        for (index, &kind) in kinds.iter().enumerate() {
            let parts = Parts {
                units: units.iter().map(|unit| &unit.outputs[index][..]).collect(),
                objects: &objects,
                exports: &exports,
                options,
                toolchains: session.toolchains,
            };
            product.outputs.push((kind, join(target, &parts, kind)?));
        }
        Ok::<_, Error>(())
    })?;
    if session.inspects_output() {
        timeline.phase("measure", || measure(session, &mut product, &units, &causes, &explainer))?;
    }
    product.outputs.retain(|(kind, _)| wanted.contains(kind));
    product.outputs.sort_by_key(|(kind, _)| wanted.iter().position(|wanted| wanted == kind));
    Ok(product)
}

/// Far more than any valid inputs of this size need while they are read.
fn memory_for(objects: &[Object]) -> u64 {
    (3 << 30) + 200 * objects.iter().map(|object| object.bytes.len() as u64).sum::<u64>()
}

/// A cubin and a report are made from the target's default output, which then comes first.
fn kinds_to_generate(session: &Session, target: &dyn Target, wanted: &[Emit]) -> Vec<Emit> {
    let default =
        Some(target.outputs()[0]).filter(|default| session.inspects_output() && !wanted.contains(default));
    default.into_iter().chain(wanted.iter().copied().filter(|&kind| kind != Emit::Cubin)).collect()
}

fn join(target: &dyn Target, parts: &Parts, kind: Emit) -> Result<Vec<u8>> {
    match (kind, parts.objects.first()) {
        (Emit::LlvmIr | Emit::LlvmBc | Emit::Asm, Some(object)) => {
            Err(format!("cannot emit {kind}: {} is already machine code", object.name).into())
        }
        (Emit::LlvmIr | Emit::LlvmBc, None) => Ok(parts.units.concat()),
        _ => target.join(parts, kind),
    }
}

/// Has the vendor's tools read the output, for `--verify`, a cubin, the report and the guards.
fn measure(
    session: &Session,
    product: &mut Product,
    units: &[Compiled],
    causes: &Causes,
    explainer: &Explainer,
) -> Result<()> {
    let (options, target) = (session.options, explainer.target);
    let costs = &options.costs;
    let is_required = costs.verify
        || options.files.emit.contains(&Emit::Cubin)
        || costs.warn.iter().chain(&costs.deny).any(|&cost| cost == Cost::Spills);
    let assembled =
        target.assemble(&product.outputs[0].1, options, session.toolchains, is_required)?.unwrap_or_default();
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
