//! Notes the PTX ISA version that a module needs, where that is higher than the link's. The back end is
//! then set up for that version.
//!
//! ```llvm
//! ; before
//! call void asm "bmsk.clamp.b32 …"
//! ; after
//! call void asm "bmsk.clamp.b32 …"
//! !{i32 7, !"ptx-link.isa", i32 76}
//! ```

use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::{LoadedFunction, PassContext};
use crate::target::nvptx::{Nvptx, requirements};

/// Keeps the version in a function's `target-features`, which `retarget` replaces.
pub fn keep_input(loaded: &LoadedFunction, context: &PassContext) {
    let own = requirements::in_features(loaded.function);
    if let Some(version) = own.filter(|&own| own > context.vendor::<Nvptx>().version) {
        requirements::ask_for(loaded.module, version);
    }
}

/// Asks for what a unit's code needs. If the user has pinned the version, the checks refuse it instead.
pub fn raise(module: &mut Module, context: &PassContext) -> Result<()> {
    let target = context.vendor::<Nvptx>();
    let highest = requirements::of(module, target).iter().map(requirements::Need::version).max();
    if let Some(version) = highest.filter(|&highest| highest > target.version && !target.is_version_pinned) {
        requirements::ask_for(module, version);
    }
    Ok(())
}
