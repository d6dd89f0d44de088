//! rustc does not say which calls reach a barrier, so LLVM could duplicate one. As clang does,
//! this assumes that all do; LLVM then works out which do not.

use crate::llvm::{Attributed, Module, Position};

pub fn assume(module: &Module) {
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
}
