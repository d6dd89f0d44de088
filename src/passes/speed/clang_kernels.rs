//! Keeps what clang's optimiser has decided for a kernel. A second round would unroll its loops again,
//! which costs time to compile and registers to run.
//!
//! ```llvm
//! ; before
//! define ptx_kernel void @alone() { … }
//! define ptx_kernel void @caller() { … br label %loop … call void @elsewhere() }
//! ; after
//! define ptx_kernel void @alone() "ptx-link-clang"="finished" { … }
//! define ptx_kernel void @caller() "ptx-link-clang" { … br label %loop, !llvm.loop !disable_nonforced … }
//! ```

use super::pipelines::has_promotable_alloca;
use crate::ir::{cfg::Cfg, producer};
use crate::llvm::{Attributed, Function, Global, Instruction, Module, Position};
use crate::passes::{LoadedFunction, PassContext};

const MARK: &str = "ptx-link-clang";
const FINISHED: &str = "finished";

pub fn is_from_clang(function: Function<'_>) -> bool {
    function.has(MARK)
}

/// Whether the link has given the optimiser nothing new to work with.
pub fn is_finished(function: Function<'_>) -> bool {
    // A pass may have moved the body to another function, and left this one to call it.
    function.is_kernel()
        && function.text_attribute(MARK).is_some_and(|state| state == FINISHED)
        && is_self_contained(function)
}

pub fn run(&LoadedFunction { module, function, .. }: &LoadedFunction, context: &PassContext) {
    if !function.is_kernel() || producer::clang_version(module).is_none() {
        return;
    }
    // For ThinLTO, clang leaves the loop passes to the linker.
    let is_thin =
        module.integer_flag("EnableSplitLTOUnit").is_some() && module.integer_flag("ThinLTO").is_none();
    let options = &context.options.code;
    let is_optimized = !is_thin && !function.has("optnone") && !has_promotable_alloca(function);
    let is_settled = is_optimized && !options.fma && !options.flushes_denormals();
    let has_outside_constants = || {
        let variables = function.references().addresses.into_iter().filter_map(|global| global.as_variable());
        variables.into_iter().any(|variable| variable.is_declaration() && variable.is_global_constant())
    };
    let is_finished = is_settled && is_self_contained(function) && !has_outside_constants();
    let state = module.context().string_attribute(MARK, if is_finished { FINISHED } else { "" });
    function.add_attribute(Position::Function, state);
    if is_settled && !is_finished {
        settle_loops(module, function);
    }
}

fn is_self_contained(function: Function<'_>) -> bool {
    function.references().calls.into_iter().all(stays_a_call)
}

fn stays_a_call(callee: Global<'_>) -> bool {
    callee.as_function().is_some_and(|callee| match callee.is_intrinsic() {
        true => callee.name() != "llvm.nvvm.reflect",
        false => callee.has("noinline"),
    })
}

/// A loop with a call to inline is left open, since clang could not tell what it would become.
fn settle_loops<'m>(module: &'m Module, function: Function<'m>) {
    let cfg = Cfg::of(function);
    // These read a register, and change nothing for a loop.
    let is_plain = |callee: Global| stays_a_call(callee) || callee.name().starts_with("__ockl_get_");
    let is_final =
        |one: Instruction| one.as_call().and_then(|call| call.callee().as_global()).is_none_or(is_plain);
    let is_settled: Vec<_> = cfg.blocks.iter().map(|block| block.instructions().all(is_final)).collect();
    for (latch, successors) in cfg.successors.iter().enumerate() {
        let branch = cfg.blocks[latch].terminator();
        let is_settled_header = |&header: &usize| {
            cfg.dominators.dominates(header, latch)
                && is_settled[header]
                && cfg.blocks_before([latch], header).into_iter().all(|block| is_settled[block])
        };
        let says_how_to_unroll = module.loop_properties(branch).iter().any(|name| name.contains(".unroll."));
        if !says_how_to_unroll && successors.iter().any(is_settled_header) {
            module.set_loop_id(branch, module.loop_id("llvm.loop.disable_nonforced"));
        }
    }
}
