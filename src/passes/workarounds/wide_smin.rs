//! To split `smin(x, -1)` of over 128 bits, the back ends make a -1 that has only 64 ones.
//!
//! ```llvm
//! ; before
//! %y = call i256 @llvm.smin.i256(i256 %x, i256 -1)
//! ; after, where %ones is an opaque copy of -1
//! %y = call i256 @llvm.smin.i256(i256 %x, i256 %ones)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for minimum in ir::instructions(module).filter(|one| one.ty().scalar().integer_bits() > Some(128)) {
        // The back ends find a minimum in a `select` too.
        if minimum.opcode() != Opcode::Select && !minimum.calls_intrinsic(&["smin."]) {
            continue;
        }
        let ones = Builder::for_constants(module).ones(minimum.ty().scalar());
        for (index, operand) in (0..).zip(minimum.operands()) {
            if operand.elements().chain([operand]).any(|lane| lane == ones) {
                opaque::hide_operand(module, minimum, index);
            }
        }
    }
    Ok(())
}
