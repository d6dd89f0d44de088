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
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let kernels: Vec<_> = module.definitions().filter(|function| function.is_kernel()).collect();
    for kernel in kernels {
        wrapper::outline_if_called(module, kernel);
    }
    Ok(())
}
