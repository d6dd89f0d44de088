//! What units may copy of each other's symbols, and what they may see of them.
//!
//! An optimised unit gets its own copy of every function that it calls. A static, or a function whose address is
//! taken, is *single*: it lives in the one unit that reaches it, or else it is *common*, and is compiled
//! after the kernels.

use crate::ir::graph::{Graph, Node, NodeKind};
use crate::ir::{space, walk};
use crate::llvm::{Global, Linkage, Module};
use crate::target::openmp;

/// A unit sees the value of a common constant up to this size, so that it can fold loads from it.
const LARGEST_VISIBLE_CONSTANT: u64 = 64 << 10;
/// A vtable has no more. A larger table is indexed at run time, and would bring each unit all its entries.
const MOST_VISIBLE_FUNCTIONS: usize = 16;

/// Whether the program has something that only one unit could hold, and any unit might need.
pub fn is_indivisible(module: &Module) -> bool {
    module.has_module_assembly()
        || module.variables().any(|variable| variable.name().starts_with("llvm."))
        // A later link may replace it, so no unit may have a copy.
        || module.globals().any(|global| global.linkage() == Linkage::Weak)
        // Metadata ties each of these to a kernel that OpenCL's `enqueue_kernel` launches.
        || module.variables().any(|variable| variable.section().ends_with("amdgpu.kernel.runtime.handle"))
        // Optimising an OpenMP kernel changes the record that tells the host how to launch it.
        || module.integer_flag(openmp::DEVICE_FLAG).is_some()
        || !module.named_metadata("llvm.printf.fmts").is_empty()
        || module.aliases().next().is_some()
}

pub struct Sharing<'a> {
    pub graph: &'a Graph,
    /// For each node.
    pub is_single: Vec<bool>,
    /// For each node, whether a unit that does not own it sees only a declaration.
    pub is_opaque: Vec<bool>,
    /// Whether a function that is called through a pointer must be in its kernels' unit.
    pub ties_pointers: bool,
}

impl<'a> Sharing<'a> {
    /// With `lays_out_shared_memory`, the back end must see all of a kernel's in its unit.
    pub fn new(module: &Module, graph: &'a Graph, lays_out_shared_memory: bool) -> Self {
        let (globals, layout): (Vec<_>, _) = (module.globals().collect(), module.data_layout());
        let is_pinned =
            |node: usize| lays_out_shared_memory && globals[node].address_space() == space::SHARED;
        let is_pointee = |&node: &usize| {
            graph.nodes[node].kind == NodeKind::Function && graph.nodes[node].is_address_taken
        };
        let is_single = |node: usize| match graph.nodes[node].kind {
            NodeKind::Variable { .. } => !is_pinned(node),
            _ => is_pointee(&node),
        };
        let is_opaque = |(global, node): (&Global, &Node)| match (node.kind, global.as_variable()) {
            (NodeKind::Kernel, _) => true,
            (NodeKind::Variable { .. }, Some(variable)) => {
                let functions = node.edges.iter().filter(|&&target| globals[target].as_function().is_some());
                !variable.is_global_constant()
                    || variable.is_externally_initialized()
                    || layout
                        .as_ref()
                        .is_none_or(|layout| layout.size(variable.value_type()) > LARGEST_VISIBLE_CONSTANT)
                    || functions.count() > MOST_VISIBLE_FUNCTIONS
            }
            _ => false,
        };
        let mut sharing = Self {
            graph,
            is_single: (0..globals.len()).map(is_single).collect(),
            is_opaque: globals.iter().zip(&graph.nodes).map(is_opaque).collect(),
            ties_pointers: false,
        };
        let pointees: Vec<_> = (0..globals.len()).filter(is_pointee).collect();
        let ties_pointers = sharing.reach(&pointees).any(is_pinned);
        sharing.ties_pointers = ties_pointers;
        sharing
    }

    /// What a node refers to. A kernel is always in its own unit, so its address brings nothing along.
    pub fn references(&self, node: usize) -> impl Iterator<Item = usize> + use<'a> {
        let nodes = &self.graph.nodes;
        nodes[node].edges.iter().copied().filter(move |&target| nodes[target].kind != NodeKind::Kernel)
    }

    /// `roots` and all that they need.
    pub fn reach(&self, roots: &[usize]) -> impl Iterator<Item = usize> + use<'_, 'a> {
        walk::reachable(roots.to_vec(), |node| self.references(node))
    }

    /// The part of that which another unit that needs it would compile too.
    pub fn visible_reach<'s>(&'s self, roots: &[usize]) -> impl Iterator<Item = usize> + use<'s, 'a> {
        let is_visible = move |&target: &usize| self.ties_pointers || !self.is_opaque[target];
        walk::reachable(roots.to_vec(), move |node| self.references(node).filter(is_visible))
    }

    pub fn size(&self, nodes: impl Iterator<Item = usize>) -> usize {
        nodes.map(|node| self.graph.nodes[node].instruction_count).sum()
    }
}
