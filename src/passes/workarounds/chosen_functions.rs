//! Runs LLVM's function passes on some functions only.

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Function, Instruction, Module, Position};
use crate::passes::PassContext;

/// The chosen functions lose `optnone`.
pub fn run_llvm(
    module: &mut Module,
    context: &PassContext,
    passes: &str,
    is_chosen: impl Fn(Function<'_>) -> bool,
) -> Result<()> {
    let (chosen, others): (Vec<_>, Vec<_>) = module.definitions().partition(|&function| is_chosen(function));
    if chosen.is_empty() {
        return Ok(());
    }
    // LLVM's passes skip a function that has `optnone`.
    chosen.into_iter().for_each(|function| function.remove_attribute(Position::Function, "optnone"));
    let mut marked = Vec::new();
    for function in others.into_iter().filter(|function| !function.has("optnone")) {
        function.add_attribute(Position::Function, module.context().attribute("optnone", 0));
        marked.push(function.name());
    }
    context.run_llvm(module, &format!("function({passes})"))?;
    for function in marked.iter().filter_map(|name| module.function(name)) {
        function.remove_attribute(Position::Function, "optnone");
    }
    Ok(())
}

/// Takes apart all the vectors of each function that has such an instruction.
pub fn scalarize(
    module: &mut Module,
    context: &PassContext,
    needs_it: impl Fn(Instruction<'_>) -> bool,
) -> Result<()> {
    run_llvm(module, context, "scalarizer", |function| function.instructions().any(&needs_it))
}
