//! Divides unoptimised code. Next to nothing is inlined in it, so a function is compiled once, apart from its callers.

use super::plan::{self, Plan, Unit};
use super::sharing::Sharing;
use crate::ir::graph::{Graph, Node, NodeKind};
use crate::ir::{source_file, space, walk};
use crate::llvm::{Attributed, Global, Module};
use crate::passes::LONG_FUNCTION;
use crate::target::VendorFacts;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Each unit reads all of the program's symbols and types.
const MOST_PARTS: usize = 32;
/// The statics that several units use are compiled in this many of their own.
const STATIC_PARTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    /// The user's own code. If only one unit can have DWARF, that is the only part, and comes first.
    Own(usize),
    Dependencies(usize),
    /// A function that is simplified together with its callees, and so has copies of them all.
    Long(usize),
}

/// The roots of each unit of code.
type Groups = BTreeMap<Group, Vec<usize>>;

struct Planner<'a, 'm> {
    sharing: Sharing<'a>,
    facts: &'a VendorFacts,
    /// For each node.
    globals: Vec<Global<'m>>,
    /// For each node, whether it is a function that its callers' units need only declare.
    stands_alone: Vec<bool>,
    has_one_dwarf: bool,
}

/// `None` if the program is better compiled as one unit.
pub fn plan<'a>(module: &Module, graph: &'a Graph, facts: &'a VendorFacts) -> Option<Plan<'a>> {
    if graph.nodes.iter().map(plan::cost).sum::<usize>() < 2 * facts.smallest_unoptimized_unit {
        return None;
    }
    let mut sharing = Sharing::new(module, graph, facts.lays_out_kernels);
    if sharing.ties_pointers {
        return None;
    }
    sharing.is_opaque.fill(true);
    let globals: Vec<_> = module.globals().collect();
    // The back end lays out a kernel's shared memory from the calls that it sees.
    let is_shared = |node: usize| facts.lays_out_kernels && globals[node].address_space() == space::SHARED;
    let reaches_shared = walk::reaching(globals.len(), |node| sharing.references(node), is_shared);
    let stands_alone = graph.nodes.iter().enumerate().map(|(number, node)| match node.kind {
        NodeKind::Function if !node.is_address_taken => {
            !reaches_shared[number]
                && globals[number].as_function().is_some_and(|function| !function.has("alwaysinline"))
        }
        kind => matches!(kind, NodeKind::Kernel | NodeKind::Function),
    });
    let (stands_alone, has_one_dwarf) =
        (stands_alone.collect(), !facts.joins_dwarf && module.has_debug_info());
    let planner = Planner { sharing, facts, globals, stands_alone, has_one_dwarf };
    let units = planner.units(planner.group()?);
    Some(Plan::of_all(planner.sharing, units))
}

impl Planner<'_, '_> {
    fn node(&self, node: usize) -> &Node {
        &self.sharing.graph.nodes[node]
    }

    fn size(&self, nodes: &[usize]) -> usize {
        nodes.iter().map(|&node| plan::cost(self.node(node))).sum()
    }

    fn is_function(&self, node: usize) -> bool {
        self.globals[node].as_function().is_some()
    }

    fn is_long(&self, node: usize) -> bool {
        self.facts.lays_out_kernels
            && self.stands_alone[node]
            && self.node(node).instruction_count > LONG_FUNCTION
    }

    /// Whether a unit that calls it has no copy of it.
    fn is_apart(&self, node: usize, from_long: bool) -> bool {
        self.stands_alone[node] && (!from_long || self.sharing.is_single[node])
    }

    /// Whether it must be in the one unit with DWARF, even if it is a static.
    fn is_described(&self, node: usize) -> bool {
        self.has_one_dwarf && self.sharing.is_single[node] && source_file::is_own(self.globals[node])
    }

    /// What must be a root of some unit of code. A function that only long ones call need not.
    fn placed(&self) -> impl Iterator<Item = usize> {
        let onward = move |(node, is_copy): (usize, bool)| {
            let is_inside = is_copy || self.is_long(node);
            self.sharing.references(node).map(move |next| (next, is_inside && !self.is_apart(next, true)))
        };
        let needed =
            walk::reachable(self.sharing.graph.roots().into_iter().map(|root| (root, false)), onward);
        needed.filter(|&(_, is_copy)| !is_copy).map(|(node, _)| node).filter(|&node| {
            self.stands_alone[node]
                || (self.node(node).is_root && self.is_function(node))
                || self.is_described(node)
        })
    }

    /// `None` if dropping the dependencies' DWARF would save too little.
    fn group(&self) -> Option<Groups> {
        let smallest = self.facts.smallest_unoptimized_unit;
        let (own, others): (Vec<_>, Vec<_>) =
            self.placed().partition(|&node| source_file::is_own(self.globals[node]));
        if self.has_one_dwarf && self.size(&others) < 2 * smallest {
            return None;
        }
        let part_size =
            smallest.max(((self.size(&own) + self.size(&others)) / MOST_PARTS).next_power_of_two());
        let mut groups = Groups::new();
        for (members, is_own) in [(own, true), (others, false)] {
            // A file's functions stay together, since an edit moves the lines of them all.
            let (mut files, mut size) = (BTreeMap::<String, Vec<usize>>::new(), 0);
            for node in members {
                let name = &self.node(node).name;
                if self.is_long(node) {
                    groups.entry(Group::Long(plan::bucket(name, MOST_PARTS))).or_default().push(node);
                } else {
                    files
                        .entry(source_file::of(self.globals[node]).unwrap_or_else(|| name.clone()))
                        .or_default()
                        .push(node);
                    size += self.size(&[node]);
                }
            }
            let parts = if is_own && self.has_one_dwarf { 1 } else { plan::part_count(size, part_size) };
            for (file, members) in files {
                let file_parts = plan::part_count(self.size(&members), part_size / 2);
                for node in members {
                    let part = (plan::bucket(&file, parts) + plan::bucket(&self.node(node).name, file_parts))
                        % parts;
                    groups
                        .entry(if is_own { Group::Own(part) } else { Group::Dependencies(part) })
                        .or_default()
                        .push(node);
                }
            }
        }
        Some(groups)
    }

    /// The units of code, and then those of the statics that are exported or that several reach. Any other static is its user's own.
    fn units(&self, groups: Groups) -> Vec<Unit> {
        let (graph, count) = (self.sharing.graph, self.globals.len());
        let contents = |roots: &[usize], from_long: bool| {
            let inside =
                |node: usize| self.sharing.references(node).filter(|&next| !self.is_apart(next, from_long));
            walk::reachable(roots.to_vec(), inside).collect::<Vec<_>>()
        };
        let is_long = |group: &Group| matches!(group, Group::Long(_));
        let held: Vec<_> = groups.iter().map(|(group, roots)| contents(roots, is_long(group))).collect();
        let exported: Vec<_> = graph.roots().into_iter().filter(|&root| !self.is_function(root)).collect();
        let mut users = vec![0; count];
        held.iter().flatten().for_each(|&node| users[node] += 1);
        contents(&exported, false).into_iter().for_each(|node| users[node] += 2);
        let is_common = |node: usize| {
            !self.is_function(node)
                && self.sharing.is_single[node]
                && (users[node] > 1 || self.is_described(node))
        };
        let [for_short, for_long] = [false, true].map(|from_long| {
            (0..count).map(|node| is_common(node) || self.is_apart(node, from_long)).collect::<Arc<[bool]>>()
        });
        let mut statics = BTreeMap::<usize, Vec<usize>>::new();
        for node in (0..count).filter(|&node| is_common(node) && !self.is_described(node)) {
            statics.entry(plan::bucket(&self.node(node).name, STATIC_PARTS)).or_default().push(node);
        }
        let code = groups.into_iter().zip(&held).map(|((group, roots), held)| {
            let is_elsewhere = if is_long(&group) { &for_long } else { &for_short };
            Unit::new(graph, roots, self.size(held), is_elsewhere.clone())
        });
        code.chain(statics.into_values().map(|roots| Unit::new(graph, roots, 0, for_short.clone()))).collect()
    }
}
