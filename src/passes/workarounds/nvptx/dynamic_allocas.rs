//! Before LLVM 21, the back end prints any lesser alignment of a dynamic `alloca` as zero.
//!
//! ```llvm
//! ; before
//! %p = alloca i32, i64 %n, align 4
//! ; after
//! %p = alloca i32, i64 %n, align 16
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for alloca in ir::instructions(module).filter(|&instruction| ir::is_dynamic_alloca(instruction)) {
        alloca.set_alignment(alloca.alignment().max(16));
    }
    Ok(())
}
