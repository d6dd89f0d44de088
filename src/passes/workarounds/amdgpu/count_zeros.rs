//! The hardware counts the leading zeros of 0 as -1, so the back end drops a `select` that
//! asks for that. It does so for narrower types too, and then counts the zeros of all 32 bits.
//!
//! ```llvm
//! ; before
//! %count = call i16 @llvm.ctlz.i16(i16 %x, i1 true)
//! %y = select i1 %is_zero, i16 -1, i16 %count
//! ; after
//! %wide = zext i16 %count to i32
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %wide)
//! %narrow = trunc i32 %copy to i16
//! %y = select i1 %is_zero, i16 -1, i16 %narrow
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for count in ir::instructions(module) {
        if count.ty().scalar().primitive_bits() < 32 && count.calls_intrinsic(&["ctlz."]) {
            opaque::hide_result(module, count);
        }
    }
    Ok(())
}
