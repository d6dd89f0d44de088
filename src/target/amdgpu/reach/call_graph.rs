//! Joins the objects' summaries, and adds up what each function demands with all that it can call.

use super::{FunctionSummary, Reference, Registers, Signature, Summary};
use crate::ir::walk;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// What a function needs, with all that it can call.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub registers: Registers,
    /// For the deepest chain of calls. Each function in a cycle counts once.
    pub stack_bytes: u64,
    /// Whether the stack can grow beyond that.
    pub is_unbounded: bool,
    /// The largest frame in a cycle.
    pub recursive_frame_bytes: u64,
}

/// The nodes are the functions, and then one for each signature that is called through a pointer.
pub struct CallGraph<'a> {
    /// Each with the number of its object.
    functions: Vec<(usize, &'a FunctionSummary)>,
    edges: Vec<Vec<usize>>,
    globals: FxHashMap<&'a str, usize>,
    demands: Vec<Demand>,
}

impl<'a> CallGraph<'a> {
    /// `winners` has the number of the object whose definition of a name is linked. `is_later` says whether
    /// a name is left for a later link to define.
    pub fn new(
        summaries: &'a [Summary],
        winners: &FxHashMap<&str, usize>,
        is_later: impl Fn(&str) -> bool,
    ) -> Self {
        let (mut functions, mut starts, mut globals) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (object, summary) in summaries.iter().enumerate() {
            let linked =
                summary.globals.iter().filter(|(name, _)| winners.get(name.as_str()) == Some(&object));
            globals.extend(linked.map(|(name, index)| (name.as_str(), functions.len() + index)));
            starts.push(functions.len());
            functions.extend(summary.functions.iter().map(|function| (object, function)));
        }
        let node_of = |object: usize, reference: &Reference| match reference {
            Reference::Local(index) => Some(starts[object] + index),
            Reference::Global(name) => globals.get(name.as_str()).copied(),
        };
        let is_unknown = |reference: &Reference| matches!(reference, Reference::Global(name) if !winners.contains_key(name.as_str()) && is_later(name));

        let (mut pointees, mut has_unknown_pointee) = (Vec::new(), false);
        for (object, summary) in summaries.iter().enumerate() {
            pointees.extend(summary.address_taken.iter().filter_map(|reference| node_of(object, reference)));
            has_unknown_pointee |= summary.address_taken.iter().any(is_unknown);
        }
        pointees.retain(|&node| !functions[node].1.is_kernel);
        pointees.sort_unstable();
        pointees.dedup();

        let mut signatures = BTreeMap::<&Signature, usize>::new();
        let (mut edges, mut leads_outside) = (Vec::<Vec<_>>::new(), Vec::new());
        for &(object, function) in &functions {
            let mut callees: Vec<_> =
                function.callees.iter().filter_map(|callee| node_of(object, callee)).collect();
            for signature in &function.pointer_calls {
                let next = functions.len() + signatures.len();
                callees.push(*signatures.entry(signature).or_insert(next));
            }
            edges.push(callees);
            leads_outside.push(function.callees.iter().any(is_unknown));
        }
        edges.resize(functions.len() + signatures.len(), Vec::new());
        leads_outside.resize(edges.len(), has_unknown_pointee || pointees.is_empty());
        for (signature, node) in signatures {
            let matches = |&pointee: &usize| {
                let own = &functions[pointee].1.signature;
                signature.is_none() || own.is_none() || own == signature
            };
            edges[node] = pointees.iter().copied().filter(matches).collect();
            // Such a call can only be of a pointer that was cast.
            if edges[node].is_empty() {
                edges[node].clone_from(&pointees);
            }
        }
        let mut graph = Self { functions, edges, globals, demands: Vec::new() };
        graph.demands = graph.add_up(&leads_outside);
        graph
    }

    fn add_up(&self, leads_outside: &[bool]) -> Vec<Demand> {
        let mut demands = vec![Demand::default(); self.edges.len()];
        for members in components(&self.edges) {
            let mut demand = Demand::default();
            // The members' own entries are still empty.
            for callee in members.iter().flat_map(|&node| &self.edges[node]).map(|&callee| demands[callee]) {
                demand.registers = demand.registers.max(callee.registers);
                demand.stack_bytes = demand.stack_bytes.max(callee.stack_bytes);
                demand.is_unbounded |= callee.is_unbounded;
                demand.recursive_frame_bytes = demand.recursive_frame_bytes.max(callee.recursive_frame_bytes);
            }
            // The code that words a panic has checks of its own, which would panic again but never fail.
            let is_panic =
                |&node: &usize| self.functions.get(node).is_some_and(|(_, function)| function.is_panic);
            let is_cycle = (members.len() > 1 || self.edges[members[0]].contains(&members[0]))
                && !members.iter().all(is_panic);
            demand.is_unbounded |= is_cycle || members.iter().any(|&node| leads_outside[node]);
            for (_, function) in members.iter().filter_map(|&node| self.functions.get(node)) {
                demand.registers = demand.registers.max(function.registers);
                demand.stack_bytes += function.frame.bytes;
                demand.is_unbounded |= function.frame.may_be_larger;
                if is_cycle {
                    demand.recursive_frame_bytes = demand.recursive_frame_bytes.max(function.frame.bytes);
                }
            }
            for node in members {
                demands[node] = demand;
            }
        }
        demands
    }

    /// `None` for a kernel whose object has an empty summary.
    pub fn demand(&self, kernel: &str) -> Option<Demand> {
        Some(self.demands[*self.globals.get(kernel)?])
    }

    /// The functions that a kernel can call, nearest first, each with the number of its object.
    pub fn callees(&self, kernel: &str) -> impl Iterator<Item = (usize, &'a FunctionSummary)> {
        self.walk(kernel, |_| true)
    }

    /// Those that it can call without leaving its own object.
    pub fn callees_within(&self, kernel: &str, home: usize) -> impl Iterator<Item = &'a FunctionSummary> {
        self.walk(kernel, move |object| object == home).map(|(_, function)| function)
    }

    fn walk(
        &self,
        kernel: &str,
        enters: impl Fn(usize) -> bool + Copy,
    ) -> impl Iterator<Item = (usize, &'a FunctionSummary)> {
        let is_open = move |&node: &usize| self.functions.get(node).is_none_or(|&(object, _)| enters(object));
        let successors = move |node: usize| self.edges[node].iter().copied().filter(is_open);
        let reached = walk::reachable(self.globals.get(kernel).copied(), successors);
        reached.skip(1).filter_map(|node| self.functions.get(node).copied())
    }
}

/// The strongly connected components, each after those that it leads to, by Kosaraju's method.
fn components(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut callers = vec![Vec::new(); edges.len()];
    for (caller, callees) in edges.iter().enumerate() {
        callees.iter().for_each(|&callee| callers[callee].push(caller));
    }
    let order = walk::depth_first(0..edges.len(), |node| callers[node].iter().copied()).post_order;
    let (mut components, mut is_placed) = (Vec::new(), vec![false; edges.len()]);
    for node in order.into_iter().rev() {
        if !is_placed[node] {
            let unplaced = |node: usize| edges[node].iter().copied().filter(|&callee| !is_placed[callee]);
            let members: Vec<_> = walk::reachable([node], unplaced).collect();
            members.iter().for_each(|&member| is_placed[member] = true);
            components.push(members);
        }
    }
    components
}
