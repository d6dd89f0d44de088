//! Drops the parts of a panic that the handler never reads, before they are even loaded.
//!
//! An argument that a function ignores is not computed, so its caller may come to ignore one of its
//! own. With a handler that ignores its message, this reaches all formatting code, and all source
//! locations, which would otherwise change a unit whenever a line above it is added.

use crate::ir;
use crate::llvm::{Attributed, Call, Function, Instruction, Opcode, Position, Value};
use rustc_hash::FxHashSet;

/// These make it undefined to pass poison.
const PROMISES: &[&str] = &["noundef", "dereferenceable", "dereferenceable_or_null"];

/// The calls that may be panics: those of functions that never return.
pub fn calls_in(function: Function<'_>) -> Vec<(Call<'_>, Function<'_>)> {
    let ends = function
        .blocks()
        .filter_map(|block| block.last_instruction())
        .filter(|last| last.opcode() == Opcode::Unreachable);
    let calls = ends.filter_map(|end| end.previous()?.as_call()).filter(|call| call.argument_count() > 0);
    calls
        .filter_map(|call| Some((call, call.callee().as_function().filter(|callee| !callee.is_intrinsic())?)))
        .collect()
}

/// Each call comes with the definition that it will reach, which has itself been trimmed.
pub fn trim<'m>(function: Function<'m>, calls: &[(Call<'m>, Function<'m>)]) {
    if function.has("optnone") {
        return;
    }
    let mut dropped = Vec::new();
    for &(call, callee) in
        calls.iter().filter(|(call, callee)| call.signature() == callee.content_type() && !callee.is_kernel())
    {
        for (index, _) in (0..)
            .zip(callee.parameters())
            .filter(|&(index, parameter)| !parameter.is_used() && callee.by_value(index).is_none())
        {
            for promise in PROMISES {
                callee.remove_attribute(Position::Parameter(index), promise);
                call.remove_attribute(Position::Parameter(index), promise);
            }
            dropped.push(call.operand(index));
            call.set_operand(index, call.operand(index).ty().poison());
        }
        if !callee.has("noinline") {
            call.remove_attribute(Position::Function, "noinline");
        }
    }
    if function.has("noreturn") {
        // Panic helpers are kept out of line for the sake of their messages. Without those they are tiny.
        if !dropped.is_empty() {
            function.remove_attribute(Position::Function, "noinline");
        }
        dropped
            .extend(function.instructions().filter(|slot| slot.opcode() == Opcode::Alloca).map(|slot| *slot));
    }
    Sweeper::default().release(dropped);
}

#[derive(Default)]
struct Sweeper<'m> {
    /// No instruction is made meanwhile, so none can take an erased one's address.
    erased: FxHashSet<Value<'m>>,
}

impl<'m> Sweeper<'m> {
    /// Erases those of `values` that nothing observes any more, and so on for their operands.
    fn release(&mut self, mut values: Vec<Value<'m>>) {
        while let Some(value) = values.pop() {
            let Some(instruction) =
                Some(value).filter(|value| !self.erased.contains(value)).and_then(Value::as_instruction)
            else {
                continue;
            };
            let dead = if !value.is_used() && is_pure(instruction) {
                vec![instruction]
            } else {
                writers_of_unread_slot(value.base_pointer()).unwrap_or_default()
            };
            for instruction in dead {
                if self.erased.insert(*instruction) {
                    values
                        .extend(instruction.operands().filter(|operand| operand.as_instruction().is_some()));
                    instruction.erase();
                }
            }
        }
    }
}

fn is_pure(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::Call | Opcode::NextArgument | Opcode::ReadModifyWrite | Opcode::CompareExchange => false,
        Opcode::Load => is_plain(instruction),
        _ => !instruction.is_terminator(),
    }
}

fn is_plain(access: Instruction<'_>) -> bool {
    !access.is_volatile() && !access.is_atomic()
}

/// The instructions that write a stack slot, if nothing else is done with it.
fn writers_of_unread_slot(slot: Value<'_>) -> Option<Vec<Instruction<'_>>> {
    (slot.operation() == Opcode::Alloca).then_some(())?;
    let (mut pointers, mut writers) = (vec![slot], Vec::new());
    while let Some(pointer) = pointers.pop() {
        for user in pointer.users().into_iter().filter_map(Value::as_instruction) {
            let only_writes = match (user.opcode(), user.as_call()) {
                (Opcode::ElementPointer | Opcode::AddressSpaceCast, _) => {
                    pointers.push(*user);
                    continue;
                }
                (Opcode::Store, _) => user.operand(0) != pointer && is_plain(user),
                (_, Some(call)) if ir::is_memory_intrinsic(call) => {
                    call.operand(1) != pointer && call.operand(3).is_zero()
                }
                (_, Some(call)) => call.intrinsic().is_some_and(|name| name.starts_with("lifetime.")),
                _ => false,
            };
            only_writes.then(|| writers.push(user))?;
        }
    }
    Some(writers)
}
