//! Routines that ptx-link brings itself, since rustc gives AMDGPU links no `compiler_builtins`.

use crate::diagnostics::Result;
use crate::ir::{self, space};
use crate::llvm::{Layout, Module};

const PER_FLOAT: &str = include_str!("runtime/per_float.ll");
const WIDE: &str = include_str!("runtime/wide.ll");
const MEMORY: &str = include_str!("runtime/memory.ll");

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

/// The exact C functions that are one intrinsic, with their operand counts.
const EXACT: &[(&str, &str, usize)] = &[
    ("sqrt", "sqrt", 1),
    ("fabs", "fabs", 1),
    ("floor", "floor", 1),
    ("ceil", "ceil", 1),
    ("trunc", "trunc", 1),
    ("round", "round", 1),
    ("rint", "rint", 1),
    ("nearbyint", "rint", 1),
    ("roundeven", "roundeven", 1),
    ("fmin", "minnum", 2),
    ("fmax", "maxnum", 2),
    ("copysign", "copysign", 2),
    ("fma", "fma", 3),
];

pub fn text(layout: &Layout) -> String {
    let exact = EXACT.iter().map(|(name, intrinsic, count)| {
        let operands = ["$REAL %a", "$REAL %b", "$REAL %c"][..*count].join(", ");
        format!("define $REAL @{name}$F({operands}) {{\n  %r = call $REAL @llvm.{intrinsic}.f$WIDTH({operands})\n  ret $REAL %r\n}}\n")
    });
    let template = PER_FLOAT.to_owned() + &exact.collect::<String>();
    let for_type = |index: usize| {
        FLOAT_FACTS.iter().fold(template.clone(), |text, (name, values)| text.replace(name, values[index]))
    };
    let memory = MEMORY.replace("$SIZE", &format!("i{}", layout.pointer_size(space::GENERIC) * 8));
    [for_type(0), for_type(1), WIDE.into(), memory].concat()
}

/// Adds the routines that an optimised unit has come to need. Returns whether there were any.
pub fn supply(module: &mut Module) -> Result<bool> {
    let is_needed = |name: String| match name.strip_prefix("ptx-link.") {
        Some(rest) => !rest.starts_with("fault.") && !rest.starts_with("math."),
        None => ["memcmp", "bcmp", "strlen", "memcpy", "memmove", "memset"].contains(&name.as_str()),
    };
    let is_open = |function: &crate::llvm::Function| {
        function.is_declaration()
            && function.is_used()
            && function.visibility() == crate::llvm::Visibility::Default
    };
    let layout = module
        .layout()
        .filter(|_| module.functions().filter(is_open).any(|function| is_needed(function.name())));
    let Some(layout) = layout else { return Ok(false) };
    ir::supply(module, &text(&layout))?;
    Ok(true)
}
