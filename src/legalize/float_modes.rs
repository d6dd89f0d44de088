//! `--fma`, `--ftz` and `--fast-math`. Without them, floating point is as the IR says.

use crate::diagnostics::Result;
use crate::llvm::{Attributed, FastMath, Function, Module, Position};
use crate::options::Code;

/// LLVM's bitcode reader upgrades this attribute to whatever form it now has.
const FLUSHING: &str =
    r#"define void @model() "denormal-fp-math-f32"="preserve-sign,preserve-sign" { ret void }"#;

pub fn apply(module: &Module, options: &Code) -> Result<()> {
    if options.flushes_denormals() {
        let models = module.context().read_text(FLUSHING.as_bytes(), "ptx-link's runtime")?;
        let models = module.context().read_bitcode(&models.to_bitcode(), "ptx-link's runtime")?;
        let model = models.function("model").expect("it is defined above");
        module.definitions().for_each(|function| function.copy_attributes(Position::Function, model));
    }
    Ok(())
}

/// Runs on the user's functions only: a math library's accuracy rests on its exact operations.
pub fn loosen(function: Function<'_>, options: &Code) {
    let flags = match (options.fast_math, options.fma) {
        (true, _) => FastMath::INEXACT,
        (_, true) => FastMath::CONTRACT,
        _ => return,
    };
    function.instructions().for_each(|instruction| instruction.allow(flags));
}
