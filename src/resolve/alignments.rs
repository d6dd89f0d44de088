//! Each input's code relies on the alignment with which it declares a static, but LLVM's linker keeps
//! only that of the definition, or of the first declaration.

use super::Sources;
use crate::llvm::{DataLayout, Module, Variable};
use rustc_hash::FxHashMap;

fn alignment(variable: Variable<'_>, layout: &DataLayout) -> u32 {
    match variable.alignment() {
        0 if variable.value_type().is_sized() => layout.alignment(variable.value_type()),
        stated => stated,
    }
}

/// The most that any loaded code expects of each external static.
pub fn strictest(sources: &Sources, loaded: &[usize], layout: &DataLayout) -> FxHashMap<String, u32> {
    let mut strictest = FxHashMap::default();
    let variables = loaded.iter().filter_map(|&source| sources.module(source)).flat_map(Module::variables);
    for variable in variables.filter(|variable| variable.is_used() && !variable.is_local()) {
        let most = strictest.entry(variable.name()).or_default();
        *most = alignment(variable, layout).max(*most);
    }
    strictest
}

pub fn raise(module: &Module, strictest: &FxHashMap<String, u32>, layout: &DataLayout) {
    for (name, &most) in strictest {
        let variable = module.global(name).and_then(|global| global.as_variable());
        if let Some(variable) = variable.filter(|&variable| alignment(variable, layout) < most) {
            variable.set_alignment(most);
        }
    }
}
