//! Drops the parts of a panic that the handler never reads, before they are even loaded.
//!
//! An argument that a function ignores is not computed, so its caller may come to ignore one of its
//! own. With a handler that ignores its message, this reaches all formatting code, and all source
//! locations, which would otherwise change a unit whenever a line above it is added.
//!
//! ```llvm
//! ; before
//! call void @panic_bounds_check(i64 %index, i64 %length, ptr @location)
//! ; after
//! call void @panic_bounds_check(i64 poison, i64 poison, ptr poison)
//! ```

use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::llvm::{Attributed, Call, Function, Instruction, Opcode, Position, Value};
use crate::passes::{LoadedFunction, PassContext};

/// These make it undefined to pass poison.
const UB_IMPLYING_ATTRIBUTES: &[&str] = &["noundef", "dereferenceable", "dereferenceable_or_null"];

/// The calls that may be panics: those of functions that never return.
pub fn noreturn_calls(function: Function<'_>) -> Vec<(Call<'_>, Function<'_>)> {
    let ends = function
        .blocks()
        .filter_map(|block| block.last_instruction())
        .filter(|last| last.opcode() == Opcode::Unreachable);
    let calls = ends.filter_map(|end| end.previous()?.as_call()).filter(|call| call.argument_count() > 0);
    calls
        .filter_map(|call| Some((call, call.callee().as_function().filter(|callee| !callee.is_intrinsic())?)))
        .collect()
}

pub fn run(&LoadedFunction { function, noreturn_calls: ref calls, .. }: &LoadedFunction, _: &PassContext) {
    if function.has("optnone") {
        return;
    }
    let mut dropped = Vec::new();
    for &(call, callee) in
        calls.iter().filter(|(call, callee)| call.signature() == callee.value_type() && !callee.is_kernel())
    {
        for (index, _) in (0..)
            .zip(callee.parameters())
            .filter(|&(index, parameter)| !parameter.is_used() && callee.byval_type(index).is_none())
        {
            for attribute in UB_IMPLYING_ATTRIBUTES {
                callee.remove_attribute(Position::Parameter(index), attribute);
                call.remove_attribute(Position::Parameter(index), attribute);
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
    erase_dead(dropped);
}

/// Erases those of `values` that nothing observes any more, and so on for their operands.
fn erase_dead(mut values: Vec<Value<'_>>) {
    while let Some(value) = values.pop() {
        let Some(instruction) = value.as_instruction().filter(|instruction| !instruction.is_erased()) else {
            continue;
        };
        let dead = if !value.is_used() && is_pure(instruction) {
            vec![instruction]
        } else {
            writers_of_unread_alloca(value.underlying_object())
        };
        for instruction in dead {
            values.extend(instruction.operands().filter(|operand| operand.as_instruction().is_some()));
            instruction.erase();
        }
    }
}

fn is_pure(instruction: Instruction<'_>) -> bool {
    match instruction.opcode() {
        Opcode::Call | Opcode::VAArg | Opcode::AtomicRMW | Opcode::AtomicCmpXchg => false,
        Opcode::Load => !instruction.is_volatile() && !instruction.is_atomic(),
        _ => !instruction.is_terminator(),
    }
}

/// The instructions that write an alloca, if nothing else is done with it.
fn writers_of_unread_alloca(object: Value<'_>) -> Vec<Instruction<'_>> {
    if object.operation() != Opcode::Alloca {
        return Vec::new();
    }
    let uses = pointer_uses::of(object, &[Opcode::GetElementPtr, Opcode::AddrSpaceCast]);
    let only_writes = |used: &PointerUse| {
        matches!(used.access, Access::Store | Access::CopyTo | Access::Lifetime) && used.is_simple()
    };
    if uses.iter().all(only_writes) { uses.iter().map(|used| used.instruction).collect() } else { Vec::new() }
}
