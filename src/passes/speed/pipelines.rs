//! LLVM's own optimiser.
//!
//! ```llvm
//! ; before
//! %y = call i32 @twice(i32 21)
//! ; after
//! %y = i32 42
//! ```

use super::clang_kernels::{is_finished, is_from_clang};
use crate::cli::options::{Emit, OptLevel};
use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::ir::space;
use crate::llvm::{Attributed, Function, Module, Opcode, Position, Value};
use crate::passes::PassContext;

/// An attribute of a function in which a pass has removed what held up its compiler's optimiser.
const REOPENED: &str = "ptx-link-reopened";
/// In instructions. A larger function has no registers left for arrays, and would take its unit long.
const LARGEST_REOPENED: usize = 10_000;

/// Whether a function is still to be optimised.
pub fn is_open(function: Function<'_>) -> bool {
    !function.has("optnone") && !is_finished(function)
}

/// Applies `rewrite` to a unit that is worth more optimising, and returns the functions that it changed.
pub fn reopen<'m>(module: &'m Module, rewrite: impl Fn(&'m Module, Function<'m>) -> bool) -> Vec<String> {
    if module.definitions().any(|function| function.instructions().nth(LARGEST_REOPENED).is_some()) {
        return Vec::new();
    }
    let mut changed = Vec::new();
    for function in module.definitions().filter(|&function| is_open(function) && rewrite(module, function)) {
        function.add_attribute(Position::Function, module.context().string_attribute(REOPENED, ""));
        changed.push(function.name());
    }
    changed
}

pub fn default(module: &mut Module, context: &PassContext) -> Result<()> {
    let pipeline = match context.options.code.level {
        OptLevel::None => "default<O0>,elim-avail-extern,globaldce",
        OptLevel::Less => "default<O1>",
        OptLevel::Aggressive => "default<O3>",
        _ => "default<O2>",
    };
    let finished: Vec<_> =
        module.definitions().filter(|&function| is_finished(function)).map(|kernel| kernel.name()).collect();
    if finished.is_empty() {
        return context.run_llvm(module, pipeline);
    }
    if finished.len() < module.definitions().count() {
        with_optnone(module, &finished, |module| context.run_llvm(module, pipeline))?;
    }
    context.run_llvm(module, &["elim-avail-extern,globaldce", context.target.facts().last_passes].concat())
}

/// Keeps LLVM's passes off some kernels.
fn with_optnone(
    module: &mut Module,
    kernels: &[String],
    work: impl FnOnce(&mut Module) -> Result<()>,
) -> Result<()> {
    // `optnone` needs `noinline`, and cannot go with the attributes for size. Nothing inlines a kernel.
    const ADDED: [&str; 2] = ["noinline", "optnone"];
    let is_plain =
        |kernel: &Function| !["optsize", "minsize", "alwaysinline"].iter().any(|name| kernel.has(name));
    for kernel in kernels.iter().filter_map(|name| module.function(name)).filter(is_plain) {
        ADDED
            .iter()
            .for_each(|name| kernel.add_attribute(Position::Function, module.context().attribute(name, 0)));
    }
    work(module)?;
    for kernel in kernels.iter().filter_map(|name| module.function(name)) {
        ADDED.iter().for_each(|name| kernel.remove_attribute(Position::Function, name));
    }
    Ok(())
}

/// Code that rustc has optimised gets the pipeline that lld runs, unless a pass has reopened it.
/// On AMDGPU, a second round of unrolling
/// and inlining only adds spills. That pipeline lacks the passes that fold OpenCL's and HIP's block sizes.
pub fn default_or_lto(module: &mut Module, context: &PassContext) -> Result<()> {
    let level = context.options.code.level;
    let is_second_round = !matches!(level, OptLevel::None | OptLevel::Less)
        && !module.definitions().any(|function| {
            is_from_clang(function) || function.has(REOPENED) || has_promotable_alloca(function)
        });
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
