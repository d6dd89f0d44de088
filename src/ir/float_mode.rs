//! The floating-point choices that an input was compiled with.

use crate::llvm::{Attributed, Call, FastMath, Function, Module};

/// An attribute of a function that lets the math library take square roots approximately.
pub const APPROXIMATE_SQRT: &str = "ptx-link-approximate-sqrt";

/// `--ftz` and clang's `-fgpu-flush-denormals-to-zero` both make it so.
pub fn flushes(function: Function<'_>) -> bool {
    denormal_mode(function).is_some_and(|mode| mode.starts_with("preserve-sign"))
}

fn denormal_mode(function: Function<'_>) -> Option<String> {
    ["denormal-fp-math-f32", "denormal-fp-math"].into_iter().find_map(|key| function.text_attribute(key))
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
        let is_from_user = |call: &Call| {
            !is_routine(call.function())
                && denormal_mode(call.function()).is_none_or(|mode| !mode.starts_with("dynamic"))
        };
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
