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

/// A version of rustc, 1.`minor`. A nightly comes before its release, and may lack what that has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RustcVersion {
    pub minor: u32,
    pub is_release: bool,
}

fn identities(module: &Module) -> impl Iterator<Item = String> {
    module
        .named_metadata("llvm.ident")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|name| name.metadata_string())
}

pub fn is_rustc(module: &Module) -> bool {
    identities(module).any(|text| text.starts_with("rustc"))
}

/// The oldest rustc that wrote a part of the module.
pub fn oldest_rustc(module: &Module) -> Option<RustcVersion> {
    let version = |text: String| {
        let (minor, rest) = text.strip_prefix("rustc version 1.")?.split(' ').next()?.split_once('.')?;
        Some(RustcVersion { minor: minor.parse().ok()?, is_release: !rest.contains('-') })
    };
    identities(module).filter_map(version).min()
}
