//! Compilers mark device functions with different calling conventions, and LLVM deletes a call
//! whose convention is not its callee's. A GPU has one for kernels and one for the rest.

use crate::llvm::{CallingConvention, Function, Instruction};
use crate::target::Target;

pub fn normalize(function: Function<'_>, target: &dyn Target) {
    function.set_calling_convention(if function.is_kernel() {
        target.kernel_convention()
    } else {
        CallingConvention::C
    });
}

pub fn normalize_call(instruction: Instruction<'_>) {
    let Some(call) = instruction.as_call().filter(|call| call.calling_convention() != CallingConvention::C)
    else {
        return;
    };
    call.set_calling_convention(CallingConvention::C);
    if let Some(callee) = call.callee().as_function().filter(|callee| callee.is_declaration()) {
        callee.set_calling_convention(CallingConvention::C);
    }
}
