//! Cuts a unit out of the program, in a form that does not depend on the rest of it.

use super::plan::Unit;
use super::sharing::Sharing;
use crate::diagnostics::Result;
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::{names, space, walk, wrapper};
use crate::llvm::{Context, Global, Linkage, Module, Variable, Visibility};
use crate::session::Session;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

const ROOT_LIST: &str = "ptx-link.roots";
/// Replacing a symbol builds each constant that names it anew, which for one long list takes quadratic time.
const LONGEST_LIST: usize = 64;

/// Returns the unit's bitcode.
pub fn extract(session: &Session, program: &[u8], sharing: &Sharing, unit: &Unit) -> Result<Vec<u8>> {
    let graph = sharing.graph;
    session.timeline.step("extract", || {
        let context = Context::new(session.llvm);
        let source = context.read_lazily(program, "program")?;
        let layout = source.data_layout().ok_or("the program has no data layout".to_owned())?;
        let mut module = context.empty_module();
        module.set_target(&source.triple(), &layout);
        let exposure = mark(&source, sharing, unit);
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
fn mark(source: &Module, sharing: &Sharing, unit: &Unit) -> Vec<(Linkage, Visibility)> {
    let globals: Vec<_> = source.globals().collect();
    let (graph, own): (_, FxHashSet<_>) = (sharing.graph, unit.roots.iter().collect());
    let has_code = unit.roots.iter().any(|&root| globals[root].as_function().is_some());
    let exposure = unit
        .roots
        .iter()
        .map(|&root| match graph.nodes[root].is_root {
            true => (globals[root].linkage(), globals[root].visibility()),
            false => (Linkage::External, Visibility::Hidden),
        })
        .collect();
    let is_elsewhere = |number: usize| {
        (unit.is_elsewhere[number] || graph.nodes[number].kind == NodeKind::Kernel) && !own.contains(&number)
    };
    let is_declared = |number: usize| is_elsewhere(number) && (sharing.is_opaque[number] || !has_code);
    let onward =
        |number: usize| graph.nodes[number].edges.iter().copied().take_while(move |_| !is_declared(number));
    let named: FxHashSet<_> = walk::reachable(unit.roots.iter().copied(), onward).collect();
    for (number, (&global, node)) in globals.iter().zip(&graph.nodes).enumerate() {
        if is_elsewhere(number) && named.contains(&number) {
            let is_exported = node.is_root && global.visibility() != Visibility::Hidden;
            let stand_in = if is_declared(number) { declare(source, global) } else { global };
            stand_in.set_linkage(if stand_in.is_declaration() {
                Linkage::External
            } else {
                Linkage::AvailableExternally
            });
            stand_in.set_visibility(if is_exported { Visibility::Protected } else { Visibility::Hidden });
        } else if node.is_root {
            global.set_linkage(Linkage::Internal);
        }
    }
    let pointer = source.context().pointer_type(space::GENERIC);
    let roots: Vec<_> = unit.roots.iter().map(|&root| *globals[root]).collect();
    let lists = roots.chunks(LONGEST_LIST).map(|list| source.constant_struct(list, false));
    let content = source.constant_struct(&lists.chain([pointer.zero()]).collect::<Vec<_>>(), false);
    source.add_variable(ROOT_LIST, content.ty(), space::GLOBAL).set_initializer(Some(content));
    exposure
}

/// Makes a definition a declaration.
fn declare<'m>(source: &'m Module, global: Global<'m>) -> Global<'m> {
    let Some(function) = global.as_function() else {
        global.as_variable().expect("a program with aliases is not divided").set_initializer(None);
        return global;
    };
    // The C API cannot delete a body, and deleting the function would upset the reader of the others.
    let (name, declaration) = (function.name(), wrapper::look_alike(source, function, function.value_type()));
    function.set_linkage(Linkage::Internal);
    function.set_name("");
    function.replace_at_commit(**declaration);
    declaration.set_name(&name);
    *declaration
}

/// LLVM's linker keeps variables in the program's order, which other units' edits can change.
fn order_variables(module: &Module, unit: &Unit, graph: &Graph) {
    let own = Graph::of(module);
    let roots: Vec<_> = unit.roots.iter().filter_map(|&root| own.find(&graph.nodes[root].name)).collect();
    let globals: Vec<_> = module.globals().collect();
    let is_in_long_list = |variable: &Variable| {
        variable.users().iter().any(|user| user.is_constant() && user.operand_count() as usize > LONGEST_LIST)
    };
    let variables = own.reach(&roots).filter_map(|node| globals[node].as_variable());
    let mut variables: Vec<_> = variables.filter(|variable| !is_in_long_list(variable)).collect();
    // ptxas lays out shared memory in this order, which then needs the least padding.
    variables.sort_by_key(|variable| {
        (variable.address_space() == space::SHARED).then(|| Reverse(variable.alignment()))
    });
    for variable in variables {
        variable.replace_with(*variable.remade(module, variable.initializer(), variable.address_space()));
    }
}
