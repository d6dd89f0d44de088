//! For AMDGPU, rustc's optimiser keeps a small struct, such as an iterator, in a vector. No later pass
//! finds the loop counter in there, so the loop is not unrolled, and the arrays that it indexes stay in memory.
//!
//! ```llvm
//! ; before
//! %range = phi <2 x i64> [ <i64 0, i64 8>, %entry ], [ %advanced, %loop ]
//! %i = extractelement <2 x i64> %range, i64 0
//! %advanced = insertelement <2 x i64> %range, i64 %next, i64 0
//! ; after
//! %i = phi i64 [ 0, %entry ], [ %next, %loop ]
//! ```

use super::pipelines;
use crate::diagnostics::Result;
use crate::ir::walk;
use crate::llvm::{Builder, Function, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    pipelines::reopen_if(module, split);
    Ok(())
}

/// Returns whether it changed anything.
fn split<'m>(module: &'m Module, function: Function<'m>) -> bool {
    let is_wide =
        |phi: &Instruction| phi.ty().lanes().is_some() && phi.ty().scalar().primitive_bits() % 32 == 0;
    let phis: Vec<_> =
        function.instructions().filter(|one| one.opcode() == Opcode::Phi).filter(is_wide).collect();
    let (mut seen, mut lanes) = (FxHashSet::default(), Lanes { module, known: FxHashMap::default() });
    let mut has_changed = false;
    for phi in phis {
        if seen.contains(&*phi) {
            continue;
        }
        let neighbours =
            |vector: Value<'m>| sources(vector).into_iter().chain(vector.users()).filter(|&one| is_link(one));
        let web: Vec<_> = walk::reachable([*phi], neighbours).collect();
        seen.extend(web.iter().copied());
        let others: Vec<_> =
            web.iter().flat_map(|vector| vector.users()).filter(|&user| !is_link(user)).collect();
        let is_lane = |user: &Value| user.operation() == Opcode::ExtractElement && lane_of(*user).is_some();
        // Unreachable code may compute a vector from itself, with no phi.
        let without_phis = |one: Value<'m>| {
            if is_link(one) && one.operation() != Opcode::Phi { sources(one) } else { Vec::new() }
        };
        if others.iter().all(is_lane)
            && walk::depth_first(web.iter().copied(), without_phis).cycle_entries.is_empty()
        {
            let extractions: Vec<_> = others.iter().filter_map(|user| user.as_instruction()).collect();
            // A lane may be another of the extractions, so each gets a stand-in before any is replaced.
            let stand_ins: Vec<_> = extractions
                .iter()
                .map(|&one| {
                    let lane = lanes.get(one.operand(0), lane_of(*one).expect("it is constant"));
                    Builder::before(module, one).freeze(lane).as_instruction().expect("LLVM does not fold it")
                })
                .collect();
            for (extraction, stand_in) in extractions.into_iter().zip(&stand_ins) {
                extraction.replace_with(**stand_in);
            }
            for stand_in in stand_ins.into_iter().filter(|one| one.operand(0) != **one) {
                stand_in.replace_with(stand_in.operand(0));
            }
            lanes.known.clear();
            has_changed = true;
            web.iter().filter_map(|vector| vector.as_instruction()).for_each(Instruction::erase);
        }
    }
    has_changed
}

/// The lane that an `insertelement` or `extractelement` names, if that is constant and in range.
fn lane_of(access: Value<'_>) -> Option<u32> {
    let index = u32::try_from(access.operands().next_back()?.as_integer()?).ok()?;
    (index < access.operand(0).ty().lanes()?).then_some(index)
}

/// Whether it is a vector that only passes lanes on.
fn is_link(value: Value<'_>) -> bool {
    value.as_instruction().is_some()
        && value.ty().lanes().is_some()
        && match value.operation() {
            Opcode::Phi => true,
            Opcode::Select => value.operand(0).ty().lanes().is_none(),
            Opcode::InsertElement => lane_of(value).is_some(),
            _ => false,
        }
}

fn sources(link: Value<'_>) -> Vec<Value<'_>> {
    link.operands().filter(|operand| operand.ty() == link.ty()).collect()
}

struct Lanes<'m> {
    module: &'m Module<'m>,
    known: FxHashMap<(Value<'m>, u32), Value<'m>>,
}

impl<'m> Lanes<'m> {
    /// A scalar that is defined wherever the vector is.
    fn get(&mut self, vector: Value<'m>, index: u32) -> Value<'m> {
        if let Some(&known) = self.known.get(&(vector, index)) {
            return known;
        }
        let module = self.module;
        let lane = match vector.as_instruction().filter(|_| is_link(vector)) {
            None if vector.is_constant() => Builder::for_constants(module).extract_element(vector, index),
            None => Builder::after_definition(module, vector).extract_element(vector, index),
            Some(phi) if phi.opcode() == Opcode::Phi => {
                let lane = Builder::before(module, phi).phi(vector.ty().scalar());
                self.known.insert((vector, index), *lane);
                for (edge, incoming) in (0..).zip(phi.operands()) {
                    lane.add_incoming(self.get(incoming, index), phi.incoming_block(edge));
                }
                *lane
            }
            Some(select) if select.opcode() == Opcode::Select => {
                let [then, otherwise] = [1, 2].map(|operand| self.get(select.operand(operand), index));
                Builder::before(module, select).select(select.operand(0), then, otherwise)
            }
            Some(insertion) if lane_of(vector) == Some(index) => insertion.operand(1),
            Some(insertion) => self.get(insertion.operand(0), index),
        };
        self.known.insert((vector, index), lane);
        lane
    }
}
