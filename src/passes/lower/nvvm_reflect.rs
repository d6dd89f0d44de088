//! Answers the questions with which libdevice chooses its code.
//!
//! ```llvm
//! ; before
//! %flushes = call i32 @__nvvm_reflect(ptr @"__CUDA_FTZ")
//! ; after
//! %flushes = i32 0
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Function, Module};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, state: &mut ProgramState) -> Result<()> {
    let askers = ["__nvvm_reflect", "__nvvm_reflect_ocl", "llvm.nvvm.reflect"];
    let calls = askers.into_iter().filter_map(|name| module.function(name)).flat_map(Function::calls);
    for call in calls.filter(|call| call.ty().integer_bits().is_some()) {
        let question = call
            .arguments()
            .next()
            .and_then(|text| text.underlying_object().as_variable()?.initializer()?.as_string());
        // LLVM answers `__CUDA_ARCH` itself, and zero to any question that it does not know.
        let answer = match question.unwrap_or_default().trim_end_matches('\0') {
            "__CUDA_FTZ" => state.library_allowances.flushing,
            "__CUDA_PREC_SQRT" if state.library_allowances.approximate_sqrt => false,
            "__CUDA_PREC_SQRT" | "__CUDA_PREC_DIV" => !state.library_allowances.approximation,
            _ => continue,
        };
        call.replace_with(call.ty().integer(answer.into()));
    }
    Ok(())
}
