//! An input's optimiser has noted what each function does not need. What it is now linked with may need it.
//!
//! ```llvm
//! ; before
//! define void @f() "amdgpu-no-workitem-id-x" nounwind
//! ; after
//! define void @f() nounwind
//! ```

use crate::llvm::{Attributed, Position};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(&LoadedFunction { function, .. }: &LoadedFunction, _: &PassContext) {
    let keys = function.attributes(Position::Function).into_iter().filter_map(|attribute| attribute.key());
    for key in keys.filter(|key| is_inferred(key)) {
        function.remove_attribute(Position::Function, &key);
    }
}

fn is_inferred(attribute: &str) -> bool {
    attribute == "amdgpu-agpr-alloc"
        || (attribute.starts_with("amdgpu-no-") && attribute != "amdgpu-no-fine-grained-memory")
}
