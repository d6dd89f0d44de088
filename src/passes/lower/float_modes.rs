//! `--fma`, `--ftz` and `--fast-math`. Without them, floating point is as the IR says.
//!
//! ```llvm
//! ; before
//! define float @f() { %p = fmul float %a, %b … }
//! ; after
//! define float @f() "denormal-fp-math-f32"="preserve-sign,preserve-sign" {
//!   %p = fmul contract float %a, %b … }
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Attributed, FastMath, Module, Position};
use crate::passes::{LoadedFunction, PassContext, ProgramState};

pub fn flush_denormals(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    if context.options.code.flushes_denormals() {
        let models =
            module.context().read_text(include_bytes!("flush_denormals.ll"), "ptx-link's runtime")?;
        let models = module.context().read_bitcode(&models.to_bitcode(), "ptx-link's runtime")?;
        let model = models.function("model").expect("the file defines it");
        module.definitions().for_each(|function| function.copy_attributes(Position::Function, model));
    }
    Ok(())
}

pub fn add_fast_math_flags(loaded: &LoadedFunction, context: &PassContext) {
    let options = &context.options.code;
    let flags = match (options.fast_math, options.fma) {
        // A math library's accuracy rests on its exact operations.
        _ if loaded.is_library => return,
        (true, _) => FastMath::INEXACT,
        (_, true) => FastMath::CONTRACT,
        _ => return,
    };
    loaded.function.instructions().for_each(|instruction| instruction.add_fast_math(flags));
}
