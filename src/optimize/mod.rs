//! LLVM's pipeline, and the passes of our own around it.

pub mod formatters;
pub mod panic_paths;

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Machine, Module, Position};
use crate::options::{Code, OptLevel};

/// The little that is done to the whole program, so that units hold only what can run.
pub fn program(
    module: &mut Module,
    machine: &Machine,
    options: &Code,
    uses_device_library: bool,
) -> Result<()> {
    let mut passes = Vec::new();
    if options.optimizes() {
        mark_for_size(module, options.level);
        passes.extend(module.has_debug_info().then_some("strip-nonlinetable-debuginfo"));
    } else if uses_device_library {
        // Device libraries choose their code for each GPU at compile time, and the rest cannot be compiled.
        passes.push("function(instsimplify,simplifycfg)");
    }
    passes.push("globaldce");
    Ok(machine.run_passes(module, &passes.join(","))?)
}

/// LLVM reads these attributes at any level, and from version 23 has no levels for size.
fn mark_for_size(module: &Module, level: OptLevel) {
    let attributes: &[&str] = match level {
        OptLevel::Size => &["optsize"],
        OptLevel::MinimumSize => &["optsize", "minsize"],
        _ => return,
    };
    for function in module.definitions().filter(|function| !function.has("optnone")) {
        attributes
            .iter()
            .for_each(|name| function.add_attribute(Position::Function, module.context().attribute(name, 0)));
    }
}

pub fn usual_pipeline(level: OptLevel) -> &'static str {
    match level {
        OptLevel::None => "default<O0>,elim-avail-extern,globaldce",
        OptLevel::Less => "default<O1>",
        OptLevel::Aggressive => "default<O3>",
        _ => "default<O2>",
    }
}

/// Folds in the code that was added to a unit after it was optimised.
pub fn tidy(module: &mut Module, machine: &Machine, options: &Code) -> Result<()> {
    let pipeline = match options.optimizes() {
        true => "always-inline,function(sroa,instcombine<no-verify-fixpoint>,simplifycfg),globaldce",
        false => "globaldce",
    };
    Ok(machine.run_passes(module, pipeline)?)
}
