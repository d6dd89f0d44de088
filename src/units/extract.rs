//! Cuts a unit out of the program, in a form that does not depend on the rest of it.

use super::split::{Plan, Unit};
use crate::diagnostics::Result;
use crate::ir::{graph::Graph, names, space};
use crate::llvm::{Context, Global, Linkage, Module, Visibility};
use crate::session::Session;

/// A unit sees the value of a common constant up to this size, so that it can fold loads from it.
const LARGEST_VISIBLE_CONSTANT: u64 = 64 << 10;
const ROOT_LIST: &str = "ptx-link.roots";

/// Returns the unit's bitcode.
pub fn extract(
    session: &Session,
    program: &[u8],
    plan: &Plan,
    graph: &Graph,
    unit: &Unit,
) -> Result<Vec<u8>> {
    session.timeline.step("extract", || {
        let context = Context::new(session.llvm);
        let source = context.read_lazily(program, "program")?;
        let layout = source.data_layout().ok_or("the program has no data layout".to_owned())?;
        let mut module = context.empty_module();
        module.set_target(&source.triple(), &layout);
        let exposure = mark(&source, plan, graph, unit);
        module.link(source)?;
        module.global(ROOT_LIST).into_iter().for_each(Global::erase);
        module.commit();
        for (&root, (linkage, visibility)) in unit.roots.iter().zip(exposure) {
            let global = module.global(&graph.nodes[root].name).expect("the list refers to it");
            global.set_linkage(linkage);
            global.set_visibility(visibility);
        }
        order_variables(&module, unit, graph);
        module.commit();
        names::stabilize(&module);
        if !session.options.code.optimizes() {
            // This drops the lists that describe the rest of the program.
            module.merge_compile_units();
        }
        Ok(module.to_bitcode())
    })
}

/// Leaves one external symbol, a list of the unit's roots. Linking then brings just what they
/// refer to, in the order of those references. Returns what each root should be.
fn mark(source: &Module, plan: &Plan, graph: &Graph, unit: &Unit) -> Vec<(Linkage, Visibility)> {
    let globals: Vec<_> = source.globals().collect();
    let layout = source.data_layout();
    let exposure = unit
        .roots
        .iter()
        .map(|&root| match graph.nodes[root].is_root {
            true => (globals[root].linkage(), globals[root].visibility()),
            false => (Linkage::External, Visibility::Hidden),
        })
        .collect();
    for (number, (&global, node)) in globals.iter().zip(&graph.nodes).enumerate() {
        if plan.is_common[number] && !unit.is_common {
            let is_exported = node.is_root && global.visibility() != Visibility::Hidden;
            let opaque = global.as_variable().filter(|variable| {
                let is_small = layout
                    .as_ref()
                    .is_some_and(|layout| layout.size(variable.value_type()) <= LARGEST_VISIBLE_CONSTANT);
                !variable.is_global_constant() || variable.is_externally_initialized() || !is_small
            });
            if let Some(variable) = opaque {
                variable.set_initializer(None);
            }
            global.set_linkage(if opaque.is_some() {
                Linkage::External
            } else {
                Linkage::AvailableExternally
            });
            global.set_visibility(if is_exported { Visibility::Protected } else { Visibility::Hidden });
        } else if node.is_root {
            global.set_linkage(Linkage::Internal);
        }
    }
    let pointer = source.context().pointer_type(space::GENERIC);
    let content = source.constant_struct(
        &unit.roots.iter().map(|&root| *globals[root]).chain([pointer.zero()]).collect::<Vec<_>>(),
        false,
    );
    source.add_variable(ROOT_LIST, content.ty(), space::GLOBAL).set_initializer(Some(content));
    exposure
}

/// LLVM's linker keeps variables in the program's order, which other units' edits can change.
fn order_variables(module: &Module, unit: &Unit, graph: &Graph) {
    let own = Graph::of(module);
    let roots: Vec<_> = unit.roots.iter().filter_map(|&root| own.find(&graph.nodes[root].name)).collect();
    let globals: Vec<_> = module.globals().collect();
    for variable in own.reach(&roots).filter_map(|node| globals[node].as_variable()).collect::<Vec<_>>() {
        variable.replace_with(*variable.remade(module, variable.initializer(), variable.address_space()));
    }
}
