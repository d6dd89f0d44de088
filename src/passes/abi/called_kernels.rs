//! Only the host can launch a kernel, so the body of one that is also called moves to a device function.
//!
//! ```llvm
//! ; before
//! define ptx_kernel void @inner() { BODY }
//! call void @inner()
//! ; after
//! define internal void @inner_body() { BODY }
//! define ptx_kernel void @inner() { call void @inner_body() }
//! call void @inner_body()
//! ```

use crate::diagnostics::Result;
use crate::ir::wrapper;
use crate::llvm::{CallingConvention, Module};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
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
    Ok(())
}
