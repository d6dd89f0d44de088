//! The back end narrows the load of a vector to the one lane that is read. If the vector's address is
//! uniform it keeps the scalar load, so that every thread gets the first thread's lane.
//!
//! ```llvm
//! ; before
//! %v = load <4 x i32>, ptr addrspace(1) %uniform
//! %x = extractelement <4 x i32> %v, i32 %per_thread
//! ; after, where %copy is an opaque copy of %v
//! %x = extractelement <4 x i32> %copy, i32 %per_thread
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for load in ir::instructions(module).filter(|load| load.opcode() == Opcode::Load) {
        let is_vector = load.ty().lanes().is_some() && load.ty().primitive_bits() > 0;
        if is_vector && load.users().into_iter().any(may_read_any_lane) {
            opaque::hide_result(module, load);
        }
    }
    Ok(())
}

/// The back end makes a vector of a small array on the stack.
fn may_read_any_lane(user: Value<'_>) -> bool {
    match user.operation() {
        Opcode::ExtractElement => !user.operand(1).is_constant(),
        Opcode::Store => user.operand(1).underlying_object().operation() == Opcode::Alloca,
        _ => false,
    }
}
