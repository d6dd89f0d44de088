//! Replaces aliases, which PTX lacks for kernels and which would have no descriptor on AMDGPU.
//!
//! ```llvm
//! ; before
//! @twin = alias void (), ptr @k
//! ; after
//! define ptx_kernel void @twin() { call void @k_body() alwaysinline }
//! ```

use crate::diagnostics::Result;
use crate::ir::wrapper;
use crate::llvm::{Linkage, Module};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    for alias in module.aliases() {
        alias.replace_at_commit(alias.operand(0));
    }
    module.commit();
    let mut aliased_kernels = Vec::new();
    for alias in module.aliases().filter(|alias| !alias.is_local()) {
        let Some(target) = alias.operand(0).strip_pointer_casts().as_global() else { continue };
        let successor = match target.as_function() {
            _ if target.is_local() => target,
            Some(function) => {
                let twin = wrapper::look_alike(module, function, function.value_type());
                wrapper::forward(module, twin, function);
                *twin
            }
            None => continue,
        };
        successor.set_linkage(Linkage::External);
        successor.set_visibility(alias.visibility());
        alias.replace_with(successor);
        aliased_kernels
            .extend(target.as_function().filter(|function| function.is_kernel() && **function != successor));
    }
    for kernel in aliased_kernels {
        wrapper::outline_if_called(module, kernel);
    }
    Ok(())
}
