//! Which symbol refers to which. It outlives the module, whose names inlining erases.

use crate::llvm::Module;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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
    pub kind: Kind,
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
                    _ if global.is_declaration() => Kind::Declaration,
                    (Some(_), _) if global.is_kernel() => Kind::Kernel,
                    (Some(_), _) => Kind::Function,
                    (_, Some(_)) => Kind::Variable { space: global.address_space() },
                    _ => Kind::Alias,
                },
                is_root: !global.is_declaration() && !global.is_local(),
                is_address_taken: false,
                calls_indirectly: references.calls_indirectly,
                instruction_count: references.instruction_count,
                origin: module.take_origin(global),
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
        roots.sort_by_key(|&node| (self.nodes[node].kind != Kind::Kernel, &self.nodes[node].name));
        roots
    }

    /// The nodes that `starts` lead to, nearest first, each with the one that it was reached from.
    pub fn walk(&self, starts: &[usize]) -> impl Iterator<Item = (usize, Option<usize>)> {
        let mut seen: rustc_hash::FxHashSet<_> = starts.iter().copied().collect();
        let mut queue: VecDeque<_> = starts.iter().map(|&start| (start, None)).collect();
        std::iter::from_fn(move || {
            let (node, from) = queue.pop_front()?;
            queue.extend(
                self.nodes[node]
                    .edges
                    .iter()
                    .filter(|&&next| seen.insert(next))
                    .map(|&next| (next, Some(node))),
            );
            Some((node, from))
        })
    }

    pub fn reach(&self, starts: &[usize]) -> impl Iterator<Item = usize> {
        self.walk(starts).map(|(node, _)| node)
    }

    /// The shortest chain from one of `starts` to a node that is `wanted`, with both ends.
    pub fn chain(&self, starts: &[usize], wanted: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut parents = FxHashMap::default();
        let (end, _) = self
            .walk(starts)
            .inspect(|&(node, from)| parents.extend([(node, from)]))
            .find(|&(node, _)| wanted(node))?;
        let mut chain: Vec<_> = std::iter::successors(Some(end), |node| parents[node]).collect();
        chain.reverse();
        Some(chain)
    }

    /// Every node, each after those that it calls, and the nodes that close a cycle of calls.
    pub fn callees_first(&self) -> (Vec<usize>, Vec<usize>) {
        #[derive(Clone, Copy, PartialEq)]
        enum State {
            New,
            Open,
            Done,
        }
        let mut states = vec![State::New; self.nodes.len()];
        let (mut order, mut recursive) = (Vec::new(), Vec::new());
        let mut stack: Vec<_> = (0..self.nodes.len()).rev().map(|node| (node, false)).collect();
        while let Some((node, is_leaving)) = stack.pop() {
            match states[node] {
                State::Open if is_leaving => {
                    states[node] = State::Done;
                    order.push(node);
                }
                State::New => {
                    states[node] = State::Open;
                    stack.push((node, true));
                    for &callee in &self.nodes[node].calls {
                        match states[callee] {
                            State::New => stack.push((callee, false)),
                            State::Open => recursive.push(callee),
                            State::Done => {}
                        }
                    }
                }
                _ => {}
            }
        }
        (order, recursive)
    }
}
