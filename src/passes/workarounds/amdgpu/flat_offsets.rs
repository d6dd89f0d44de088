//! A flat access finds its address space from its base register, without the instruction's offset. The
//! back end moves any constant into that offset, so for `array[31 - i]` in LDS or on the stack the base
//! can lie below that address space. With this feature, it uses no offsets in flat accesses.
//!
//! ```llvm
//! ; before
//! define i32 @f(ptr %array, i64 %index) { %at = getelementptr i32, ptr %array, i64 %index … }
//! ; after
//! define i32 @f(ptr %array, i64 %index) "target-features"="+flat-segment-offset-bug" { … }
//! ```

use super::features;
use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::{Instruction, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    for function in module.definitions().filter(|function| function.instructions().any(may_leave_its_space)) {
        features::append(module, context, function, "+flat-segment-offset-bug");
    }
    Ok(())
}

/// Constant offsets by themselves stay within an object, unless they are the steps of a loop.
fn may_leave_its_space(gep: Instruction<'_>) -> bool {
    if gep.opcode() != Opcode::GetElementPtr || gep.ty().address_space() != Some(space::GENERIC) {
        return false;
    }
    let object = gep.underlying_object();
    let is_global = matches!(object.ty().address_space(), Some(space::GLOBAL | space::CONSTANT))
        || (gep.function().is_kernel() && gep.function().parameters().any(|parameter| parameter == object));
    !is_global
        && (object.operation() == Opcode::Phi || !gep.operands().skip(1).all(|index| index.is_constant()))
}
