//! Divides unoptimised code. Next to nothing is inlined in it, so a function is compiled once, apart from its callers.

use super::plan::{self, Plan, Unit};
use super::sharing::Sharing;
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::{source_file, space, walk};
use crate::llvm::{Attributed, Module};
use crate::passes::LONG_FUNCTION;
use crate::target::VendorFacts;
use rustc_hash::FxHashMap;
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

/// `None` if the program is better compiled as one unit.
pub fn plan<'a>(module: &Module, graph: &'a Graph, facts: &VendorFacts) -> Option<Plan<'a>> {
    let (nodes, globals): (_, Vec<_>) = (&graph.nodes, module.globals().collect());
    let size = |node: usize| plan::cost(&nodes[node]);
    if (0..nodes.len()).map(size).sum::<usize>() < 2 * facts.smallest_unoptimized_unit {
        return None;
    }
    let mut sharing = Sharing::new(module, graph, false, facts.lays_out_kernels);
    if sharing.ties_pointers {
        return None;
    }
    sharing.is_opaque.fill(true);
    // The back end lays out a kernel's shared memory from the calls that it sees.
    let is_shared = |node: usize| facts.lays_out_kernels && globals[node].address_space() == space::SHARED;
    let reaches_shared = walk::reaching(nodes.len(), |node| sharing.references(node), is_shared);
    let stands_alone =
        |node: usize| match globals[node].as_function().filter(|function| !function.is_declaration()) {
            Some(_) if nodes[node].kind == NodeKind::Kernel || nodes[node].is_address_taken => true,
            Some(function) => !reaches_shared[node] && !function.has("alwaysinline"),
            None => false,
        };
    let stands_alone: Vec<_> = (0..nodes.len()).map(stands_alone).collect();
    let is_long = |node: usize| facts.lays_out_kernels && nodes[node].instruction_count > LONG_FUNCTION;
    let is_apart =
        |from_long: bool, node: usize| stands_alone[node] && (!from_long || sharing.is_single[node]);

    // A function that only long ones call needs no unit.
    let onward = |(node, is_copy): (usize, bool)| {
        let is_inside = is_copy || is_long(node);
        sharing.references(node).map(move |next| (next, is_inside && !is_apart(true, next)))
    };
    let needed = walk::reachable(graph.roots().into_iter().map(|root| (root, false)), onward);
    let needed: Vec<_> = needed.filter(|&(_, is_copy)| !is_copy).map(|(node, _)| node).collect();
    let files: FxHashMap<_, _> =
        needed.iter().filter_map(|&node| Some((node, source_file::of(globals[node])?))).collect();
    let has_one_dwarf = !facts.joins_dwarf && module.has_debug_info();
    let is_own = |node: usize| source_file::is_own(globals[node]);
    let is_function = |node: usize| globals[node].as_function().is_some();
    let is_described = |node: usize| has_one_dwarf && sharing.is_single[node] && is_own(node);
    let placed = needed.iter().copied().filter(|&node| {
        stands_alone[node] || (nodes[node].is_root && is_function(node)) || is_described(node)
    });
    let (own, others): (Vec<_>, Vec<_>) = placed.partition(|&node| is_own(node));
    if has_one_dwarf
        && others.iter().map(|&node| size(node)).sum::<usize>() < 2 * facts.smallest_unoptimized_unit
    {
        return None;
    }

    let mut groups = BTreeMap::<Group, Vec<usize>>::new();
    let total = own.iter().chain(&others).map(|&node| size(node)).sum::<usize>();
    let part_size = facts.smallest_unoptimized_unit.max((total / MOST_PARTS).next_power_of_two());
    for (members, is_own) in [(own, true), (others, false)] {
        let (long, members): (Vec<_>, Vec<_>) = members.into_iter().partition(|&node| is_long(node));
        for node in long {
            groups.entry(Group::Long(plan::bucket(&nodes[node].name, MOST_PARTS))).or_default().push(node);
        }
        // A file's functions stay together, since an edit moves the lines of them all.
        let file = |node: usize| files.get(&node).unwrap_or(&nodes[node].name).as_str();
        let mut file_sizes = FxHashMap::<&str, usize>::default();
        members.iter().for_each(|&node| *file_sizes.entry(file(node)).or_default() += size(node));
        let parts =
            if is_own && has_one_dwarf { 1 } else { plan::part_count(file_sizes.values().sum(), part_size) };
        for node in members {
            let within_file =
                plan::bucket(&nodes[node].name, plan::part_count(file_sizes[file(node)], part_size / 2));
            let part = (plan::bucket(file(node), parts) + within_file) % parts;
            groups
                .entry(if is_own { Group::Own(part) } else { Group::Dependencies(part) })
                .or_default()
                .push(node);
        }
    }

    // A static that just one unit reaches is that unit's own.
    let contents = |roots: &[usize], from_long: bool| {
        let inside = |node: usize| sharing.references(node).filter(|&next| !is_apart(from_long, next));
        walk::reachable(roots.to_vec(), inside).collect::<Vec<_>>()
    };
    let mut users = vec![0; nodes.len()];
    let exported: Vec<_> = graph.roots().into_iter().filter(|&root| !is_function(root)).collect();
    let all = groups.iter().map(|(group, roots)| contents(roots, matches!(group, Group::Long(_))));
    let costs: Vec<usize> = all
        .map(|held| {
            held.into_iter()
                .map(|node| {
                    users[node] += 1;
                    size(node)
                })
                .sum()
        })
        .collect();
    contents(&exported, false).into_iter().for_each(|node| users[node] += 2);
    let is_common = |node: usize| {
        !is_function(node) && sharing.is_single[node] && (users[node] > 1 || is_described(node))
    };
    let [for_short, for_long] = [false, true].map(|from_long| {
        (0..nodes.len()).map(|node| is_common(node) || is_apart(from_long, node)).collect::<Arc<[bool]>>()
    });
    let mut statics = vec![Vec::new(); STATIC_PARTS];
    for node in (0..nodes.len()).filter(|&node| is_common(node) && !is_described(node)) {
        statics[plan::bucket(&nodes[node].name, STATIC_PARTS)].push(node);
    }
    let code = groups.into_iter().zip(costs).map(|((group, roots), cost)| {
        Unit::new(
            graph,
            roots,
            cost,
            if matches!(group, Group::Long(_)) { &for_long } else { &for_short }.clone(),
        )
    });
    let statics = statics
        .into_iter()
        .filter(|roots| !roots.is_empty())
        .map(|roots| Unit::new(graph, roots, 0, for_short.clone()));
    let units: Vec<_> = code.chain(statics).collect();
    Some(Plan::of_all(sharing, units))
}
