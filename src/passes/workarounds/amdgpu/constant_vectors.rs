//! LLVM folds an operation into a `select` between constant vectors even across a `bitcast` to an integer,
//! and then has no value at all.
//!
//! ```llvm
//! ; before
//! %chosen = select <2 x i1> %which, <2 x half> splat (half 1.0), <2 x half> splat (half 2.0)
//! %bits = bitcast <2 x half> %chosen to i32
//! ; after
//! %bits = call i32 @llvm.amdgcn.softwqm.i32(i32 %bits_of_chosen)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for cast in ir::instructions(module).filter(|cast| cast.opcode() == Opcode::BitCast) {
        let chosen = cast.operand(0);
        if chosen.operation() == Opcode::Select
            && chosen.operand(0).ty().lanes().is_some()
            && chosen.operands().skip(1).all(|arm| arm.is_constant())
        {
            opaque::hide_result(module, cast);
        }
    }
    Ok(())
}
