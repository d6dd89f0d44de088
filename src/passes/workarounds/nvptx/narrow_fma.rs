//! Which NVIDIA GPUs need [`narrow_fma`].

use crate::diagnostics::Result;
use crate::llvm::{Module, TypeKind};
use crate::passes::PassContext;
use crate::passes::workarounds::narrow_fma;
use crate::target::nvptx::Nvptx;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let sm = context.vendor::<Nvptx>().sm;
    narrow_fma::widen(module, |kind| sm >= if kind == TypeKind::Half { 53 } else { 80 })
}
