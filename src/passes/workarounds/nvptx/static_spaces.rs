//! LLVM's `globalopt` turns a static that one function stores before it loads into a local variable, as if
//! no other thread ran that function. It leaves alone those outside the stack's address space.
//!
//! ```llvm
//! ; before
//! @FOUND = internal global i32 0
//! ; after
//! @FOUND = internal addrspace(1) global i32 0
//! ```

use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::{Module, Variable};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let is_at_risk = |variable: &Variable| {
        variable.address_space() == space::GENERIC
            && variable.is_local()
            && !variable.is_global_constant()
            && !variable.is_thread_local()
    };
    for variable in module.variables().filter(is_at_risk).collect::<Vec<_>>() {
        variable.replace_with(*variable.remade(module, variable.initializer(), space::GLOBAL));
    }
    Ok(())
}
