//! Divides the program into units, by a rule that looks only at the program.
//!
//! A unit gets its own copy of every function that it calls. A static, or a function whose address
//! is taken, is *single*: it lives in the one unit that reaches it, or else in the common unit.

use crate::diagnostics::demangle;
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::{space, walk};
use crate::llvm::Module;
use std::collections::BTreeMap;

/// A kernel with this many instructions of its own is worth a unit.
const LARGE_KERNEL: usize = 300;
/// Helpers of this many instructions are too costly to compile for each kernel.
const LARGE_HELPERS: usize = 1000;
/// What any kernel costs, as a number of instructions.
const KERNEL_OVERHEAD: usize = 50;
/// A group of kernels is divided into parts of at least this many instructions.
const SMALLEST_PART: usize = 2000;
/// Each unit reads the program's symbols, so there must not be as many units as symbols.
const MOST_PARTS: usize = 64;
const MOST_LARGE_KERNELS: usize = 128;
/// What the copies of helpers may add to an unoptimised program.
const MOST_GROWTH_PERCENT: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Division {
    None,
    /// For unoptimised code, where a helper stays whole in each unit that calls it.
    Coarse,
    Fine,
}

pub struct Unit {
    /// For messages.
    pub name: String,
    pub roots: Vec<usize>,
    pub kernel_count: usize,
    /// A guess, for scheduling.
    pub cost: usize,
    pub is_common: bool,
}

pub struct Plan {
    pub units: Vec<Unit>,
    /// Whether the one unit is the whole program.
    pub is_whole: bool,
    /// For each node, whether it lives in the common unit.
    pub is_common: Vec<bool>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Large(&'a str),
    /// Kernels that are mostly this function, and others that they share.
    Sharing(&'a str),
    Small,
    /// Roots that take functions' addresses or call through them, and so must see each other.
    Pointers,
}

/// Whether the program has something that only one unit could hold, and any unit might need.
pub fn is_indivisible(module: &Module, graph: &Graph) -> bool {
    module.has_module_assembly()
        || module.variables().any(|variable| variable.name().starts_with("llvm."))
        // A later link may replace it, so no unit may have a copy.
        || module.globals().any(|global| global.linkage() == crate::llvm::Linkage::Weak)
        // Metadata ties each of these to a kernel that OpenCL's `enqueue_kernel` launches.
        || module.variables().any(|variable| variable.section().ends_with("amdgpu.kernel.runtime.handle"))
        || !module.named_metadata("llvm.printf.fmts").is_empty()
        || graph.nodes.iter().any(|node| {
            node.kind == NodeKind::Alias || (node.kind == NodeKind::Kernel && node.is_address_taken)
        })
}

/// How many of the sets reach each node, up to two.
fn reach_counts<'a>(graph: &Graph, sets: impl Iterator<Item = &'a [usize]>) -> Vec<u8> {
    let mut counts = vec![0; graph.nodes.len()];
    for set in sets {
        // All that follows a node which has reached two has reached two as well.
        let onward = |node: usize| if counts[node] < 2 { &graph.nodes[node].edges[..] } else { &[] };
        let reached: Vec<_> =
            walk::reachable(set.iter().copied(), |node| onward(node).iter().copied()).collect();
        for node in reached {
            counts[node] = (counts[node] + 1).min(2);
        }
    }
    counts
}

impl Plan {
    pub fn new(
        graph: &Graph,
        division: Division,
        needs_whole_call_graph: bool,
        has_machine_code: bool,
    ) -> Self {
        let roots = graph.roots();
        let is_single = |node: usize| match graph.nodes[node].kind {
            NodeKind::Variable { space } => !(needs_whole_call_graph && space == space::SHARED),
            kind => kind == NodeKind::Function && graph.nodes[node].is_address_taken,
        };
        let (mut groups, common_roots) = if division != Division::None && roots.len() > 1 {
            group(graph, &roots, needs_whole_call_graph, is_single)
        } else {
            Default::default()
        };
        if division == Division::Coarse {
            groups = coarsen(graph, &groups);
        }
        if groups.len() < 2 {
            // With only machine code to export, there is nothing to compile.
            let is_needed = !roots.is_empty() || !has_machine_code;
            let units = is_needed.then(|| Unit::new(graph, roots, &[])).into_iter().collect();
            return Self { units, is_whole: true, is_common: Vec::new() };
        }
        // The common unit's own roots count twice, so that all they reach is common.
        let counts =
            reach_counts(graph, groups.iter().chain([&common_roots, &common_roots]).map(Vec::as_slice));
        let is_common = (0..graph.nodes.len()).map(|node| counts[node] > 1 && is_single(node)).collect();
        let sizes = inlined_sizes(graph);
        groups.sort_by_key(|roots| &graph.nodes[roots[0]].name);
        Self {
            units: groups.into_iter().map(|roots| Unit::new(graph, roots, &sizes)).collect(),
            is_whole: false,
            is_common,
        }
    }

    /// The unit of the common symbols that are exported or among `imports`, if there are any.
    pub fn common_unit<'a>(&self, graph: &Graph, imports: impl Iterator<Item = &'a String>) -> Option<Unit> {
        let wanted = imports.filter_map(|name| graph.find(name)).chain(graph.roots());
        let mut roots: Vec<_> = wanted.filter(|&node| self.is_common[node]).collect();
        roots.sort_by_key(|&node| &graph.nodes[node].name);
        roots.dedup();
        (!roots.is_empty()).then(|| Unit {
            name: "what the kernels share".into(),
            roots,
            kernel_count: 0,
            cost: 0,
            is_common: true,
        })
    }
}

/// Returns the roots of each unit, and the roots that are common.
fn group(
    graph: &Graph,
    roots: &[usize],
    needs_whole_call_graph: bool,
    is_single: impl Fn(usize) -> bool,
) -> (Vec<Vec<usize>>, Vec<usize>) {
    let counts = reach_counts(graph, roots.iter().map(std::slice::from_ref));
    let mut groups = BTreeMap::<Group, Vec<(usize, usize, usize)>>::new();
    let mut common_roots = Vec::new();
    for &root in roots {
        let (mut own, mut shared, mut heaviest, mut uses_pointers) = (0, 0, None, false);
        for number in graph.reach(&[root]) {
            let node = &graph.nodes[number];
            uses_pointers |= node.calls_indirectly
                || (node.is_address_taken
                    && !matches!(node.kind, NodeKind::Variable { .. })
                    && node.kind != NodeKind::Declaration);
            if counts[number] > 1 {
                shared += node.instruction_count;
                heaviest = heaviest.max(Some((node.instruction_count, node.name.as_str())));
            } else {
                own += node.instruction_count;
            }
        }
        let group = match heaviest {
            _ if needs_whole_call_graph && uses_pointers => Group::Pointers,
            _ if is_single(root) => {
                common_roots.push(root);
                continue;
            }
            Some((_, helper)) if shared >= LARGE_HELPERS && shared >= own => Group::Sharing(helper),
            _ if own >= LARGE_KERNEL => Group::Large(&graph.nodes[root].name),
            _ => Group::Small,
        };
        groups.entry(group).or_default().push((root, own, shared));
    }
    let is_crowded =
        groups.keys().filter(|group| matches!(group, Group::Large(_) | Group::Sharing(_))).count()
            > MOST_LARGE_KERNELS;
    let mut units = BTreeMap::<(Option<Group>, usize), Vec<usize>>::new();
    for (group, members) in groups {
        let own: usize = members.iter().map(|(_, own, _)| own + KERNEL_OVERHEAD).sum();
        let shared = members.iter().map(|&(.., shared)| shared).max().unwrap_or(0);
        // A power of two changes seldom as the program grows.
        let parts = if group == Group::Pointers {
            1
        } else {
            1 << (own / SMALLEST_PART.max(4 * shared)).clamp(1, MOST_PARTS).ilog2()
        };
        for (root, ..) in members {
            let key = match group {
                Group::Large(name) | Group::Sharing(name) if is_crowded => {
                    (None, bucket(name, MOST_LARGE_KERNELS))
                }
                _ => (Some(group.clone()), bucket(&graph.nodes[root].name, parts)),
            };
            units.entry(key).or_default().push(root);
        }
    }
    (units.into_values().collect(), common_roots)
}

fn bucket(name: &str, count: usize) -> usize {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as usize % count
}

/// Merges groups until their copies of helpers add little. Returns none if only one would do.
fn coarsen(graph: &Graph, groups: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let size = |roots: &[usize]| graph.reach(roots).map(|node| graph.nodes[node].instruction_count).sum();
    let whole: usize = size(&groups.concat());
    let mut merged = [16, 8, 4, 2].into_iter().map(|count| {
        let mut buckets = BTreeMap::<usize, Vec<usize>>::new();
        for roots in groups {
            buckets.entry(bucket(&graph.nodes[roots[0]].name, count)).or_default().extend(roots);
        }
        buckets.into_values().collect::<Vec<_>>()
    });
    let is_small = |units: &Vec<Vec<usize>>| {
        100 * units.iter().map(|roots| size(roots)).sum::<usize>() <= (100 + MOST_GROWTH_PERCENT) * whole
    };
    merged.find(is_small).unwrap_or_default()
}

/// Each function's size if its small callees were inlined.
fn inlined_sizes(graph: &Graph) -> Vec<usize> {
    const LARGEST_INLINED: usize = 150;
    let mut sizes = vec![0; graph.nodes.len()];
    for number in graph.callees_first().post_order {
        let node = &graph.nodes[number];
        sizes[number] = node.instruction_count
            + node
                .calls
                .iter()
                .map(|&callee| sizes[callee])
                .filter(|&size| size <= LARGEST_INLINED)
                .sum::<usize>();
    }
    sizes
}

impl Unit {
    fn new(graph: &Graph, mut roots: Vec<usize>, sizes: &[usize]) -> Self {
        roots.sort_by_key(|&root| (graph.nodes[root].kind != NodeKind::Kernel, &graph.nodes[root].name));
        let kernel_count = roots.iter().filter(|&&root| graph.nodes[root].kind == NodeKind::Kernel).count();
        let named = kernel_count.max(1).min(roots.len());
        let names: Vec<_> = roots
            .iter()
            .take(named.min(8))
            .map(|&root| format!("`{}`", demangle(&graph.nodes[root].name)))
            .collect();
        let rest =
            if named > names.len() { format!(" and {} more", named - names.len()) } else { String::new() };
        let cost = if sizes.is_empty() { 0 } else { graph.reach(&roots).map(|node| sizes[node]).sum() };
        Self { name: names.join(", ") + &rest, roots, kernel_count, cost, is_common: false }
    }
}
