//! rustc does not say which calls reach a barrier, so LLVM could duplicate one. As clang does,
//! this assumes that all do; LLVM then works out which do not.
//!
//! ```llvm
//! ; before
//! define void @helper()
//! ; after
//! define void @helper() convergent
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Module, Position};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let convergent = module.context().attribute("convergent", 0);
    for function in module.functions().filter(|function| !function.is_intrinsic()) {
        function.add_attribute(Position::Function, convergent);
        for call in function.instructions().filter_map(|instruction| instruction.as_call()) {
            let callee = call.callee();
            // Assembly with no text only hides a value from the optimiser.
            if callee.as_function().is_none()
                && callee.assembly_text().is_none_or(|text| !text.trim().is_empty())
            {
                call.add_attribute(Position::Function, convergent);
            }
        }
    }
    Ok(())
}
