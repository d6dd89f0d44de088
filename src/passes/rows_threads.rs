//! More rows of the table, each with the name of the pass that it comes before.

#[path = "workarounds/nvptx/atomic_fadd.rs"]
mod atomic_fadd;
#[path = "workarounds/nvptx/atomic_scope.rs"]
mod atomic_scope;
#[path = "workarounds/doubled_calls/mod.rs"]
mod doubled_calls;
#[path = "workarounds/ordered_callees.rs"]
mod ordered_callees;
#[path = "workarounds/nvptx/static_spaces.rs"]
mod static_spaces;

use super::pass::Pass;
use super::pass::Purpose::Workaround;
use super::pass::Stage::{Program, Unit};

#[rustfmt::skip]
pub const ROWS: &[(&str, Pass)] = &[
    ("lower-constructors", Workaround.pass("move-statics-to-global", Program(static_spaces::run)).nvptx()),
    ("mark-convergent", Workaround.pass("join-doubled-calls", Program(doubled_calls::run)).upstream("rust#137086")),
    ("optimize-nvptx", Workaround.pass("hide-ordered-callees", Unit(ordered_callees::run)).optimized()),
    ("guard-stack-atomics", Workaround.pass("keep-denormals-in-atomic-fadd", Unit(atomic_fadd::run)).nvptx().until_llvm(22)),
    ("raise-ptx-version", Workaround.pass("scope-atomics", Unit(atomic_scope::run)).nvptx().until_llvm(22).upstream("llvm#195969")),
];
