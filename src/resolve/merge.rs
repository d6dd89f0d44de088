//! Links the needed parts of the modules into one, and internalizes all but the roots.

use super::needs::Resolution;
use super::roots::Roots;
use super::sources::{Source, Sources};
use super::{Catalog, Linked};
use crate::diagnostics::Result;
use crate::ir::names;
use crate::llvm::{Linkage, Module, TargetMachine, Visibility};
use crate::os::crash;
use crate::passes::ProgramState;
use crate::target::Target;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// LLVM scans the destination for each module that it links, so many are linked as a tree.
const FAN_IN: usize = 6;
/// LLVM's linker moves a replaced declaration aside by adding a number to its name. For NVPTX it
/// adds no dot, and would then take `f1` for a real `f11`.
const NO_TRIPLE: &str = "";
const MOST_NAMED: usize = 4;

pub fn merge<'c>(
    mut sources: Sources<'c>,
    resolution: Resolution<'c>,
    roots: Roots,
    target: &dyn Target,
    machine: &TargetMachine,
) -> Result<Linked<'c>> {
    // Of two weak definitions lld takes the first, so it must see them in the order in which they were loaded.
    let is_machine_code = |source: &&usize| matches!(sources.get(**source), Some(Source::MachineCode(_)));
    let objects =
        resolution.loaded.iter().filter(is_machine_code).map(|&source| &sources.objects[source]).collect();
    let mut by_weight = BTreeMap::new();
    let mut in_order = resolution.loaded.clone();
    in_order.sort_unstable();
    let uses_device_library = in_order.iter().any(|&source| sources.library(source).is_some());
    for &source in &in_order {
        match (sources.take(source), resolution.weights.get(&source)) {
            (Some(Source::Ir(module)), weight) if weight.is_some() || module.has_module_assembly() => {
                by_weight.insert((weight.copied().unwrap_or(0), source), module);
            }
            _ => {}
        }
    }
    let names = in_order.iter().take(MOST_NAMED).map(|&source| sources.name(source));
    let summary =
        names.chain((in_order.len() > MOST_NAMED).then_some("others")).collect::<Vec<_>>().join(", ");
    let linked = link_lightest_first(&sources, by_weight, target, machine).and_then(|module| {
        crash::during("checking ", &summary, || module.verify())
            .map_err(|why| format!("the linked IR is invalid: {why}"))?;
        Ok(module)
    });
    let mut module = linked.or_else(|why| sources.blame(&in_order).and(Err(why.into())))?;
    redirect(&mut module, &resolution.redirects);

    let [constructors, mut destructors] = [roots.constructors, roots.destructors].map(|mut list| {
        list.sort_by_key(|&(priority, source, _)| (priority, source));
        list.into_iter().map(|(.., name)| name).collect::<Vec<_>>()
    });
    destructors.reverse();
    let hidden: FxHashSet<_> = resolution
        .needed_by_objects
        .iter()
        .chain(&roots.kept_by_name)
        .chain(&constructors)
        .chain(&destructors)
        .collect();
    for global in module.globals().filter(|global| !global.is_local()).collect::<Vec<_>>() {
        let name = global.name();
        // A declaration with default visibility is one that nothing in the link defines.
        match global.is_declaration() {
            true if resolution.defined_in_objects.contains(&name) => {
                global.set_visibility(Visibility::Protected)
            }
            true if global.linkage() == Linkage::ExternalWeak => global.replace_at_commit(global.ty().zero()),
            true => global.set_visibility(Visibility::Default),
            false if roots.exports.contains(&name) => global.set_visibility(target.facts().export_visibility),
            false if hidden.contains(&name) => global.set_visibility(Visibility::Hidden),
            false => global.set_linkage(Linkage::Internal),
        }
    }
    module.commit();
    Ok(Linked {
        module,
        catalog: Catalog {
            inputs: (0..sources.count()).map(|source| sources.name(source).to_owned()).collect(),
            symbols: resolution.symbols,
        },
        state: ProgramState {
            objects,
            exports: roots.exports.into_iter().collect(),
            weak_exports: roots.weak_exports,
            constructors,
            destructors,
            uses_device_library,
            binds_printf: resolution.binds_printf,
            ..ProgramState::default()
        },
        missing: resolution.missing,
        summary,
    })
}

/// Modules are keyed by their weight and the number of their heaviest source.
fn link_lightest_first<'c>(
    sources: &Sources<'c>,
    mut modules: BTreeMap<(usize, usize), Module<'c>>,
    target: &dyn Target,
    machine: &TargetMachine,
) -> std::result::Result<Module<'c>, String> {
    let layout = machine.data_layout();
    // The first group is the short one, so that the heaviest modules are moved only once.
    let mut group_size = (modules.len().max(2) - 2) % (FAN_IN - 1) + 2;
    loop {
        let mut merged = sources.context.empty_module();
        merged.set_target(NO_TRIPLE, &layout);
        let mut key = (0, 0);
        for ((weight, source), module) in std::iter::from_fn(|| modules.pop_first()).take(group_size) {
            let name = sources.name(source);
            module.set_target(NO_TRIPLE, &layout);
            crash::during("linking ", name, || merged.link(module))
                .map_err(|why| format!("cannot link {name}: {why}"))?;
            key = (key.0 + weight, source);
        }
        if modules.is_empty() {
            merged.set_target(&target.spec().triple, &layout);
            return Ok(merged);
        }
        modules.insert(key, merged);
        group_size = FAN_IN;
    }
}

/// Sends the uses of each name to the definition that stands in for it.
fn redirect(module: &mut Module, redirects: &[(String, String)]) {
    for (from, to) in redirects {
        let to = redirects.iter().find(|(name, _)| name == to).map_or(to, |(_, further)| further);
        let external = |name| module.global(name).filter(|global| !global.is_local());
        match (external(from), external(to)) {
            (Some(from), Some(to)) => from.replace_at_commit(to.in_space_of(from.ty())),
            (Some(from), None) => {
                names::vacate(module, to);
                from.set_name(to);
            }
            (None, _) => {}
        }
        module.commit();
    }
}
