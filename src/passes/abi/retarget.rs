//! Gives each function the link's CPU and features, so that anything can be inlined into anything.
//!
//! ```llvm
//! ; before
//! define void @f() "target-cpu"="sm_30"
//! ; after
//! define void @f() "target-cpu"="sm_80" "target-features"="+ptx70"
//! ```

use crate::llvm::{Attributed, Function, MachineSpec, Module, Position};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, context: &PassContext) {
    apply(loaded.module, loaded.function, context.target.spec());
}

pub fn apply<'m>(module: &'m Module, function: Function<'m>, spec: &MachineSpec) {
    for (key, value) in [("target-cpu", &spec.cpu), ("target-features", &spec.features.join(","))] {
        if value.is_empty() {
            function.remove_attribute(Position::Function, key);
        } else {
            function.add_attribute(Position::Function, module.context().string_attribute(key, value));
        }
    }
    for key in &spec.attributes {
        function.add_attribute(Position::Function, module.context().string_attribute(key, ""));
    }
}
