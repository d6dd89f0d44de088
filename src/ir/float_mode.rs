//! The floating-point choices that an input was compiled with.

use crate::llvm::{Attributed, Call, FastMath, Function, Module, Position};

/// An attribute of a function that lets the math library take square roots approximately.
pub const APPROXIMATE_SQRT: &str = "ptx-link-approximate-sqrt";

/// `--ftz` and clang's `-fgpu-flush-denormals-to-zero` both make it so.
pub fn flushes(function: Function<'_>) -> bool {
    denormal_mode(function) == Some("preserve-sign")
}

/// What a function does with a denormal `float` result, if it says.
fn denormal_mode(function: Function<'_>) -> Option<&'static str> {
    const MODES: [&str; 4] = ["ieee", "preserve-sign", "positive-zero", "dynamic"];
    // From LLVM 23 on, one number holds four modes of two bits each. This one is the third.
    if let Some(modes) = function.number(Position::Function, "denormal_fpenv") {
        return Some(MODES[(modes >> 4 & 3) as usize]);
    }
    let keys = ["denormal-fp-math-f32", "denormal-fp-math"];
    let text = keys.into_iter().find_map(|key| function.text_attribute(key))?;
    MODES.into_iter().find(|mode| text.starts_with(mode))
}

/// What every caller of the vendor's math library allows. There is one copy of it, so one caller that
/// wants exact results gets them for all.
#[derive(Clone, Copy, Default)]
pub struct Allowances {
    pub flushing: bool,
    pub approximation: bool,
    pub approximate_sqrt: bool,
}

impl Allowances {
    pub fn of_callers(module: &Module, is_routine: impl Fn(Function) -> bool) -> Self {
        // A library's own functions follow their callers.
        let is_from_user =
            |call: &Call| !is_routine(call.function()) && denormal_mode(call.function()) != Some("dynamic");
        let calls = module.definitions().filter(|&function| is_routine(function)).flat_map(Function::calls);
        let has_floats =
            |call: &Call| call.arguments().chain([***call]).any(|value| value.ty().scalar().is_float());
        let calls: Vec<_> = calls.filter(is_from_user).filter(has_floats).collect();
        let all = |allows: fn(&Call) -> bool| !calls.is_empty() && calls.iter().all(allows);
        Self {
            flushing: all(|call| flushes(call.function())),
            approximation: all(|call| call.has_fast_math(FastMath::APPROXIMATE)),
            approximate_sqrt: all(|call| call.function().has(APPROXIMATE_SQRT)),
        }
    }
}
