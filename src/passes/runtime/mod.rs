//! Routines that ptx-link brings itself, since rustc gives AMDGPU links no `compiler_builtins`.
//! Each `.ll` file here is whole. Some are instantiated for `float` and for `double`.
//!
//! ```llvm
//! ; before
//! declare i32 @memcmp(ptr, ptr, i64)
//! ; after
//! define internal i32 @memcmp(ptr %a, ptr %b, i64 %length) { … }
//! ```

use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::{DataLayout, Function, Linkage, Module, Visibility};
use crate::passes::PassContext;

const PER_FLOAT: &str = include_str!("per_float.ll");
const C_MATH: &str = include_str!("c_math.ll");
const WIDE: &str = include_str!("wide.ll");
const MEMORY: &str = include_str!("memory.ll");

/// The placeholders in `per_float.ll`, with their values for `float` and `double`.
const FLOAT_FACTS: [(&str, [&str; 2]); 9] = [
    ("$REAL", ["float", "double"]),
    ("$WIDTH", ["32", "64"]),
    ("$F", ["f", ""]),
    ("$MANTISSA", ["23", "52"]),
    ("$SPARE", ["8", "11"]),
    ("$BIAS_PLUS_64", ["191", "1087"]),
    ("$INFINITY", ["2139095040", "9218868437227405312"]),
    ("$MAGNITUDE", ["2147483647", "9223372036854775807"]),
    ("$NAN", ["2143289344", "9221120237041090560"]),
];

/// The whole runtime, which the resolver searches last.
pub fn text(layout: &DataLayout) -> String {
    text_with(C_MATH, layout) + include_str!("cxx.ll")
}

/// The routines that passes call, and `more` for each float type.
fn text_with(more: &str, layout: &DataLayout) -> String {
    let template = PER_FLOAT.to_owned() + more;
    let for_type = |index: usize| {
        FLOAT_FACTS.iter().fold(template.clone(), |text, (name, values)| text.replace(name, values[index]))
    };
    let size = format!("i{}", layout.pointer_size(space::GENERIC) * 8);
    [for_type(0), for_type(1), WIDE.into(), MEMORY.into()].concat().replace("$SIZE", &size)
}

/// Adds the routines that an optimised unit has come to need, and makes them private to it.
pub fn link(module: &mut Module, context: &PassContext) -> Result<()> {
    let is_ours = |name: String| match name.strip_prefix("ptx-link.") {
        Some(rest) => !rest.starts_with("fault.") && !rest.starts_with("math."),
        None => ["memcmp", "bcmp", "strlen", "memcpy", "memmove", "memset"].contains(&name.as_str()),
    };
    let is_undefined = |function: &Function| {
        function.is_declaration() && function.is_used() && function.visibility() == Visibility::Default
    };
    if !module.functions().filter(is_undefined).any(|function| is_ours(function.name())) {
        return Ok(());
    }
    // C's math was resolved with the other symbols.
    let layout = context.machine.data_layout();
    let runtime = module.context().read_text(text_with("", &layout).as_bytes(), "ptx-link's runtime")?;
    runtime.set_target(&module.triple(), &layout);
    runtime.definitions().for_each(|function| function.set_linkage(Linkage::LinkOnceOdr));
    module.link(runtime)?;
    for function in module.definitions().filter(|function| function.linkage() == Linkage::LinkOnceOdr) {
        function.set_linkage(Linkage::Internal);
    }
    context.needs_cleanup.set(true);
    Ok(())
}
