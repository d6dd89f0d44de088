//! From gfx11 on, the back end uses halves of registers, and relies on folds that it skips in an
//! `optnone` function. It then copies only half of a value, or makes an illegal instruction.
//!
//! ```llvm
//! ; before
//! define void @f() noinline optnone
//! ; after
//! define void @f() noinline
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Module, Position};
use crate::passes::PassContext;
use crate::target::amdgpu::Amdgpu;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    if context.vendor::<Amdgpu>().isa_version() >= Some(11_000) {
        for function in module.definitions().filter(|function| function.has("optnone")) {
            function.remove_attribute(Position::Function, "optnone");
        }
    }
    Ok(())
}
