//! From gfx950 on, one `v_bitop3` does any logic on three values. The back end works out a wrong truth
//! table where an inner result is used twice.
//!
//! ```llvm
//! ; before
//! %t = xor i32 %a, %b
//! %u = or i32 %a, %t
//! %y = xor i32 %t, %u
//! ; after, with this in place of %t in both
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %t)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode, Value};
use crate::passes::PassContext;
use crate::target::amdgpu::Amdgpu;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    if !matches!(context.vendor::<Amdgpu>().isa_version(), Some(9500..10_000 | 12_500..)) {
        return Ok(());
    }
    for inner in ir::instructions(module).filter(|&inner| is_logic(*inner)) {
        if inner.users().into_iter().filter(|&user| is_logic(user)).count() > 1 {
            opaque::hide_result(module, inner);
        }
    }
    Ok(())
}

fn is_logic(value: Value<'_>) -> bool {
    matches!(value.operation(), Opcode::And | Opcode::Or | Opcode::Xor)
        && value.ty().scalar().primitive_bits() > 1
}
