//! LLVM's `GlobalsAA` takes a call to leave a private static alone if the callee never names it. But a
//! callee that takes or releases a lock lets other threads read and write it. The analysis gives up on a
//! function with inline assembly, even if that is empty.
//!
//! ```llvm
//! ; before
//! %ready = load atomic i32, ptr @is_ready acquire
//! ; after
//! call void asm sideeffect "", ""() memory(none)
//! %ready = load atomic i32, ptr @is_ready acquire
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Assembly, Attributed, Builder, Function, Instruction, Module, Position};
use crate::passes::PassContext;

/// The analysis gives up on these too.
const BARRIERS: &[&str] = &["nvvm.bar", "amdgcn.s.barrier"];

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    if !module.variables().any(|variable| variable.is_local() && !variable.is_global_constant()) {
        return Ok(());
    }
    let context = module.context();
    let is_ordered = |one: &Instruction| {
        (one.ordering().acquires() || one.ordering().releases()) && !one.is_single_thread()
    };
    let has_barrier = |function: Function| function.instructions().any(|one| one.calls_intrinsic(BARRIERS));
    for function in module.definitions().filter(|function| !function.is_kernel()) {
        let ordered: Vec<_> = function.instructions().filter(is_ordered).collect();
        if ordered.is_empty() || has_barrier(function) {
            continue;
        }
        for instruction in ordered {
            let nothing = Assembly { text: "", constraints: "", has_side_effects: true };
            let call = Builder::before(module, instruction).assembly(nothing, context.void_type(), &[]);
            for name in ["memory", "nounwind"] {
                call.add_attribute(Position::Function, context.attribute(name, 0));
            }
        }
    }
    Ok(())
}
