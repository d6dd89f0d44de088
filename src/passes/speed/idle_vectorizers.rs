//! One instruction can work on a pair of 16-bit floats, from sm_90 of 16-bit integers, and from sm_100 of `float`s. In a
//! unit with none of those, LLVM's vectorisers find nothing, and LLVM 23's may search for longer than all other passes take.
//!
//! ```llvm
//! ; before
//! define void @f()
//! ; while the optimiser runs
//! define void @f() noimplicitfloat
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, Module, Position, Type};
use crate::passes::PassContext;
use crate::target::nvptx::Nvptx;

/// Both vectorisers leave such a function alone.
const NO_VECTORS: &str = "noimplicitfloat";

/// The inliner hands the attribute on to callers, so it is for all of a unit or none.
pub fn skip(module: &mut Module, context: &PassContext) -> Result<()> {
    let sm = context.vendor::<Nvptx>().sm;
    if sm < 100 && !ir::instructions(module).any(|one| can_be_paired(one.ty().scalar(), sm)) {
        let attribute = module.context().attribute(NO_VECTORS, 0);
        module.definitions().for_each(|function| function.add_attribute(Position::Function, attribute));
    }
    Ok(())
}

/// The back end would not join loads or stores either.
pub fn resume(module: &mut Module, _: &PassContext) -> Result<()> {
    module.definitions().for_each(|function| function.remove_attribute(Position::Function, NO_VECTORS));
    Ok(())
}

fn can_be_paired(ty: Type<'_>, sm: u32) -> bool {
    ty.primitive_bits() == 16 && (ty.is_float() || sm >= 90)
}
