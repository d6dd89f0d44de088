//! In an `optnone` function the back end skips folds that its later steps rely on. It then takes the
//! high half of a 16-bit product from a 64-bit one, copies only half of a register, or finds no
//! instruction for a vector of three. The optimiser has already left such a function alone.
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

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for function in module.definitions().filter(|function| function.has("optnone")) {
        function.remove_attribute(Position::Function, "optnone");
    }
    Ok(())
}
