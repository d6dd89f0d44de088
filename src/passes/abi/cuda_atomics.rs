//! CUDA's `atomicAdd` and its kin are relaxed, and atomic on one GPU. Up to version 22, clang writes them as
//! `seq_cst` for the whole system, and relies on its back end to ignore that.
//!
//! ```llvm
//! ; before
//! atomicrmw add ptr %p, i32 1 seq_cst
//! ; after
//! atomicrmw add ptr %p, i32 1 syncscope("device") monotonic
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, producer};
use crate::llvm::{Instruction, Module, Opcode, Ordering};
use crate::passes::{LoadedFunction, PassContext};

const TAG: &str = "ptx-link.cuda-atomic";

/// Only tags them, since the optimiser must move no access past one, as it did not in clang.
pub fn tag(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    let Some(clang) = producer::cuda_clang_version(module) else { return };
    for atomic in function.instructions().filter(|one| one.ordering() == Ordering::SeqCst) {
        let last_clang = match atomic.opcode() {
            Opcode::AtomicRMW => 22,
            Opcode::AtomicCmpXchg => 20,
            _ => continue,
        };
        if clang <= last_clang && !atomic.to_text().contains(" syncscope(") {
            module.set_tag(atomic, TAG);
        }
    }
}

/// One that adds floats may also flush denormals, as CUDA's does.
pub fn is_tagged<'m>(module: &'m Module, atomic: Instruction<'m>) -> bool {
    module.has_tag(atomic, TAG)
}

pub fn relax(module: &mut Module, context: &PassContext) -> Result<()> {
    for atomic in ir::instructions(module).filter(|&one| one.is_atomic() && is_tagged(module, one)) {
        atomic.set_monotonic();
        module.set_sync_scope(atomic, "device", context.llvm);
    }
    Ok(())
}
