//! Which compiler wrote a module.

use crate::llvm::Module;

/// The major version, if it is clang. A library that clang linked in is named after it.
pub fn clang_version(module: &Module) -> Option<u32> {
    let identity = (*module.named_metadata("llvm.ident").first()?.first()?)?.metadata_string()?;
    identity.split_once("clang version ")?.1.split('.').next()?.parse().ok()
}

/// The major version, if it is clang and the source was CUDA. Only such a module has this flag.
pub fn cuda_clang_version(module: &Module) -> Option<u32> {
    clang_version(module).filter(|_| module.integer_flag("nvvm-reflect-ftz").is_some())
}

pub fn is_rustc(module: &Module) -> bool {
    let mut producers = module.named_metadata("llvm.ident").into_iter().flatten().flatten();
    producers.any(|producer| producer.metadata_string().is_some_and(|text| text.starts_with("rustc")))
}
