//! The `libm` crate computes in software what a GPU has an instruction for. This replaces the routines
//! whose result IEEE 754 fixes, and with `--vendor-math` those that the vendor's library has.
//!
//! ```llvm
//! ; before
//! define float @"libm::math::sqrt::sqrtf"(float %x) { … 70 instructions … }
//! ; after
//! define float @"libm::math::sqrt::sqrtf"(float %x) {
//!   %y = call float @llvm.sqrt.f32(float %x)
//! ```

use crate::diagnostics::demangle;
use crate::ir::{lanes, math_names};
use crate::llvm::{Attributed, Builder, Function, Module, Position, Value};
use crate::passes::{LoadedFunction, PassContext};

/// What a routine becomes.
enum Replacement<'a> {
    /// An intrinsic. The crate itself uses the CPU's instruction for these, and so fixes no NaN's bits.
    Arithmetic(&'a str),
    /// An intrinsic, but a NaN is returned as it is, as the crate does.
    Rounding(&'a str),
    VendorRoutine,
}

/// The C name of a function of the crate, such as `sinf` for `libm::math::sinf::sinf`.
pub fn c_name(function: Function<'_>) -> Option<String> {
    let symbol = Some(function.name()).filter(|symbol| symbol.contains("4libm4math"))?;
    let path = demangle(&symbol);
    let (_, name) = path.strip_prefix("libm::math::")?.split_once("::")?;
    (!name.contains("::")).then(|| name.to_owned())
}

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    let &LoadedFunction { module, function, .. } = loaded;
    let Some(name) = c_name(function) else { return };
    let ty = function.value_type().result();
    let stem = if ty == module.context().float_type() { name.strip_suffix('f') } else { Some(&*name) };
    let (replacement, arity) = match stem {
        Some(stem @ "sqrt") => (Replacement::Arithmetic(stem), 1),
        Some(stem @ "fma") => (Replacement::Arithmetic(stem), 3),
        Some(stem @ "round") => (Replacement::Arithmetic(stem), 1),
        Some(stem @ ("floor" | "ceil" | "trunc" | "rint")) => (Replacement::Rounding(stem), 1),
        Some("roundeven") => (Replacement::Rounding("rint"), 1),
        Some("atan2" | "pow" | "hypot") if loaded.has_vendor_routine => (Replacement::VendorRoutine, 2),
        Some(stem) if loaded.has_vendor_routine && math_names::is_inexact(stem) => {
            (Replacement::VendorRoutine, 1)
        }
        _ => return,
    };
    // An optimiser may have dropped a private function's parameters, or specialised it for its callers.
    let is_whole = function.value_type() == ty.function(&vec![ty; arity]);
    if !is_whole || ![module.context().float_type(), module.context().double_type()].contains(&ty) {
        return;
    }
    let builder = clear(module, function);
    let arguments: Vec<_> = function.parameters().collect();
    let intrinsic = |stem| -> Value {
        **builder.call_named(module, &format!("llvm.{stem}.{}", ty.mangled()), ty, &arguments)
    };
    let result = match replacement {
        Replacement::Arithmetic(stem) => intrinsic(stem),
        Replacement::Rounding(stem) => {
            builder.select(builder.is_nan(arguments[0]), arguments[0], intrinsic(stem))
        }
        Replacement::VendorRoutine => {
            lanes::pure_call(module, &builder, &format!("{}{name}", math_names::PREFIX), ty, &arguments)
        }
    };
    builder.ret(Some(result));
}

/// Takes a function's code away, with what an optimiser has inferred from it.
fn clear<'m>(module: &'m Module, function: Function<'m>) -> Builder<'m> {
    for name in ["noinline", "optnone", "cold"] {
        function.remove_attribute(Position::Function, name);
    }
    function.remove_attribute(Position::Result, "nofpclass");
    module.empty_body(function)
}
