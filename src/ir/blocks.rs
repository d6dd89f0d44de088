//! Cuts blocks, to put new control flow into them.

use crate::llvm::{Block, Builder, Instruction, Module, Value};

/// Moves what comes before `at` to a new block, which takes over the predecessors. Returns that block,
/// which has no terminator yet.
pub fn cut_before<'m>(module: &'m Module, at: Instruction<'m>) -> Block<'m> {
    let tail = at.block();
    let head = tail.insert_before(module);
    for instruction in tail.instructions().take_while(|&instruction| instruction != at).collect::<Vec<_>>() {
        instruction.move_to_end(module, head);
    }
    for predecessor in tail.predecessors() {
        predecessor.replace_successor(tail, head);
    }
    head
}

/// Runs `instruction` only if `condition` is false. Otherwise, the code that `build` adds runs, and gives
/// the result. It may add blocks, and returns a builder at the end of its last.
pub fn add_alternative<'m>(
    module: &'m Module,
    instruction: Instruction<'m>,
    condition: Value<'m>,
    build: impl FnOnce(Builder<'m>) -> (Builder<'m>, Value<'m>),
) {
    let (head, tail) = (cut_before(module, instruction), instruction.block());
    let [alternative, usual] = [(); 2].map(|()| tail.insert_before(module));
    Builder::at_end(module, head).cond_br(condition, alternative, usual);
    let (end, other_result) = build(Builder::at_end(module, alternative));
    end.br(tail);
    if instruction.is_used() {
        let result = Builder::before(module, instruction).phi(instruction.ty());
        instruction.replace_all_uses_with(*result);
        result.add_incoming(other_result, end.block());
        result.add_incoming(*instruction, usual);
    }
    instruction.move_to_end(module, usual);
    Builder::at_end(module, usual).br(tail);
}
