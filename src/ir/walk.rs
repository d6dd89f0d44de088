//! Walks over any graph: of symbols, of blocks, or of pointers.

use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::hash::Hash;

/// The nodes that `starts` lead to, nearest first, each with the one that it was reached from.
pub fn breadth_first<Node: Copy + Eq + Hash, Successors: IntoIterator<Item = Node>>(
    starts: impl IntoIterator<Item = Node>,
    mut successors: impl FnMut(Node) -> Successors,
) -> impl Iterator<Item = (Node, Option<Node>)> {
    let mut seen = FxHashSet::default();
    let mut queue: VecDeque<_> =
        starts.into_iter().filter(|&start| seen.insert(start)).map(|start| (start, None)).collect();
    std::iter::from_fn(move || {
        let (node, from) = queue.pop_front()?;
        queue.extend(
            successors(node).into_iter().filter(|&next| seen.insert(next)).map(|next| (next, Some(node))),
        );
        Some((node, from))
    })
}

/// For each of the nodes `0..count`, whether it is `marked` or leads to one that is.
pub fn reaching<Successors: IntoIterator<Item = usize>>(
    count: usize,
    successors: impl Fn(usize) -> Successors,
    marked: impl Fn(usize) -> bool,
) -> Vec<bool> {
    let mut predecessors = vec![Vec::new(); count];
    (0..count).for_each(|node| successors(node).into_iter().for_each(|next| predecessors[next].push(node)));
    let mut reaches = vec![false; count];
    let found = reachable((0..count).filter(|&node| marked(node)), |node| predecessors[node].iter().copied());
    found.for_each(|node| reaches[node] = true);
    reaches
}

/// `starts` and all that they lead to, nearest first.
pub fn reachable<Node: Copy + Eq + Hash, Successors: IntoIterator<Item = Node>>(
    starts: impl IntoIterator<Item = Node>,
    successors: impl FnMut(Node) -> Successors,
) -> impl Iterator<Item = Node> {
    breadth_first(starts, successors).map(|(node, _)| node)
}

pub struct DepthFirst<Node> {
    /// Each node comes after those that it leads to, except along a cycle.
    pub post_order: Vec<Node>,
    /// Every cycle passes through one of these.
    pub cycle_entries: Vec<Node>,
}

/// Searches from the last of `starts` to the first.
pub fn depth_first<Node: Copy + Eq + Hash, Successors: IntoIterator<Item = Node>>(
    starts: impl IntoIterator<Item = Node>,
    mut successors: impl FnMut(Node) -> Successors,
) -> DepthFirst<Node> {
    let mut search = DepthFirst { post_order: Vec::new(), cycle_entries: Vec::new() };
    // For each node seen: whether it is on the current path, and not yet listed as a cycle's entry.
    let mut is_open = FxHashMap::default();
    let mut stack: Vec<_> = starts.into_iter().map(|node| (node, false)).collect();
    while let Some((node, is_leaving)) = stack.pop() {
        if is_leaving {
            is_open.insert(node, false);
            search.post_order.push(node);
            continue;
        }
        if is_open.contains_key(&node) {
            continue;
        }
        is_open.insert(node, true);
        stack.push((node, true));
        for next in successors(node) {
            match is_open.get_mut(&next) {
                None => stack.push((next, false)),
                Some(open @ true) => {
                    *open = false;
                    search.cycle_entries.push(next);
                }
                Some(false) => {}
            }
        }
    }
    search
}
