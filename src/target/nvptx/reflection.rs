//! Answers the questions with which libdevice chooses its code.

use super::Nvptx;
use crate::llvm::{Function, Module};

pub fn answer(module: &Module, target: &Nvptx) {
    let askers = ["__nvvm_reflect", "__nvvm_reflect_ocl", "llvm.nvvm.reflect"];
    let calls = askers.into_iter().filter_map(|name| module.function(name)).flat_map(Function::calls);
    for call in calls.filter(|call| call.ty().integer_bits().is_some()) {
        let question = call
            .arguments()
            .next()
            .and_then(|text| text.base_pointer().as_variable()?.initializer()?.as_string());
        // LLVM answers `__CUDA_ARCH` itself, and zero to any question that it does not know.
        let answer = match question.unwrap_or_default().trim_end_matches('\0') {
            "__CUDA_FTZ" => target.flushes_denormals,
            "__CUDA_PREC_SQRT" | "__CUDA_PREC_DIV" => !target.fast_math,
            _ => continue,
        };
        call.replace_with(call.ty().integer(answer.into()));
    }
}
