//! Puts a function back into SSA form after its edges have been changed.

use super::cfg::Cfg;
use super::walk;
use crate::llvm::{Builder, Function, Instruction, Module, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Gives each use that its definition no longer dominates the value that was last defined, through phis.
pub fn repair<'m>(module: &'m Module, function: Function<'m>) {
    let cfg = Cfg::of(function);
    let frontiers = dominance_frontiers(&cfg);
    let mut updaters = FxHashMap::<Instruction, Updater>::default();
    for user in cfg.blocks.iter().flat_map(|block| block.instructions()).collect::<Vec<_>>() {
        for (index, operand) in (0..).zip(user.operands().collect::<Vec<_>>()) {
            let Some(definition) = operand.as_instruction() else { continue };
            let place = if user.opcode() == Opcode::Phi { user.incoming_block(index) } else { user.block() };
            let Some((home, place)) = cfg.number(definition.block()).zip(cfg.number(place)) else { continue };
            if !cfg.dominators.dominates(home, place) {
                let updater = updaters.entry(definition).or_insert_with(|| {
                    let onward = |block: usize| frontiers[block].iter().copied();
                    let joins = walk::reachable(onward(home), onward).collect();
                    Updater {
                        module,
                        cfg: &cfg,
                        joins,
                        values: [(home, operand)].into_iter().collect(),
                        operand,
                    }
                });
                user.set_operand(index, updater.value_in(place));
            }
        }
    }
}

fn dominance_frontiers(cfg: &Cfg) -> Vec<Vec<usize>> {
    let mut frontiers = vec![Vec::new(); cfg.blocks.len()];
    for (join, predecessors) in cfg.predecessors.iter().enumerate() {
        for mut block in predecessors.iter().copied() {
            while block != cfg.dominators.parent(join) && frontiers[block].last() != Some(&join) {
                frontiers[block].push(join);
                block = cfg.dominators.parent(block);
            }
        }
    }
    frontiers
}

/// Carries one definition to other blocks.
struct Updater<'a, 'm> {
    module: &'m Module<'m>,
    cfg: &'a Cfg<'m>,
    operand: Value<'m>,
    /// The blocks that need a phi for it, if it is used there or later.
    joins: FxHashSet<usize>,
    /// What stands for it at the end of a block.
    values: FxHashMap<usize, Value<'m>>,
}

impl<'m> Updater<'_, 'm> {
    fn value_in(&mut self, block: usize) -> Value<'m> {
        let mut empty_phis = Vec::new();
        let value = self.look_up(block, &mut empty_phis);
        while let Some(phi) = empty_phis.pop() {
            for from in phi.block().predecessors() {
                let incoming = self.cfg.number(from).map(|from| self.look_up(from, &mut empty_phis));
                phi.add_incoming(incoming.unwrap_or(phi.ty().poison()), from);
            }
        }
        value
    }

    fn look_up(&mut self, mut block: usize, empty_phis: &mut Vec<Instruction<'m>>) -> Value<'m> {
        loop {
            if let Some(&value) = self.values.get(&block) {
                return value;
            }
            if self.joins.contains(&block) {
                let first = self.cfg.blocks[block].first_instruction().expect("a block is not empty");
                let phi = Builder::before(self.module, first).phi(self.operand.ty());
                self.values.insert(block, *phi);
                empty_phis.push(phi);
            } else if block == 0 {
                return self.operand.ty().poison();
            } else {
                block = self.cfg.dominators.parent(block);
            }
        }
    }
}

/// Whether one of the values is computed from itself with no phi between, as unreachable code may do.
pub fn is_circular<'m>(values: &[Value<'m>], operands: impl Fn(Value<'m>) -> Vec<Value<'m>>) -> bool {
    let onward =
        |value: Value<'m>| if value.operation() == Opcode::Phi { Vec::new() } else { operands(value) };
    !super::walk::depth_first(values.iter().copied(), onward).cycle_entries.is_empty()
}
