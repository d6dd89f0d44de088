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
use crate::ir::{ssa, walk};
use crate::llvm::{Builder, Function, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    pipelines::reopen(module, split);
    Ok(())
}

/// Returns whether it changed anything.
fn split<'m>(module: &'m Module, function: Function<'m>) -> bool {
    // Narrower lanes share a register.
    let is_wide = |one: &Instruction| {
        one.ty().lanes().is_some() && one.ty().scalar().primitive_bits().is_multiple_of(32)
    };
    let phis: Vec<_> =
        function.instructions().filter(|one| one.opcode() == Opcode::Phi).filter(is_wide).collect();
    let (mut seen, mut has_changed) = (FxHashSet::default(), false);
    for phi in phis {
        if !seen.contains(&*phi) {
            let neighbours =
                |link: Value<'m>| sources(link).into_iter().chain(link.users()).filter(|&one| is_link(one));
            let web: Vec<_> = walk::reachable([*phi], neighbours).collect();
            seen.extend(web.iter().copied());
            has_changed |= split_web(module, &web);
        }
    }
    has_changed
}

/// Replaces vectors that pass lanes to each other, if only single lanes are taken from them.
fn split_web<'m>(module: &'m Module, web: &[Value<'m>]) -> bool {
    let users = web.iter().flat_map(|link| link.users()).filter(|&user| !is_link(user));
    let extraction = |user: Value<'m>| {
        Some((user.as_instruction().filter(|user| user.opcode() == Opcode::ExtractElement)?, lane_of(user)?))
    };
    let Some(extractions) = users.map(extraction).collect::<Option<Vec<_>>>() else { return false };
    if ssa::is_circular(web, sources)
        || web.iter().flat_map(|&link| sources(link)).any(Value::is_constant_expression)
    {
        return false;
    }
    let mut lanes = Lanes { module, known: FxHashMap::default() };
    // A lane may be another of the extractions, so each gets a stand-in before any is replaced.
    let stand_in = |&(extraction, index): &(Instruction<'m>, u32)| {
        let lane = lanes.get(extraction.operand(0), index);
        Builder::before(module, extraction).freeze(lane).as_instruction().expect("LLVM does not fold it")
    };
    let stand_ins: Vec<_> = extractions.iter().map(stand_in).collect();
    for ((extraction, _), stand_in) in extractions.into_iter().zip(&stand_ins) {
        extraction.replace_with(**stand_in);
    }
    for stand_in in stand_ins.into_iter().filter(|one| one.operand(0) != **one) {
        stand_in.replace_with(stand_in.operand(0));
    }
    web.iter().filter_map(|link| link.as_instruction()).for_each(Instruction::erase);
    true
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

/// The vectors that a link takes lanes from. Any other value has none.
fn sources(link: Value<'_>) -> Vec<Value<'_>> {
    link.operands().filter(|operand| is_link(link) && operand.ty() == link.ty()).collect()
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
