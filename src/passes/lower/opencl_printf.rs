//! OpenCL's `printf` on AMDGPU writes a format's number and the arguments to a buffer that the host reads.
//!
//! ```llvm
//! ; before
//! call i32 (ptr, ...) @printf(ptr @format, i32 %x)
//! ; after
//! %buffer = call ptr addrspace(1) @__printf_alloc(i32 8)
//! store i32 1, ptr addrspace(1) %buffer ; and then %x
//! ```

use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    if state.binds_printf {
        context.run_llvm(module, "amdgpu-printf-runtime-binding")?;
    }
    Ok(())
}
