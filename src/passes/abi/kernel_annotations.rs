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
use crate::llvm::{CallingConvention, Module};

const ANNOTATIONS: &str = "nvvm.annotations";

/// Later LLVMs turn the annotations into attributes, such as launch bounds, but not in a lazy read.
pub fn needs_full_read(module: &Module) -> bool {
    module.named_metadata(ANNOTATIONS).iter().any(|node| !node.is_empty())
}

pub fn run(module: &mut Module, _: &CodeOptions) {
    for node in module.named_metadata(ANNOTATIONS) {
        let Some((Some(subject), properties)) = node.split_first() else { continue };
        let is_kernel = properties.chunks(2).any(|pair| {
            matches!(pair, [Some(key), Some(value)] if key.metadata_string().as_deref() == Some("kernel") && value.as_integer() == Some(1))
        });
        if let Some(function) = subject.as_function().filter(|_| is_kernel) {
            function.set_calling_convention(CallingConvention::PTX_KERNEL);
        }
    }
}
