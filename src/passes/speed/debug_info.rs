//! Drops the debug info that the output will not have, as early as it can be dropped.
//!
//! ```llvm
//! ; before
//! %x = load i32, ptr %p, !dbg !1
//!   #dbg_value(i32 %x, …)
//! ; after
//! %x = load i32, ptr %p, !dbg !1 ; and with no `--debug`, not even that
//! ```

use crate::cli::options::CodeOptions;
use crate::diagnostics::Result;
use crate::ir::source_file;
use crate::llvm::{Module, Visibility};
use crate::passes::{PassContext, ProgramState};

pub fn strip_unless_kept(module: &mut Module, options: &CodeOptions) {
    if !options.keeps_debug_info() {
        module.strip_debug_info();
    }
}

pub fn keep_line_tables(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    if module.has_debug_info() {
        context.run_llvm(module, "strip-nonlinetable-debuginfo")?;
    }
    Ok(())
}

/// PTX has the DWARF of one unit only, which is the one with the kernels.
pub fn keep_lines_of_dependencies(module: &mut Module, context: &PassContext) -> Result<()> {
    let is_part = || module.definitions().any(|function| function.visibility() == Visibility::Hidden);
    if module.has_debug_info()
        && is_part()
        && !module.definitions().any(|function| source_file::is_own(*function))
    {
        context.run_llvm(module, "strip-nonlinetable-debuginfo")?;
    }
    Ok(())
}

/// Zig, and LLVM before 19, describe variables with these calls. If they are read after the module is
/// stripped, they become records with no location, on which LLVM crashes.
pub fn has_intrinsics(module: &Module) -> bool {
    ["llvm.dbg.declare", "llvm.dbg.value", "llvm.dbg.label"]
        .iter()
        .any(|name| module.function(name).is_some())
}
