//! Turns a subtarget feature off for one function.

use crate::llvm::{Attributed, Function, Module, Position};
use crate::passes::PassContext;

pub fn turn_off<'m>(module: &'m Module, context: &PassContext, function: Function<'m>, names: &[&str]) {
    // The attribute takes the place of the target's features.
    let own = function.text_attribute("target-features");
    let mut features = own.map_or_else(|| context.target.spec().features.clone(), |own| vec![own]);
    features.extend(names.iter().map(|name| format!("-{name}")));
    let attribute = module.context().string_attribute("target-features", &features.join(","));
    function.add_attribute(Position::Function, attribute);
}

/// The text of each inline assembly statement, which may need a feature.
pub fn inline_assembly(function: Function<'_>) -> impl Iterator<Item = String> {
    function.instructions().filter_map(|instruction| instruction.as_call()?.callee().assembly_text())
}
