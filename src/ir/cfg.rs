//! A function's control-flow graph, with its dominators and post-dominators.

use super::walk;
use crate::llvm::{Block, Function, Opcode};
use rustc_hash::FxHashMap;

/// Blocks are numbered in reverse post-order, so only an edge that closes a loop leads to a lower number.
pub struct Cfg<'m> {
    pub blocks: Vec<Block<'m>>,
    numbers: FxHashMap<Block<'m>, usize>,
    /// Each once.
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
    pub dominators: Tree,
}

/// Each node's parent has a lower number. Node 0 is the root.
pub struct Tree(Vec<usize>);

impl Tree {
    /// The dominator tree of a graph whose nodes are in reverse post-order.
    fn new(predecessors: &[Vec<usize>]) -> Self {
        const UNKNOWN: usize = usize::MAX;
        let mut tree = Self(vec![UNKNOWN; predecessors.len()]);
        tree.0[0] = 0;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (node, predecessors) in predecessors.iter().enumerate().skip(1) {
                let known = predecessors.iter().copied().filter(|&from| tree.0[from] != UNKNOWN);
                let parent = known.reduce(|one, other| tree.common_ancestor(one, other)).unwrap_or(0);
                has_changed |= std::mem::replace(&mut tree.0[node], parent) != parent;
            }
        }
        tree
    }

    pub fn parent(&self, node: usize) -> usize {
        self.0[node]
    }

    pub fn common_ancestor(&self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            if one > other { one = self.0[one] } else { other = self.0[other] }
        }
        one
    }

    pub fn dominates(&self, ancestor: usize, mut node: usize) -> bool {
        while node > ancestor {
            node = self.0[node];
        }
        node == ancestor
    }
}

fn reversed(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, targets) in edges.iter().enumerate() {
        targets.iter().for_each(|&to| reversed[to].push(from));
    }
    reversed
}

impl<'m> Cfg<'m> {
    /// The blocks that can be reached.
    pub fn of(function: Function<'m>) -> Self {
        Self::among(function, |_| true)
    }

    /// Leaves out the paths that can only panic: those that lead neither to a `ret` nor to a block that
    /// `matters`. Threads that take them do not keep the others from meeting again.
    pub fn without_dead_ends(function: Function<'m>, matters: impl Fn(Block<'m>) -> bool) -> Self {
        let ends =
            function.blocks().filter(|&block| block.terminator().opcode() == Opcode::Ret || matters(block));
        let live: rustc_hash::FxHashSet<_> = walk::reachable(ends, Block::predecessors).collect();
        Self::among(function, |block| live.contains(&block))
    }

    fn among(function: Function<'m>, is_kept: impl Fn(Block<'m>) -> bool) -> Self {
        let onward = |block: Block<'m>| block.successors().into_iter().filter(|&next| is_kept(next));
        let mut blocks = walk::depth_first(function.entry_block(), onward).post_order;
        blocks.reverse();
        let numbers: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let numbered = |&block: &Block<'m>| {
            let mut successors: Vec<usize> = onward(block).map(|next| numbers[&next]).collect();
            successors.sort_unstable();
            successors.dedup();
            successors
        };
        let successors: Vec<_> = blocks.iter().map(numbered).collect();
        let predecessors = reversed(&successors);
        Self { dominators: Tree::new(&predecessors), blocks, numbers, successors, predecessors }
    }

    pub fn number(&self, block: Block<'m>) -> Option<usize> {
        self.numbers.get(&block).copied()
    }

    /// For each block, the first that all paths from it pass through, if there is one. A loop that never
    /// ends is taken to end at its last block.
    pub fn post_dominators(&self) -> Vec<Option<usize>> {
        let exit = self.blocks.len();
        let mut backward = self.predecessors.clone();
        let mut ends: Vec<_> = (0..exit).filter(|&block| self.successors[block].is_empty()).collect();
        let mut can_end = vec![false; exit];
        let mark = |can_end: &mut [bool], ends: &[usize]| {
            for block in walk::reachable(ends.iter().copied(), |block| backward[block].iter().copied()) {
                can_end[block] = true;
            }
        };
        mark(&mut can_end, &ends);
        while let Some(last) = can_end.iter().rposition(|&can_end| !can_end) {
            ends.push(last);
            mark(&mut can_end, &[last]);
        }
        backward.push(ends);

        let mut order = walk::depth_first([exit], |block| backward[block].iter().copied()).post_order;
        order.reverse();
        let mut places = vec![0; order.len()];
        (0..).zip(&order).for_each(|(place, &block)| places[block] = place);
        let edges: Vec<_> =
            order.iter().map(|&block| backward[block].iter().map(|&to| places[to]).collect()).collect();
        let tree = Tree::new(&reversed(&edges));
        (0..exit)
            .map(|block| Some(order[tree.parent(places[block])]).filter(|&parent| parent != exit))
            .collect()
    }

    /// `starts`, and the blocks that lead to them without passing through `limit`, which is left out.
    pub fn blocks_before(&self, starts: impl IntoIterator<Item = usize>, limit: usize) -> Vec<usize> {
        let is_within = move |&block: &usize| block != limit;
        let backward = |block: usize| self.predecessors[block].iter().copied().filter(is_within);
        walk::reachable(starts.into_iter().filter(is_within), backward).collect()
    }
}
