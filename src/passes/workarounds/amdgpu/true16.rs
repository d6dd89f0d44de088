//! From gfx11 on, the back end can use the halves of a register by themselves. LLVM 21 then lets a load
//! overwrite a half that is still in use, and to make `(x << 16) | C`, LLVM 23 takes all of the constant for
//! its high half. No rewrite of the IR can rule those out, so whole registers are used, as up to LLVM 20.
//!
//! ```llvm
//! ; before
//! define void @f()
//! ; after
//! define void @f() "target-features"="-real-true16"
//! ```

use super::features;
use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::PassContext;
use crate::target::amdgpu::Amdgpu;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    if context.vendor::<Amdgpu>().isa_version() >= Some(11_000) {
        for function in module.definitions() {
            if !features::inline_assembly(function).any(|text| names_half_register(&text)) {
                features::append(module, context, function, "-real-true16");
            }
        }
    }
    Ok(())
}

/// Such as `v0.l`, which assembles only with the feature.
fn names_half_register(assembly: &str) -> bool {
    let mut words = assembly.split(|character: char| !character.is_alphanumeric() && character != '.');
    words.any(|word| word.ends_with(".l") || word.ends_with(".h"))
}
