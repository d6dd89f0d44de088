//! LLVM refuses to link modules whose flags differ. These passes settle the flags that inputs may differ in.
//!
//! ```llvm
//! ; before
//! !{i32 1, !"wchar_size", i32 4} ; an error if another module has 2
//! ; after
//! !{i32 7, !"wchar_size", i32 4} ; the largest wins
//! ```

use crate::llvm::Module;
use crate::passes::PassContext;
use crate::target::amdgpu;

/// Module flags that compilers set differently, and that mean nothing to a GPU link.
const HARMLESS_FLAGS: &[&str] = &[
    "wchar_size",
    "Dwarf Version",
    "PIC Level",
    "PIE Level",
    "min_enum_size",
    "EnableSplitLTOUnit",
    "ThinLTO",
    "UnifiedLTO",
];

pub fn relax(module: &Module, _: &PassContext) {
    for flag in HARMLESS_FLAGS {
        if let Some(value) = module.integer_flag(flag) {
            module.set_integer_flag(flag, value);
        }
    }
}

/// Inputs may differ in this flag. `fold-nvvm-reflect` answers libdevice in its place.
pub fn set_reflect_ftz(module: &Module, context: &PassContext) {
    const FLAG: &str = "nvvm-reflect-ftz";
    if module.integer_flag(FLAG).is_some() {
        module.set_integer_flag(FLAG, context.options.code.flushes_denormals().into());
    }
}

/// Gives the flag its current name, and the link's version.
pub fn relax_code_object_version(module: &Module, context: &PassContext) {
    if amdgpu::code_object_version(module).is_some() {
        module.set_integer_flag(
            amdgpu::CODE_OBJECT_FLAG,
            context.vendor::<amdgpu::Amdgpu>().code_object_version,
        );
    }
}
