//! Divides an optimised program into units of kernels, by a rule that looks only at the program.

use super::sharing::Sharing;
use crate::diagnostics::demangle;
use crate::ir::graph::{Graph, Node, NodeKind};
use crate::ir::walk;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A kernel with this many instructions of its own is worth a unit.
const LARGE_KERNEL: usize = 300;
/// Helpers of this many instructions are too costly to compile for each kernel.
const LARGE_HELPERS: usize = 1000;
/// What any kernel or function costs, as a number of instructions.
const OVERHEAD: usize = 50;
/// A group of kernels is divided into parts of at least this many instructions.
const SMALLEST_PART: usize = 2000;
/// Each unit reads the program's symbols, so there must not be as many units as symbols.
const MOST_PARTS: usize = 64;
const MOST_LARGE_KERNELS: usize = 128;
const MOST_FILE_GROUPS: usize = 256;
/// More than the codegen units of a release build, so it is a project of many source files.
const MANY_FILES: usize = 20;
/// If no more kernels use pointers to functions, those functions join them, and can be inlined.
const FEW_POINTER_USERS: usize = 4;
/// Common symbols that need this many instructions are divided too.
const LARGE_COMMON: usize = 6 * SMALLEST_PART;
/// One round may show that a table is needed, and the next that its functions are.
const MOST_DIVIDED_ROUNDS: usize = 3;

pub struct Unit {
    /// For messages.
    pub name: String,
    pub roots: Vec<usize>,
    pub kernel_count: usize,
    /// A guess, for scheduling.
    pub cost: usize,
    /// For each node, whether another unit defines it, unless it is one of `roots`.
    pub is_elsewhere: Arc<[bool]>,
}

pub struct Plan<'a> {
    pub sharing: Sharing<'a>,
    pub units: Vec<Unit>,
    /// For each node, whether several units reach it, and it is left for a later round.
    pub is_common: Arc<[bool]>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Large(&'a str),
    /// Kernels that are mostly this function, and others that they share. The number is the logarithm of their
    /// size, so that an edit to a small one does not compile a huge one again.
    Sharing(&'a str, u32),
    Small,
    /// Roots that take functions' addresses or call through them, and so see each other.
    Pointers,
}

/// How many of the sets reach each node, up to two.
fn reach_counts<'a>(sharing: &Sharing, sets: impl Iterator<Item = &'a [usize]>) -> Vec<u8> {
    let mut counts = vec![0; sharing.graph.nodes.len()];
    for set in sets {
        // All that follows a node which has reached two has reached two as well.
        let onward = |node: usize| (counts[node] < 2).then(|| sharing.references(node)).into_iter().flatten();
        let reached: Vec<_> = walk::reachable(set.iter().copied(), onward).collect();
        for node in reached {
            counts[node] = (counts[node] + 1).min(2);
        }
    }
    counts
}

impl<'a> Plan<'a> {
    /// `None` if the program is better compiled as one unit.
    pub fn by_kernel(sharing: Sharing<'a>, prefers_own_callees: bool) -> Option<Self> {
        let (graph, roots) = (sharing.graph, sharing.graph.roots());
        // Each unit reads all the symbols, and a symbol takes about as long as half an instruction.
        let instructions: usize = graph.nodes.iter().map(cost).sum();
        if roots.len() < 2 || graph.nodes.len() > 2 * instructions {
            return None;
        }
        let (mut groups, common_roots) = group(&sharing, &roots, prefers_own_callees);
        if groups.len() < 2 {
            return None;
        }
        // The exported single symbols count twice, so that all they reach is common.
        let counts =
            reach_counts(&sharing, groups.iter().chain([&common_roots, &common_roots]).map(Vec::as_slice));
        let is_common: Arc<[_]> = counts
            .iter()
            .zip(&sharing.is_single)
            .map(|(&count, &is_single)| count > 1 && is_single)
            .collect();
        let sizes = inlined_sizes(graph);
        groups.sort_by_key(|roots| &graph.nodes[roots[0]].name);
        let unit = |roots: Vec<usize>| {
            let cost = sharing.visible_reach(&roots).map(|node| sizes[node]).sum();
            Unit::new(graph, roots, cost, is_common.clone())
        };
        Some(Self { units: groups.into_iter().map(unit).collect(), sharing, is_common })
    }

    /// For units that hold all of the program, and leave nothing for later rounds.
    pub fn of_all(sharing: Sharing<'a>, units: Vec<Unit>) -> Self {
        Self { is_common: vec![false; sharing.graph.nodes.len()].into(), sharing, units }
    }

    /// The next units, for the common symbols that are exported or among `imports`, and that none of the
    /// `earlier` units defines. Rounds are counted from 0. The last gives one unit or none.
    pub fn common_units<'i>(
        &self,
        round: usize,
        earlier: &[Unit],
        imports: impl Iterator<Item = &'i String>,
    ) -> Vec<Unit> {
        let (sharing, graph) = (&self.sharing, self.sharing.graph);
        let mut is_defined = vec![false; graph.nodes.len()];
        earlier.iter().flat_map(|unit| &unit.roots).for_each(|&root| is_defined[root] = self.is_common[root]);
        let mut wanted: Vec<_> = imports.filter_map(|name| graph.find(name)).chain(graph.roots()).collect();
        wanted.retain(|&node| self.is_common[node] && !is_defined[node]);
        wanted.sort_unstable();
        wanted.dedup();
        let still_needed = walk::reachable(wanted.clone(), |node| {
            sharing.references(node).filter(|&next| !is_defined[next])
        });
        let cost = |node: usize| cost(&graph.nodes[node]);
        let is_small = still_needed.map(cost).sum::<usize>() < LARGE_COMMON;
        if wanted.is_empty() {
            return Vec::new();
        } else if is_small || round == MOST_DIVIDED_ROUNDS {
            let rest = Unit::new(graph, wanted, 0, is_defined.into());
            return vec![Unit { name: "what the kernels share".into(), ..rest }];
        }
        let parts = part_count(sharing.visible_reach(&wanted).map(cost).sum(), SMALLEST_PART / 2);
        let mut buckets = BTreeMap::<Option<usize>, Vec<usize>>::new();
        for node in wanted {
            let is_function = graph.nodes[node].kind == NodeKind::Function;
            buckets
                .entry(is_function.then(|| bucket(&graph.nodes[node].name, parts)))
                .or_default()
                .push(node);
        }
        let unit = |roots: Vec<usize>| {
            let cost = sharing.size(sharing.visible_reach(&roots));
            Unit::new(graph, roots, cost, self.is_common.clone())
        };
        buckets.into_values().map(unit).collect()
    }
}

/// In instructions.
pub fn cost(node: &Node) -> usize {
    if node.instruction_count == 0 { 0 } else { node.instruction_count + OVERHEAD }
}

/// A power of two changes seldom as the program grows.
pub fn part_count(size: usize, smallest_part: usize) -> usize {
    1 << (size / smallest_part).clamp(1, MOST_PARTS).ilog2()
}

/// Returns the roots of each unit, and the roots that are common.
fn group(sharing: &Sharing, roots: &[usize], prefers_own_callees: bool) -> (Vec<Vec<usize>>, Vec<usize>) {
    let graph = sharing.graph;
    let counts = reach_counts(sharing, roots.iter().map(std::slice::from_ref));
    let uses_pointers = |root: usize| {
        sharing
            .reach(&[root])
            .map(|node| &graph.nodes[node])
            .any(|node| node.calls_indirectly || (node.is_address_taken && node.kind == NodeKind::Function))
    };
    let are_few = || roots.iter().filter(|&&root| uses_pointers(root)).nth(FEW_POINTER_USERS).is_none();
    let groups_pointers = sharing.ties_pointers || (prefers_own_callees && are_few());
    let mut groups = BTreeMap::<Group, Vec<(usize, usize, usize)>>::new();
    let mut common_roots = Vec::new();
    for &root in roots {
        let (mut own, mut shared, mut heaviest) = (0, 0, None);
        for number in sharing.visible_reach(&[root]) {
            let node = &graph.nodes[number];
            if counts[number] > 1 {
                shared += node.instruction_count;
                heaviest = heaviest.max(Some((node.instruction_count, node.name.as_str())));
            } else {
                own += node.instruction_count;
            }
        }
        let group = match heaviest {
            _ if groups_pointers && uses_pointers(root) => Group::Pointers,
            _ if sharing.is_single[root] => {
                common_roots.push(root);
                continue;
            }
            Some((_, helper)) if shared >= LARGE_HELPERS && shared >= own => {
                Group::Sharing(helper, (own + shared).ilog2())
            }
            _ if own >= LARGE_KERNEL => Group::Large(&graph.nodes[root].name),
            _ => Group::Small,
        };
        groups.entry(group).or_default().push((root, own, shared));
    }
    let is_crowded =
        groups.keys().filter(|group| matches!(group, Group::Large(_) | Group::Sharing(..))).count()
            > MOST_LARGE_KERNELS;
    let mut by_file = Vec::new();
    let files: FxHashSet<_> = roots.iter().map(|&root| graph.nodes[root].origin).collect();
    if files.len() >= MANY_FILES {
        groups.retain(|group, members| {
            let goes_by_file = *group == Group::Small || (is_crowded && matches!(group, Group::Large(_)));
            if goes_by_file {
                by_file.extend(members.iter().map(|&(root, own, _)| (root, own + OVERHEAD)));
            }
            !goes_by_file
        });
    }
    let mut units = BTreeMap::<(Option<Group>, usize), Vec<usize>>::new();
    for (group, members) in groups {
        let own: usize = members.iter().map(|(_, own, _)| own + OVERHEAD).sum();
        let shared = members.iter().map(|&(.., shared)| shared).max().unwrap_or(0);
        let parts = if group == Group::Pointers { 1 } else { part_count(own, SMALLEST_PART.max(4 * shared)) };
        for (root, ..) in members {
            let key = match group {
                Group::Large(name) | Group::Sharing(name, _) if is_crowded => {
                    (None, bucket(name, MOST_LARGE_KERNELS))
                }
                _ => (Some(group.clone()), bucket(&graph.nodes[root].name, parts)),
            };
            units.entry(key).or_default().push(root);
        }
    }
    (units.into_values().chain(group_by_file(graph, &by_file)).collect(), common_roots)
}

/// Keeps each file's kernels together, so that an edit to it leaves the other units as they are. Each kernel
/// comes with its size.
fn group_by_file(graph: &Graph, kernels: &[(usize, usize)]) -> impl Iterator<Item = Vec<usize>> + use<> {
    // A file goes by the first name in it, since its number changes with the list of inputs.
    let mut files = FxHashMap::<Option<usize>, (&str, usize)>::default();
    for &(root, size) in kernels {
        let node = &graph.nodes[root];
        let (name, total) = files.entry(node.origin).or_insert((&node.name, 0));
        (*name, *total) = ((*name).min(&node.name), *total + size);
    }
    let total: usize = kernels.iter().map(|(_, size)| size).sum();
    let buckets = 1 << (total / SMALLEST_PART).clamp(1, MOST_FILE_GROUPS).ilog2();
    let mut units = BTreeMap::<_, Vec<usize>>::new();
    for &(root, _) in kernels {
        let (file, size) = files[&graph.nodes[root].origin];
        let part = bucket(&graph.nodes[root].name, part_count(size, 2 * SMALLEST_PART));
        units.entry((bucket(file, buckets), part)).or_default().push(root);
    }
    units.into_values()
}

pub fn bucket(name: &str, count: usize) -> usize {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as usize % count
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
    pub fn new(graph: &Graph, mut roots: Vec<usize>, cost: usize, is_elsewhere: Arc<[bool]>) -> Self {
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
        Self { name: names.join(", ") + &rest, roots, kernel_count, cost, is_elsewhere }
    }
}
