//! Changes the subtarget features of one function.

use crate::llvm::{Attributed, Function, Module, Position};
use crate::passes::PassContext;

/// `changes` are written as in `target-features`.
pub fn append<'m>(module: &'m Module, context: &PassContext, function: Function<'m>, changes: &str) {
    // The attribute takes the place of the target's features.
    let own = function.text_attribute("target-features");
    let mut features = own.map_or_else(|| context.target.spec().features.clone(), |own| vec![own]);
    features.push(changes.to_owned());
    let attribute = module.context().string_attribute("target-features", &features.join(","));
    function.add_attribute(Position::Function, attribute);
}

/// The text of each inline assembly statement, which may need a feature.
pub fn inline_assembly(function: Function<'_>) -> impl Iterator<Item = String> {
    function.instructions().filter_map(|instruction| instruction.as_call()?.callee().assembly_text())
}
