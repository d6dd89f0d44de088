//! Aligns allocas and private statics, so that copies to and from them can be wide.
//!
//! ```llvm
//! ; before
//! %buffer = alloca [64 x i8], align 1
//! ; after
//! %buffer = alloca [64 x i8], align 16
//! ```

use super::clang_kernels::is_finished;
use super::memory_loops::WIDEST;
use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    let wanted = |ty| 1 << layout.size(ty).clamp(1, WIDEST.into()).ilog2();
    for block in module
        .functions()
        .filter(|&function| !is_finished(function))
        .filter_map(|function| function.entry_block())
    {
        for (slot, ty) in block.instructions().filter_map(|slot| Some((slot, slot.allocated_type()?))) {
            slot.set_alignment(slot.alignment().max(wanted(ty)));
        }
    }
    for variable in
        module.variables().filter(|variable| variable.is_local() && variable.address_space() <= space::GLOBAL)
    {
        let ty = variable.value_type();
        variable.set_alignment(variable.alignment().max(layout.alignment(ty)).max(wanted(ty)));
    }
    Ok(())
}
