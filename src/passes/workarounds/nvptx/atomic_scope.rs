//! The back end leaves the scope off most atomic instructions, which makes them atomic on one GPU only.
//! The IR's default scope is the system. Which instructions an atomic becomes, and in which address space,
//! is known only in the PTX, so the scope is added there; this marks those that are to go without.
//!
//! ```llvm
//! ; before
//! atomicrmw add ptr %p, i32 1 monotonic
//! atomicrmw add ptr %q, i32 1 syncscope("device") monotonic
//! ; after
//! atomicrmw add ptr %p, i32 1 monotonic ; becomes atom.sys.add
//! call void asm sideeffect "// scope: one GPU"
//! atomicrmw add ptr %q, i32 1 syncscope("device") monotonic
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Assembly, Builder, Instruction, Module, Opcode};
use crate::passes::PassContext;
use crate::target::nvptx::{Nvptx, atomics};

/// Older GPUs have no atomics that the host takes part in.
const FIRST_WITH_SCOPES: u32 = 60;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    if context.vendor::<Nvptx>().sm < FIRST_WITH_SCOPES {
        return Ok(());
    }
    let is_update = |one: &Instruction| matches!(one.opcode(), Opcode::AtomicRMW | Opcode::AtomicCmpXchg);
    let (mut narrow, mut has_system_scope) = (Vec::new(), false);
    for function in module.definitions().filter(|function| function.instructions().any(|one| is_update(&one)))
    {
        // LLVM 19's C API cannot tell an instruction's scope.
        let text = function.to_text();
        let lines =
            text.lines().filter(|line| line.contains(" = atomicrmw ") || line.contains(" = cmpxchg "));
        for (update, line) in function.instructions().filter(is_update).zip(lines) {
            if line.contains(" syncscope(") {
                narrow.push(update);
            } else {
                has_system_scope = true;
            }
        }
    }
    if has_system_scope {
        atomics::ask_for_system_scope(module);
        let mark = Assembly { text: atomics::NARROW_MARK, constraints: "", has_side_effects: true };
        for update in narrow {
            Builder::before(module, update).assembly(mark, module.context().void_type(), &[]);
        }
    }
    Ok(())
}
