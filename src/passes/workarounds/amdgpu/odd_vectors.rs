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
use crate::llvm::{Module, Type};
use crate::passes::PassContext;
use crate::passes::workarounds::scalarizer;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    scalarizer::run_where(module, context, |instruction| has_odd_lanes(instruction.ty()))
}

fn has_odd_lanes(ty: Type<'_>) -> bool {
    ty.lanes().is_some() && ty.scalar().integer_bits().is_some_and(|bits| !bits.is_power_of_two())
}
