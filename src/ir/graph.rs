//! Which symbol refers to which. It outlives the module, whose names inlining erases.

use super::walk::{self, DepthFirst};
use crate::llvm::Module;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel,
    Function,
    Variable { space: u32 },
    Alias,
    Declaration,
}

pub struct Node {
    pub name: String,
    /// The name that it had in its input.
    pub source_name: String,
    pub kind: NodeKind,
    /// Whether it stays visible.
    pub is_root: bool,
    /// Whether it is used other than by a direct call.
    pub is_address_taken: bool,
    pub calls_indirectly: bool,
    pub instruction_count: usize,
    /// The number of its input.
    pub origin: Option<usize>,
    /// The callee of each direct call.
    pub calls: Vec<usize>,
    /// Everything that it refers to, once.
    pub edges: Vec<usize>,
}

/// Nodes are in the order of `Module::globals`.
pub struct Graph {
    pub nodes: Vec<Node>,
    by_name: FxHashMap<String, usize>,
}

impl Graph {
    pub fn of(module: &Module) -> Self {
        let numbers: FxHashMap<_, _> = module.globals().zip(0..).collect();
        let mut address_taken = vec![false; numbers.len()];
        let mut last_user = vec![usize::MAX; numbers.len()];
        let nodes = module.globals().enumerate().map(|(number, global)| {
            let references = global.references();
            references.addresses.iter().for_each(|target| address_taken[numbers[target]] = true);
            let targets = references.all().map(|target| numbers[&target]);
            Node {
                name: String::new(),
                source_name: global.name(),
                kind: match (global.as_function(), global.as_variable()) {
                    _ if global.is_declaration() => NodeKind::Declaration,
                    (Some(_), _) if global.is_kernel() => NodeKind::Kernel,
                    (Some(_), _) => NodeKind::Function,
                    (_, Some(_)) => NodeKind::Variable { space: global.address_space() },
                    _ => NodeKind::Alias,
                },
                is_root: !global.is_declaration() && !global.is_local(),
                is_address_taken: false,
                calls_indirectly: references.calls_indirectly,
                instruction_count: references.instruction_count,
                origin: module.origin(global),
                calls: references.calls.iter().map(|callee| numbers[callee]).collect(),
                edges: targets
                    .filter(|&target| std::mem::replace(&mut last_user[target], number) != number)
                    .collect(),
            }
        });
        let mut graph = Self { nodes: nodes.collect(), by_name: FxHashMap::default() };
        for (node, taken) in graph.nodes.iter_mut().zip(address_taken) {
            node.is_address_taken = taken;
        }
        graph.take_names(module);
        graph
    }

    /// Follows a renaming of the module's symbols.
    pub fn take_names(&mut self, module: &Module) {
        for (node, global) in self.nodes.iter_mut().zip(module.globals()) {
            node.name = global.name();
        }
        self.by_name = self.nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// Kernels first, each group by name.
    pub fn roots(&self) -> Vec<usize> {
        let mut roots: Vec<_> = (0..self.nodes.len()).filter(|&node| self.nodes[node].is_root).collect();
        roots.sort_by_key(|&node| (self.nodes[node].kind != NodeKind::Kernel, &self.nodes[node].name));
        roots
    }

    /// `starts` and the nodes that they lead to, nearest first.
    pub fn reach(&self, starts: &[usize]) -> impl Iterator<Item = usize> + use<'_> {
        let starts = starts.to_vec();
        walk::reachable(starts, |node| self.nodes[node].edges.iter().copied())
    }

    /// The shortest chain from one of `starts` to a node that is `wanted`, with both ends.
    pub fn chain(&self, starts: &[usize], wanted: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut parents = FxHashMap::default();
        for (node, parent) in
            walk::breadth_first(starts.iter().copied(), |node| self.nodes[node].edges.iter().copied())
        {
            parents.insert(node, parent);
            if wanted(node) {
                let mut chain: Vec<_> = std::iter::successors(Some(node), |node| parents[node]).collect();
                chain.reverse();
                return Some(chain);
            }
        }
        None
    }

    /// Every node, each after those that it calls, and the nodes that close a cycle of calls.
    pub fn callees_first(&self) -> DepthFirst<usize> {
        walk::depth_first((0..self.nodes.len()).rev(), |node| self.nodes[node].calls.iter().copied())
    }
}
