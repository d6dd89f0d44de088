//! To negate a `double` that was made of two words, the back end negates the high word. It does the same for a
//! vector of floats, whose other lanes then keep their signs.
//!
//! ```llvm
//! ; before
//! %floats = bitcast <2 x i32> %words to <2 x float>
//! %negated = fneg <2 x float> %floats
//! ; after, where %copy is an opaque copy of %words
//! %floats = bitcast <2 x i32> %copy to <2 x float>
//! ```

use super::{opaque, sdwa};
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for cast in ir::instructions(module).filter(|&cast| sdwa::takes_computed_bits_as_float(cast)) {
        if cast.ty().lanes().is_some() && cast.ty().primitive_bits() > 32 {
            opaque::hide_operand(module, cast, 0);
        }
    }
    Ok(())
}
