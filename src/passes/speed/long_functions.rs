//! The AMDGPU back end's time grows with the square of a function's branches, and an unoptimised frame
//! can outgrow the stack. So at `-O0` long functions are simplified, with what they call, and no others.
//!
//! ```llvm
//! ; before
//! %slot = alloca i32
//! store i32 %x, ptr %slot
//! %y = load i32, ptr %slot
//! ; after
//! %y = i32 %x
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, Module, Position};
use crate::passes::PassContext;

/// In instructions.
pub const LONG_FUNCTION: usize = 5000;
const SIMPLIFY: &str = "cgscc(inline,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    correlated-propagation,simplifycfg)),globaldce";
const HANDS_OFF: [&str; 2] = ["optnone", "noinline"];

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let long: Vec<_> = module
        .definitions()
        .filter(|function| !function.has("optnone") && function.instructions().nth(LONG_FUNCTION).is_some())
        .map(|function| *function)
        .collect();
    if long.is_empty() {
        return Ok(());
    }
    let chosen = ir::reach(long, |references| references.calls);
    let mut added = Vec::new();
    for function in module.definitions().filter(|function| !chosen.contains(function)) {
        for attribute in HANDS_OFF.into_iter().filter(|attribute| !function.has(attribute)) {
            function.add_attribute(Position::Function, module.context().attribute(attribute, 0));
            added.push((function.name(), attribute));
        }
    }
    context.run_llvm(module, SIMPLIFY)?;
    for (name, attribute) in added {
        if let Some(function) = module.function(&name) {
            function.remove_attribute(Position::Function, attribute);
        }
    }
    Ok(())
}
