//! Routines that ptx-link brings itself, since rustc gives AMDGPU links no `compiler_builtins`.

use crate::diagnostics::Result;
use crate::ir::{self, space};
use crate::llvm::{Layout, Module};

const PER_FLOAT: &str = include_str!("runtime/per_float.ll");
const C_MATH: &str = include_str!("runtime/c_math.ll");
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
    ("fminimum", "minimum", 2),
    ("fmaximum", "maximum", 2),
    ("copysign", "copysign", 2),
    ("fma", "fma", 3),
];

const SINE_AND_COSINE: &str = "declare $REAL @ptx-link.math.sin$PI$F($REAL)
declare $REAL @ptx-link.math.cos$PI$F($REAL)
define void @sincos$PI$F($REAL %x, ptr %sine.out, ptr %cosine.out) nounwind {
  %sine = call $REAL @ptx-link.math.sin$PI$F($REAL %x)
  %cosine = call $REAL @ptx-link.math.cos$PI$F($REAL %x)
  store $REAL %sine, ptr %sine.out
  store $REAL %cosine, ptr %cosine.out
  ret void
}
";

pub fn text(layout: &Layout) -> String {
    let exact = EXACT.iter().map(|(name, intrinsic, count)| {
        let operands = ["$REAL %a", "$REAL %b", "$REAL %c"][..*count].join(", ");
        format!("define $REAL @{name}$F({operands}) {{\n  %r = call $REAL @llvm.{intrinsic}.f$WIDTH({operands})\n  ret $REAL %r\n}}\n")
    });
    let to_integer = ["round", "rint"].into_iter().flat_map(|how| {
        [("l", "$SIZE"), ("ll", "i64")].map(|(long, ty)| {
            format!("define {ty} @{long}{how}$F($REAL %x) {{\n  %r = call {ty} @llvm.{long}{how}.{ty}.f$WIDTH($REAL %x)\n  ret {ty} %r\n}}\n")
        })
    });
    let sine_and_cosine = ["", "pi"].map(|pi| SINE_AND_COSINE.replace("$PI", pi));
    let c_math: String =
        [C_MATH.into()].into_iter().chain(exact).chain(to_integer).chain(sine_and_cosine).collect();
    text_with(&c_math, layout)
}

/// The routines that repairs call, and `more` for each float type.
fn text_with(more: &str, layout: &Layout) -> String {
    let template = PER_FLOAT.to_owned() + more;
    let for_type = |index: usize| {
        FLOAT_FACTS.iter().fold(template.clone(), |text, (name, values)| text.replace(name, values[index]))
    };
    let size = format!("i{}", layout.pointer_size(space::GENERIC) * 8);
    [for_type(0), for_type(1), WIDE.into(), MEMORY.into()].concat().replace("$SIZE", &size)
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
    // C's math was resolved with the other symbols.
    ir::supply(module, &text_with("", &layout))?;
    Ok(true)
}
