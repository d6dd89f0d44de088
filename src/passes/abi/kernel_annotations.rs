//! LLVM 19 leaves an NVPTX kernel marked by metadata alone. All other passes go by the calling convention.
//!
//! ```llvm
//! ; before
//! define void @k()
//! !nvvm.annotations = !{!{ptr @k, !"kernel", i32 1}}
//! ; after
//! define ptx_kernel void @k()
//! ```

use crate::cli::options::CodeOptions;
use crate::llvm::{CallingConvention, Function, Module};
use rustc_hash::FxHashMap;

pub const ANNOTATIONS: &str = "nvvm.annotations";

/// Later LLVMs turn the annotations into attributes, such as launch bounds, but not in a lazy read.
pub fn needs_full_read(module: &Module) -> bool {
    module.named_metadata(ANNOTATIONS).iter().any(|node| !node.is_empty())
}

pub fn run(module: &mut Module, _: &CodeOptions) {
    for (function, annotations) in of(module) {
        if annotations.iter().any(|(key, number)| key == "kernel" && *number == 1) {
            function.set_calling_convention(CallingConvention::PTX_KERNEL);
        }
    }
}

/// Each key and number that a function is annotated with.
pub type Annotations<'m> = FxHashMap<Function<'m>, Vec<(String, u64)>>;

pub fn of<'m>(module: &'m Module) -> Annotations<'m> {
    let mut all = Annotations::default();
    for node in module.named_metadata(ANNOTATIONS) {
        let Some(function) = node.first().and_then(|&subject| subject?.as_function()) else { continue };
        let pairs = node[1..]
            .as_chunks()
            .0
            .iter()
            .filter_map(|&[key, value]| Some((key?.metadata_string()?, value?.as_integer()?)));
        all.entry(function).or_default().extend(pairs);
    }
    all
}
