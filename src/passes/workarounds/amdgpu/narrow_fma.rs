//! Which AMD GPUs need [`narrow_fma`].

use crate::diagnostics::Result;
use crate::llvm::{Module, TypeKind};
use crate::passes::PassContext;
use crate::passes::workarounds::narrow_fma;
use crate::target::amdgpu::Amdgpu;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let version = context.vendor::<Amdgpu>().isa_version();
    narrow_fma::widen(module, |kind| version >= Some(if kind == TypeKind::Half { 8000 } else { 12_500 }))
}
