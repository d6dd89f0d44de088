//! Replaces aliases, which PTX lacks for kernels and which would have no descriptor on AMDGPU.

use crate::ir::wrapper;
use crate::llvm::{Linkage, Module};

pub fn resolve(module: &Module) {
    for alias in module.aliases() {
        alias.replace_uses(alias.operand(0));
    }
    for alias in module.aliases().filter(|alias| !alias.is_local()) {
        let Some(target) = alias.operand(0).without_casts().as_global() else { continue };
        let successor = match target.as_function() {
            _ if target.is_local() => target,
            Some(function) => {
                let twin = wrapper::look_alike(module, function, function.content_type());
                wrapper::forward(module, twin, function);
                *twin
            }
            None => continue,
        };
        successor.set_linkage(Linkage::External);
        successor.set_visibility(alias.visibility());
        alias.replace_with(successor);
    }
}
