//! Drops Rust's formatting code from a program that builds messages but never prints one.
//!
//! A message holds the addresses of its arguments' `fmt` functions, which only `core::fmt` calls. If
//! nothing that can run makes such a call, the addresses stay distinct and the code goes. No value
//! that a debugger shows is lost, so this suits unoptimised builds, which are mostly that code.
//!
//! ```llvm
//! ; before
//! store ptr @"<usize as Display>::fmt", ptr %argument
//! ; after
//! store ptr inttoptr (i64 1234567 to ptr), ptr %argument
//! ```

use crate::diagnostics::Result;
use crate::diagnostics::demangle;
use crate::ir;
use crate::llvm::{Builder, Cast, Global, Module};
use crate::passes::{PassContext, ProgramState};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

/// A value and a `Formatter`.
const PARAMETER_COUNT: u32 = 2;

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let is_all_the_code = state.objects.is_empty() && context.options.symbols.allow_undefined.is_empty();
    if is_all_the_code {
        drop_uncalled(module);
    }
    Ok(())
}

fn drop_uncalled(module: &Module) {
    let formatters: FxHashSet<_> = module.globals().filter(|&global| is_formatter(global)).collect();
    if formatters.is_empty() {
        return;
    }
    let roots = module.globals().filter(|global| !global.is_local() && !global.is_declaration());
    let (kernels, exports): (Vec<_>, Vec<_>) = roots.partition(|root| root.is_kernel());
    if exports.iter().any(|export| export.as_variable().is_none()) {
        return;
    }
    let mut live = ir::reach(kernels, |references| {
        let addresses = references.addresses.into_iter().filter(|address| !formatters.contains(address));
        references.calls.into_iter().chain(addresses).collect()
    });
    live.extend(ir::reach(exports, |references| references.all().collect()));
    let instructions = live.iter().filter_map(|global| global.as_function()).flat_map(|f| f.instructions());
    let mut calls = instructions.filter_map(|instruction| instruction.as_call());
    if calls.any(|call| call.argument_count() == PARAMETER_COUNT && call.is_indirect()) {
        return;
    }
    let builder = Builder::for_constants(module);
    for formatter in formatters.difference(&live) {
        let address = xxh3_64(demangle(&formatter.name()).as_bytes()) >> 33 | 1;
        let address = module.context().integer_type(64).integer(address);
        formatter.replace_at_commit(builder.cast(Cast::IntToPtr, address, formatter.ty()));
    }
}

fn is_formatter(global: Global<'_>) -> bool {
    let is_candidate = global.is_local()
        && global.as_function().is_some_and(|function| function.parameter_count() == PARAMETER_COUNT);
    let name = is_candidate.then(|| global.name()).filter(|name| name.contains("3fmt"));
    name.map(|name| demangle(&name)).is_some_and(|name| {
        name.ends_with(">::fmt")
            && [" as core::fmt::", "<impl core::fmt::"].iter().any(|of| name.contains(of))
    })
}
