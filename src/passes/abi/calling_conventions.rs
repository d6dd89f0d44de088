//! Compilers mark device functions with different calling conventions, and LLVM deletes a call
//! whose convention is not its callee's. A GPU has one for kernels and one for the rest.
//!
//! ```llvm
//! ; before
//! %y = call ptx_device float @f(float %x)
//! ; after
//! %y = call float @f(float %x)
//! ```

use crate::llvm::{CallingConvention, Instruction};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(&LoadedFunction { function, .. }: &LoadedFunction, context: &PassContext) {
    let kernel_convention = context.target.facts().kernel_convention;
    function.set_calling_convention(if function.is_kernel() {
        kernel_convention
    } else {
        CallingConvention::C
    });
    function.instructions().for_each(normalize_call);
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
