//! An export that was weak in its input is weak in the output, so that a later link may have another.
//! A kernel, or a function whose copies are all alike, becomes so last: LLVM infers nothing about a weak one.
//!
//! ```llvm
//! ; before
//! define void @twice() "ptx-link-weak"
//! ; after
//! define weak_odr void @twice()
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Linkage, Module, Position};
use crate::passes::{PassContext, ProgramState};

const MARK: &str = "ptx-link-weak";

pub fn mark(module: &mut Module, _: &PassContext, state: &mut ProgramState) -> Result<()> {
    for (name, linkage) in &state.weak_exports {
        let Some(global) = module.global(name).filter(|global| !global.is_declaration()) else { continue };
        match global.as_function() {
            Some(function) if *linkage == Linkage::WeakOdr || function.is_kernel() => {
                function.add_attribute(Position::Function, module.context().string_attribute(MARK, ""))
            }
            _ => global.set_linkage(*linkage),
        }
    }
    Ok(())
}

pub fn weaken(module: &mut Module, _: &PassContext) -> Result<()> {
    for function in module.definitions().filter(|function| function.has(MARK)) {
        function.remove_attribute(Position::Function, MARK);
        if function.linkage() == Linkage::External {
            function.set_linkage(Linkage::WeakOdr);
        }
    }
    Ok(())
}
