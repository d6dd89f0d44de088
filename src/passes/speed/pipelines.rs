//! LLVM's own optimiser.
//!
//! ```llvm
//! ; before
//! %y = call i32 @twice(i32 21)
//! ; after
//! %y = i32 42
//! ```

use crate::cli::options::{Emit, OptLevel};
use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::ir::space;
use crate::llvm::{Attributed, Function, Module, Opcode, Value};
use crate::passes::PassContext;

pub fn default(module: &mut Module, context: &PassContext) -> Result<()> {
    let pipeline = match context.options.code.level {
        OptLevel::None => "default<O0>,elim-avail-extern,globaldce",
        OptLevel::Less => "default<O1>",
        OptLevel::Aggressive => "default<O3>",
        _ => "default<O2>",
    };
    context.run_llvm(module, pipeline)
}

/// Code that its compiler has optimised gets the pipeline that lld runs. On AMDGPU, a second round of
/// unrolling and inlining only adds spills.
pub fn default_or_lto(module: &mut Module, context: &PassContext) -> Result<()> {
    let level = context.options.code.level;
    let is_second_round =
        !matches!(level, OptLevel::None | OptLevel::Less) && !module.definitions().any(has_promotable_alloca);
    // The LTO passes lay out shared memory, after which no more of it can be linked in.
    let may_be_linked_again =
        context.options.files.emit.iter().any(|kind| matches!(kind, Emit::LlvmIr | Emit::LlvmBc))
            && module.variables().any(|variable| variable.address_space() == space::SHARED);
    if !is_second_round || may_be_linked_again {
        return default(module, context);
    }
    context.run_llvm(module, if level == OptLevel::Aggressive { "lto<O3>" } else { "lto<O2>" })
}

/// Whether it keeps a plain variable in an alloca, as no optimised function does.
pub fn has_promotable_alloca(function: Function<'_>) -> bool {
    let is_plain = |used: &PointerUse| match used.access {
        Access::Load | Access::Store => !used.is_volatile(),
        _ => used.instruction.as_call().is_some_and(|call| call.intrinsic().is_some()),
    };
    let is_variable = |alloca: Value| {
        let uses = pointer_uses::of(alloca, &[Opcode::AddrSpaceCast]);
        uses.iter().any(|used| used.access == Access::Load) && uses.iter().all(is_plain)
    };
    let entry = function.entry_block().into_iter().flat_map(|block| block.instructions());
    !function.has("optnone")
        && entry.filter(|one| one.opcode() == Opcode::Alloca).any(|alloca| is_variable(*alloca))
}

/// Folds in the code that passes have added to a unit since it was optimised.
pub fn clean_up(module: &mut Module, context: &PassContext) -> Result<()> {
    const OPTIMIZING: &str =
        "always-inline,function(sroa,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";
    if context.needs_cleanup.take() {
        context.run_llvm(module, if context.options.code.optimizes() { OPTIMIZING } else { "globaldce" })?;
    }
    Ok(())
}
