//! A device library has code for every GPU, behind constant conditions. What is for other GPUs cannot be
//! compiled, so it must go even at `-O0`.
//!
//! ```llvm
//! ; before
//! br i1 false, label %on_gfx11, label %on_gfx9
//! ; after
//! br label %on_gfx9
//! ```

use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    if state.uses_device_library {
        context.run_llvm(module, "function(instsimplify,simplifycfg)")?;
    }
    Ok(())
}
