//! ptxas can call `free` and the driver's other functions, but cannot take their addresses.
//!
//! ```llvm
//! ; before
//! store ptr @free, ptr %release
//! ; after
//! define internal void @free_thunk(ptr %p) { call void @free(ptr %p) }
//! store ptr @free_thunk, ptr %release
//! ```

use crate::diagnostics::Result;
use crate::ir::wrapper;
use crate::llvm::{Linkage, Module};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let declarations: Vec<_> = module.functions().filter(|function| function.is_declaration()).collect();
    for thunk in declarations.into_iter().filter(|function| context.target.supplies(&function.name())) {
        let (name, calls) = (thunk.name(), thunk.calls());
        if thunk.users().len() == calls.len() {
            continue;
        }
        // The old declaration keeps the uses of the address, and so becomes the thunk.
        thunk.set_name(&format!("{name}_thunk"));
        let supplied = wrapper::look_alike(module, thunk, thunk.value_type());
        supplied.set_name(&name);
        calls.iter().for_each(|call| call.set_callee(**supplied));
        thunk.set_linkage(Linkage::Internal);
        wrapper::forward(module, thunk, supplied);
    }
    Ok(())
}
