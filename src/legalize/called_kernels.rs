//! Only the host can launch a kernel, so one that is also called gets a device copy.

use crate::ir::wrapper;
use crate::llvm::{CallingConvention, Module};

pub fn separate(module: &Module) {
    let kernels: Vec<_> = module.definitions().filter(|function| function.is_kernel()).collect();
    for kernel in kernels {
        let calls = kernel.calls();
        if calls.is_empty() {
            continue;
        }
        let body = wrapper::take_body(module, kernel);
        for call in calls {
            call.set_callee(**body);
            call.set_calling_convention(CallingConvention::C);
            wrapper::pass_by_reference(call);
        }
        wrapper::forward(module, kernel, body);
    }
}
