//! The back end misjudges the bits of `llvm.amdgcn.sbfe` and `ubfe` when their width is a constant: it does not
//! cut a width to five bits as the instruction does, and takes a sign-extended field for a zero-extended one.
//!
//! ```llvm
//! ; before
//! %field = call i32 @llvm.amdgcn.ubfe.i32(i32 %x, i32 0, i32 8)
//! ; after
//! %width = call i32 @llvm.amdgcn.softwqm.i32(i32 8)
//! %field = call i32 @llvm.amdgcn.ubfe.i32(i32 %x, i32 0, i32 %width)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for field in ir::instructions(module) {
        if field.calls_intrinsic(&["amdgcn.sbfe.", "amdgcn.ubfe."]) {
            opaque::hide_operand(module, field, 2);
        }
    }
    Ok(())
}
