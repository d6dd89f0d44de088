//! LLVM's optimiser for OpenMP knows the device runtime of its own release only, and takes any other for
//! that one. It leaves a module alone that lacks this flag.
//!
//! ```llvm
//! ; before, from another release of clang
//! !{i32 7, !"openmp", i32 51}
//! ; after
//! !{i32 7, !"ptx-link.foreign-openmp", i32 51}
//! ```

use crate::ir::producer;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &Module, context: &PassContext) {
    if producer::clang_version(module).is_some_and(|clang| clang != context.llvm.version.major) {
        module.rename_flag("openmp", "ptx-link.foreign-openmp");
    }
}
