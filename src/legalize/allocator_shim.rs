//! rustc 1.92 reports a failed allocation through a shim that lacks the handler's two parameters.

use crate::llvm::{Builder, Module};

pub fn bypass(module: &Module) {
    let takers = module.definitions().filter(|function| function.parameter_count() == 2);
    for handler in takers.filter(|function| function.name().ends_with("_alloc_error_handler")) {
        for call in handler.calls().into_iter().filter(|call| call.argument_count() == 0) {
            if call.function().name().ends_with("__rust_alloc_error_handler") {
                call.function().replace_uses(**handler);
            }
            // Where rustc has inlined the shim, the size and alignment are lost.
            let zeros: Vec<_> = handler.parameters().map(|parameter| parameter.ty().zero()).collect();
            Builder::before(module, *call).call(handler, handler.content_type().result(), &zeros);
            call.erase();
        }
    }
}
