//! LLVM folds the sum of a constant over a wave to that constant, as is right only for a minimum or
//! the like. Any operand may become a constant once the code is inlined.
//!
//! ```llvm
//! ; before
//! %count = call i32 @llvm.amdgcn.wave.reduce.add.i32(i32 %x, i32 0)
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %x)
//! %count = call i32 @llvm.amdgcn.wave.reduce.add.i32(i32 %copy, i32 0)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

/// Those whose result depends on how many lanes are active.
const COUNTING: [&str; 3] = ["add.", "sub.", "xor."];

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    for function in module.functions().filter(|function| function.is_intrinsic()) {
        let name = function.name();
        let Some(operation) = name.strip_prefix("llvm.amdgcn.wave.reduce.") else { continue };
        if COUNTING.iter().any(|counting| operation.starts_with(counting)) {
            for call in function.calls() {
                opaque::hide_operand(module, *call, 0);
            }
        }
    }
    Ok(())
}
