//! Which compiler wrote a module.

use crate::llvm::Module;

/// The major version, if it is clang. A library that clang linked in is named after it.
pub fn clang_version(module: &Module) -> Option<u32> {
    let identity = (*module.named_metadata("llvm.ident").first()?.first()?)?.metadata_string()?;
    identity.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}
