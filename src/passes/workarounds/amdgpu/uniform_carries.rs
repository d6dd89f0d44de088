//! A condition that all threads share is a mask of either the active lanes or all of them. The `xor` of two such
//! masks may then have bits only for lanes that are off, and the scalar unit takes any bit as a carry.
//!
//! ```llvm
//! ; before
//! %differ = xor i1 %a, %b
//! %one = zext i1 %differ to i32
//! %sum = add i32 %x, %one
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %one)
//! %sum = add i32 %x, %copy
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, walk};
use crate::llvm::{Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for number in ir::instructions(module) {
        if matches!(number.opcode(), Opcode::ZExt | Opcode::SExt)
            && number.operand(0).ty().integer_bits() == Some(1)
            && walk::reachable([number.operand(0)], terms).any(|term| term.operation() == Opcode::Xor)
        {
            opaque::hide_result(module, number);
        }
    }
    Ok(())
}

fn terms(condition: Value<'_>) -> Vec<Value<'_>> {
    match condition.operation() {
        Opcode::And | Opcode::Or | Opcode::Select | Opcode::Freeze => condition.operands().collect(),
        _ => Vec::new(),
    }
}
