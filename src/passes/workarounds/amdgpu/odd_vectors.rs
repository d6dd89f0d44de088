//! The back end packs a vector into words where it crosses blocks, which mixes up lanes such as `i24`. It
//! cannot widen some other operations on them at all.
//!
//! ```llvm
//! ; before
//! %v = phi <2 x i24> [ %a, %then ], [ %b, %else ]
//! ; after
//! %v0 = phi i24 [ %a0, %then ], [ %b0, %else ] ; and another
//! ```

use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::PassContext;
use crate::passes::workarounds::chosen_functions;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    chosen_functions::scalarize(module, context, |instruction| instruction.ty().has_odd_lanes())
}
