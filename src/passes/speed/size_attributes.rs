//! `-Os` and `-Oz` as attributes. LLVM reads them at any level, and from version 23 has no levels for size.
//!
//! ```llvm
//! ; before
//! define void @f()
//! ; after
//! define void @f() optsize
//! ```

use crate::cli::options::OptLevel;
use crate::diagnostics::Result;
use crate::llvm::{Attributed, Module, Position};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let attributes: &[&str] = match context.options.code.level {
        OptLevel::Size => &["optsize"],
        OptLevel::MinimumSize => &["optsize", "minsize"],
        _ => return Ok(()),
    };
    for function in module.definitions().filter(|function| !function.has("optnone")) {
        attributes
            .iter()
            .for_each(|name| function.add_attribute(Position::Function, module.context().attribute(name, 0)));
    }
    Ok(())
}
