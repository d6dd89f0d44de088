//! rustc 1.92 reports a failed allocation through a shim that lacks the handler's two parameters.
//!
//! ```llvm
//! ; before
//! call void @__rust_alloc_error_handler(i64 %size, i64 %align) ; defined with no parameters
//! ; after
//! call void @__rdl_alloc_error_handler(i64 %size, i64 %align)
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Builder, Module};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let takers = module.definitions().filter(|function| function.parameter_count() == 2);
    for handler in takers.filter(|function| function.name().ends_with("_alloc_error_handler")) {
        for call in handler.calls().into_iter().filter(|call| call.argument_count() == 0) {
            if call.function().name().ends_with("__rust_alloc_error_handler") {
                call.function().replace_at_commit(**handler);
            }
            // Where rustc has inlined the shim, the size and alignment are lost.
            let zeros: Vec<_> = handler.parameters().map(|parameter| parameter.ty().zero()).collect();
            Builder::before(module, *call).call(handler, handler.value_type().result(), &zeros);
            call.erase();
        }
    }
    Ok(())
}
