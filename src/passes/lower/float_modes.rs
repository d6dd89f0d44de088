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
use crate::ir::{self, float_mode::Allowances};
use crate::llvm::{Attributed, FastMath, Function, Module, Position};
use crate::passes::{LoadedFunction, PassContext, ProgramState};

/// Also settles how exact the device libraries must be: as the options say, or as all their callers allow.
pub fn set_modes(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let options = &context.options.code;
    let is_routine = |function: Function| !context.target.libraries_for(&function.name(), None).is_empty();
    let by_callers = Allowances::of_callers(module, is_routine);
    state.library_allowances = Allowances {
        flushing: by_callers.flushing || options.flushes_denormals(),
        approximation: by_callers.approximation || options.fast_math,
        ..by_callers
    };
    if !state.library_allowances.flushing {
        return Ok(());
    }
    let models = module.context().read_text(include_bytes!("flush_denormals.ll"), "ptx-link's runtime")?;
    let models = module.context().read_bitcode(&models.to_bitcode(), "ptx-link's runtime")?;
    let model = models.function("model").expect("the file defines it");
    let starts = module.definitions().filter(|&function| options.flushes_denormals() || is_routine(function));
    // LLVM inlines no function into one of another mode, so a routine's helpers must follow it.
    let flushing = ir::reach(starts.map(|function| *function).collect(), |references| references.calls);
    for function in module.definitions().filter(|function| flushing.contains(&**function)) {
        function.copy_attributes(Position::Function, model);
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
