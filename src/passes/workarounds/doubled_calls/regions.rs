//! Finds the parts of a function in which threads may reach different copies of one operation.

use super::collectives::{Class, Collectives, Leaf};
use crate::ir::cfg::Cfg;
use crate::ir::divergence::Divergence;
use crate::ir::walk;
use crate::llvm::{Block, Call, Function};
use std::collections::BTreeSet;

/// A call that is, or leads to, a barrier or a warp operation.
pub struct Site<'m> {
    pub call: Call<'m>,
    block: usize,
    pub leaves: BTreeSet<Leaf>,
    /// Empty without debug info.
    pub source_positions: Vec<(u32, u32)>,
}

impl Site<'_> {
    /// Whether the two may come from one call in the source, of which one may have been inlined since.
    fn may_be_copy_of(&self, other: &Self) -> bool {
        let is_same_place = self.source_positions.iter().zip(&other.source_positions).all(|(a, b)| a == b);
        // Where joining is harmless, the place is left out, so that debug info does not change the code.
        let is_in_both = |leaf: &Leaf| {
            (is_same_place || leaf.class <= Class::NamedLanes)
                && other.leaves.iter().any(|twin| twin.key == leaf.key)
        };
        self.leaves.iter().any(is_in_both)
    }

    /// Whether one call, with phis for operands, can stand for both.
    pub fn can_share_call_with(&self, other: &Self) -> bool {
        let (one, two) = (self.call, other.call);
        (one.callee() == two.callee() || (one.is_indirect() && two.is_indirect()))
            && one.signature() == two.signature()
            && self.leaves.iter().map(|leaf| &leaf.key).eq(other.leaves.iter().map(|leaf| &leaf.key))
    }
}

/// Sites are known by their index.
pub struct Region {
    /// The sites in each arm of the branch that showed the fault.
    pub arms: [Vec<usize>; 2],
    /// The block whose terminator the region starts with. It dominates the sites.
    pub top: usize,
    sites: BTreeSet<usize>,
}

/// A set of sites, as bits.
#[derive(Clone, PartialEq)]
struct SiteSet(Vec<u64>);

impl SiteSet {
    fn contains(&self, site: usize) -> bool {
        self.0[site / 64] >> (site % 64) & 1 == 1
    }

    fn without(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own &= !other);
        self
    }

    fn members(&self) -> Vec<usize> {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        words
            .flat_map(|(index, _)| 64 * index..64 * (index + 1))
            .filter(|&site| self.contains(site))
            .collect()
    }
}

/// One function's, in the order of its blocks.
pub struct Sites<'m> {
    pub cfg: Cfg<'m>,
    pub all: Vec<Site<'m>>,
    post_dominators: Vec<Option<usize>>,
    /// For each block, the sites that it has, or leads to without going round a loop.
    ahead: Vec<SiteSet>,
}

impl<'m> Sites<'m> {
    /// `None` if there are too few for a copy.
    pub fn of(function: Function<'m>, collectives: &Collectives<'_, 'm>) -> Option<Self> {
        let sites_in = |block: Block<'m>| {
            let calls = block.instructions().filter_map(|instruction| instruction.as_call());
            calls.map(|call| (call, collectives.leaves(call))).filter(|(_, leaves)| !leaves.is_empty())
        };
        let holders: Vec<_> = function.blocks().filter(|&block| sites_in(block).next().is_some()).collect();
        if holders.len() < 2 {
            return None;
        }
        let cfg = Cfg::without_dead_ends(function, |block| holders.contains(&block));
        let mut all = Vec::new();
        for (block, &handle) in cfg.blocks.iter().enumerate() {
            for (call, leaves) in sites_in(handle) {
                all.push(Site { call, block, leaves, source_positions: call.source_positions() });
            }
        }
        let mut ahead = vec![SiteSet(vec![0; all.len().div_ceil(64)]); cfg.blocks.len()];
        for (index, site) in all.iter().enumerate() {
            ahead[site.block].0[index / 64] |= 1 << (index % 64);
        }
        for block in (0..cfg.blocks.len()).rev() {
            let (earlier, later) = ahead.split_at_mut(block + 1);
            for &next in cfg.successors[block].iter().filter(|&&next| next > block) {
                earlier[block]
                    .0
                    .iter_mut()
                    .zip(&later[next - block - 1].0)
                    .for_each(|(own, more)| *own |= more);
            }
        }
        Some(Self { post_dominators: cfg.post_dominators(), cfg, all, ahead })
    }

    pub fn among<'a>(&'a self, region: &'a Region) -> impl Iterator<Item = &'a Site<'m>> {
        region.sites.iter().map(|&site| &self.all[site])
    }

    /// The sites of the two arms side by side, if the arms make the same calls in the same order.
    pub fn pairs(&self, Region { arms: [left, right], .. }: &Region) -> Option<Vec<[&Site<'m>; 2]>> {
        let pairs: Vec<_> =
            left.iter().zip(right).map(|(&one, &other)| [&self.all[one], &self.all[other]]).collect();
        let are_alike =
            left.len() == right.len() && pairs.iter().all(|[one, other]| one.can_share_call_with(other));
        are_alike.then_some(pairs)
    }

    pub fn can_all_copies_share_calls(&self, region: &Region) -> bool {
        let shares = |one: &Site| {
            self.among(region).all(|other| !one.may_be_copy_of(other) || one.can_share_call_with(other))
        };
        self.among(region).all(shares)
    }

    /// Inner ones come first.
    pub fn faulty_regions(&self, divergence: &mut Divergence<'m>) -> impl Iterator<Item = Region> {
        (0..self.cfg.blocks.len()).rev().filter_map(move |branch| {
            let region = self.region_at(branch)?;
            // A uniform branch is at fault too if an earlier one lets some threads go round it.
            let mut branches = self.cfg.blocks_before([branch], region.top).into_iter().chain([region.top]);
            let may_part_threads = |block: usize| {
                self.chooses_among(block, &region)
                    && divergence.may_diverge(self.cfg.blocks[block].terminator())
            };
            branches.any(may_part_threads).then_some(region)
        })
    }

    fn forward_successors(&self, block: usize) -> impl Iterator<Item = usize> {
        self.cfg.successors[block].iter().copied().filter(move |&next| next > block)
    }

    /// The region of the sites that one arm of a branch leads to, and of which another arm has a copy.
    fn region_at(&self, branch: usize) -> Option<Region> {
        let successors: Vec<_> = self.forward_successors(branch).collect();
        let end = self.post_dominators[branch].filter(|&end| end > branch);
        let only_in = |one: usize, other: usize| {
            let only = self.ahead[one].clone().without(&self.ahead[other]);
            end.into_iter().fold(only, |only, end| only.without(&self.ahead[end])).members()
        };
        let with_copies = |sites: &[usize], others: &[usize]| -> Vec<usize> {
            sites.iter().copied().filter(|&site| self.has_copy_among(site, others.iter().copied())).collect()
        };
        for (index, &one) in successors.iter().enumerate() {
            for &other in &successors[..index] {
                let (left, right) = (only_in(one, other), only_in(other, one));
                let arms = [with_copies(&left, &right), with_copies(&right, &left)];
                if !arms[0].is_empty() {
                    let sites: BTreeSet<_> = arms.concat().into_iter().collect();
                    let blocks = sites.iter().map(|&site| self.all[site].block);
                    let top =
                        blocks.fold(branch, |top, block| self.cfg.dominators.common_ancestor(top, block));
                    return Some(self.completed(Region { arms, top, sites }));
                }
            }
        }
        None
    }

    fn has_copy_among(&self, site: usize, mut others: impl Iterator<Item = usize>) -> bool {
        others.any(|other| self.all[site].may_be_copy_of(&self.all[other]))
    }

    fn blocks_of(&self, region: &Region) -> BTreeSet<usize> {
        self.cfg.blocks_before(self.among(region).map(|site| site.block), region.top).into_iter().collect()
    }

    /// Adds the copies that lie on the way from the top to its sites.
    fn completed(&self, mut region: Region) -> Region {
        let blocks = self.blocks_of(&region);
        let on_the_way = (0..self.all.len()).filter(|&site| blocks.contains(&self.all[site].block));
        let copies: Vec<_> =
            on_the_way.filter(|&site| self.has_copy_among(site, region.sites.iter().copied())).collect();
        region.sites.extend(copies);
        region
    }

    /// Whether the block's successors lead to different sites of the region.
    fn chooses_among(&self, block: usize, region: &Region) -> bool {
        let ahead_of =
            |next: usize| region.sites.iter().filter(move |&&site| self.ahead[next].contains(site));
        let choices: BTreeSet<Vec<_>> =
            self.forward_successors(block).map(|next| ahead_of(next).collect()).collect();
        choices.iter().filter(|sites| !sites.is_empty()).count() > 1
    }

    /// The sites that threads reach first, those that they reach second, and so on. `None` if a site can
    /// be reached after different numbers of others, or if one call cannot stand for a whole phase.
    pub fn phases(&self, region: &Region) -> Option<Vec<Vec<&Site<'m>>>> {
        let blocks = self.blocks_of(region);
        let first_in = |block| region.sites.iter().copied().find(|&site| self.all[site].block == block);
        let onward =
            |block: usize| self.cfg.successors[block].iter().copied().filter(|next| blocks.contains(next));
        let first_after = |block| -> Vec<usize> {
            let passed =
                walk::reachable(onward(block), |next| onward(next).filter(move |_| first_in(next).is_none()));
            passed.filter_map(first_in).collect()
        };
        let after = |&site: &usize| match region.sites.range(site + 1..).next() {
            Some(&next) if self.all[next].block == self.all[site].block => vec![next],
            _ => first_after(self.all[site].block),
        };
        let (mut phases, mut seen) = (Vec::<Vec<_>>::new(), BTreeSet::new());
        let mut phase: BTreeSet<_> = first_after(region.top).into_iter().collect();
        while let Some(&first) = phase.first() {
            if !phase
                .iter()
                .all(|&site| seen.insert(site) && self.all[site].can_share_call_with(&self.all[first]))
            {
                return None;
            }
            phases.push(phase.iter().map(|&site| &self.all[site]).collect());
            phase = phase.iter().flat_map(after).collect();
        }
        phases.retain(|phase| phase.len() > 1);
        (!phases.is_empty()).then_some(phases)
    }

    /// Moves the top out of each loop that threads can go round without meeting. They may leave such a
    /// loop in different rounds.
    pub fn outside_of_loops(&self, mut region: Region) -> Region {
        let is_passable = |block: usize| self.all.iter().all(|site| site.block != block);
        let onward =
            |block: usize| self.cfg.successors[block].iter().copied().filter(|&next| is_passable(next));
        while walk::reachable(onward(region.top), onward).any(|block| block == region.top) {
            region.top = self.cfg.dominators.parent(region.top);
        }
        self.completed(region)
    }
}
