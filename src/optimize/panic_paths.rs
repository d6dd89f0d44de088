//! Drops the parts of a panic that the handler never reads, before LLVM spends time on them.
//!
//! An argument that a function ignores is not computed, so its caller may come to ignore one of its
//! own. With a handler that ignores its message, this reaches all formatting code, and all source
//! locations, which would otherwise change a unit whenever a line above it is added.

use crate::ir;
use crate::llvm::{Attributed, Function, Instruction, Module, Opcode, Position, Value};
use rustc_hash::FxHashSet;

/// These make it undefined to pass poison.
const PROMISES: &[&str] = &["noundef", "dereferenceable", "dereferenceable_or_null"];

pub fn trim(module: &Module) {
    let mut sweeper = Sweeper::default();
    let mut pending: Vec<_> = module
        .definitions()
        .filter(|function| function.has("noreturn") && !function.has("optnone"))
        .collect();
    for function in &pending {
        let slots = function.instructions().filter(|instruction| instruction.opcode() == Opcode::Alloca);
        sweeper.release(slots.map(|slot| *slot).collect());
    }
    let mut handled = FxHashSet::default();
    while let Some(function) = pending.pop() {
        let is_by_value = |index| function.attribute(Position::Parameter(index), "byval").is_some();
        let ignored = (0..).zip(function.parameters()).filter(|&(index, parameter)| {
            !parameter.is_used() && !is_by_value(index) && handled.insert(parameter)
        });
        let ignored: Vec<u32> = ignored.map(|(index, _)| index).collect();
        if ignored.is_empty() || function.is_kernel() {
            continue;
        }
        allow_inlining(function);
        for call in function.calls() {
            let dropped = ignored.iter().map(|&index| {
                for promise in PROMISES {
                    function.remove_attribute(Position::Parameter(index), promise);
                    call.remove_attribute(Position::Parameter(index), promise);
                }
                let argument = call.operand(index);
                call.set_operand(index, argument.ty().poison());
                argument
            });
            sweeper.release(dropped.collect());
            if pending.last() != Some(&call.function()) {
                allow_inlining(call.function());
                pending.push(call.function());
            }
        }
    }
}

/// Panic helpers are kept out of line for the sake of their messages. Without those they are tiny.
fn allow_inlining(function: Function<'_>) {
    if function.has("noreturn") && function.has("noinline") && !function.has("optnone") {
        function.remove_attribute(Position::Function, "noinline");
        function.calls().into_iter().for_each(|call| call.remove_attribute(Position::Function, "noinline"));
    }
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
