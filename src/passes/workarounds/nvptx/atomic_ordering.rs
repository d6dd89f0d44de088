//! Gives atomic operations their ordering where the back end would drop it, or give up.
//!
//! ```llvm
//! ; before
//! %old = atomicrmw add ptr %p, i32 1 acq_rel
//! ; after
//! fence acq_rel
//! %old = atomicrmw add ptr %p, i32 1 monotonic
//! fence acq_rel
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Instruction, Module, Opcode, Ordering};
use crate::passes::PassContext;
use crate::target::nvptx::Nvptx;

/// Older GPUs have no ordered accesses, and only `membar` for a fence.
const FIRST_WITH_MEMORY_MODEL: u32 = 70;

/// The first LLVM that orders this operation by itself.
fn first_llvm_for(opcode: Opcode) -> u32 {
    match opcode {
        Opcode::AtomicRMW => 23,
        Opcode::AtomicCmpXchg => 21,
        _ => 20,
    }
}

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let (sm, llvm_major) = (context.vendor::<Nvptx>().sm, context.llvm.version.major);
    let is_native = |opcode| sm >= FIRST_WITH_MEMORY_MODEL && llvm_major >= first_llvm_for(opcode);
    let fence = |builder: Builder, ordering| {
        if is_native(Opcode::Fence) {
            builder.fence(ordering, false);
        } else {
            builder.call_named(module, "llvm.nvvm.membar.sys", module.context().void_type(), &[]);
        }
    };
    let is_ordered =
        |instruction: &Instruction| instruction.ordering().acquires() || instruction.ordering().releases();
    let ordered: Vec<_> = ir::instructions(module).filter(is_ordered).collect();
    for instruction in ordered {
        let (opcode, ordering) = (instruction.opcode(), instruction.ordering());
        // Optimising is over, so an order within one thread needs no instruction.
        let is_needed = !instruction.is_single_thread();
        if is_needed && is_native(opcode) {
            continue;
        }
        if is_needed && (ordering.releases() || opcode == Opcode::Fence) {
            let strength = if ordering == Ordering::SeqCst { ordering } else { Ordering::AcqRel };
            fence(Builder::before(module, instruction), strength);
        }
        if opcode == Opcode::Fence {
            instruction.erase();
            continue;
        }
        if is_needed && ordering.acquires() && opcode != Opcode::Store {
            fence(Builder::after(module, instruction), Ordering::AcqRel);
        }
        instruction.set_monotonic();
    }
    Ok(())
}
