//! Only the vector unit compares floats, or orders 64-bit integers. When all threads compare the same values, an
//! `s_and` turns the result into the SCC for a `select`. If a branch shares that `s_and`, the back end removes it as
//! needless, and the `select` reads whatever set SCC before. So such a branch gets a comparison of its own.
//!
//! ```llvm
//! ; before
//! %is_past = icmp sgt i64 %k, %n
//! %bound = select i1 %is_past, i64 0, i64 %n
//! br i1 %is_past, label %next, label %inner
//! ; after, where %copy is an opaque copy of %n
//! %again = icmp sgt i64 %k, %copy
//! br i1 %again, label %next, label %inner
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::cfg::Cfg;
use crate::llvm::{Builder, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;
use std::cell::LazyCell;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for function in module.definitions() {
        let cfg = LazyCell::new(|| Cfg::of(function));
        for test in function.instructions().filter(|&test| needs_vector_unit(test)).collect::<Vec<_>>() {
            let is_shared = LazyCell::new(|| may_select(test));
            for branch in through_negations(*test).into_iter().filter(|&user| is_branch(user)) {
                if guards_loop(&cfg, branch) || *is_shared {
                    let condition =
                        branch.operands().find(|operand| operand.ty() == test.ty()).expect("it uses one");
                    branch.replace_operand(condition, repeat(module, condition, test, branch));
                }
            }
        }
    }
    Ok(())
}

/// Just before a loop, the back end adds `select`s of its own to count the turns.
fn guards_loop<'m>(cfg: &Cfg<'m>, branch: Instruction<'m>) -> bool {
    let Some(guard) = cfg.number(branch.block()) else { return false };
    let is_header = |block: usize| block > guard && cfg.predecessors[block].iter().any(|&from| from >= block);
    let is_preheader = |block: usize| matches!(cfg.successors[block][..], [next] if is_header(next));
    cfg.successors[guard].iter().any(|&block| is_header(block) || is_preheader(block))
}

fn needs_vector_unit(test: Instruction<'_>) -> bool {
    let is_wide = || test.operand(0).ty().integer_bits().is_none_or(|bits| bits > 32);
    test.ty().lanes().is_none()
        && match test.opcode() {
            Opcode::FCmp => true,
            Opcode::ICmp => test.equality().is_none() && is_wide(),
            _ => test.calls_intrinsic(&["is.fpclass.", "amdgcn.class."]),
        }
}

fn is_branch(instruction: Instruction<'_>) -> bool {
    instruction.is_terminator() && !matches!(instruction.opcode(), Opcode::Ret | Opcode::Invoke)
}

/// The users of a condition, and of its `freeze` or its negation in place of those.
fn through_negations(condition: Value<'_>) -> Vec<Instruction<'_>> {
    let users = condition.users().into_iter().filter_map(Value::as_instruction);
    let onward = |user: Instruction<'_>| match user.opcode() {
        Opcode::Freeze => true,
        Opcode::Xor => user.operand(1).is_constant(),
        _ => false,
    };
    users.flat_map(|user| if onward(user) { through_negations(*user) } else { vec![user] }).collect()
}

/// Whether the same comparison may choose a value: by a `select`, or in an intrinsic such as `llvm.umin`.
fn may_select(test: Instruction<'_>) -> bool {
    let chooses = |test: Instruction| through_negations(*test).into_iter().any(|user| !is_branch(user));
    let compared: Vec<_> = test.operands().take(2).filter(|operand| !operand.is_constant()).collect();
    let users = compared.iter().map(|value| value.users()).min_by_key(Vec::len).unwrap_or_default();
    users.into_iter().filter_map(Value::as_instruction).any(|user| {
        compared.iter().all(|value| user.operands().any(|operand| operand == *value))
            && if needs_vector_unit(user) { chooses(user) } else { user.calls_intrinsic(&[""]) }
    })
}

/// Computes `condition` from a new copy of `test`.
fn repeat<'m>(
    module: &'m Module,
    condition: Value<'m>,
    test: Instruction<'m>,
    user: Instruction<'m>,
) -> Value<'m> {
    let step = condition.as_instruction().expect("it leads to the comparison");
    let copy = Builder::before(module, user).copy_of(step);
    if step != test {
        copy.set_operand(0, repeat(module, step.operand(0), test, copy));
    } else {
        let is_second = test.opcode() != Opcode::Call && !test.operand(1).is_constant();
        opaque::hide_operand(module, copy, is_second.into());
    }
    *copy
}
