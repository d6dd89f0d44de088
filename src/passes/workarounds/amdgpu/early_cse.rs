//! The back end starts by inlining what it must, folding constants, and taking loads' values from stores. In
//! unoptimised code, that would make patterns which the other workarounds have not seen.
//!
//! This also drops `optnone`, for which the back end skips folds that its later steps rely on. It then takes
//! the high half of a 16-bit product from a 64-bit one, copies only half of a register, or finds no
//! instruction for a vector of three.
//!
//! ```llvm
//! ; before
//! store float 0.0, ptr addrspace(5) %slot
//! %zero = load float, ptr addrspace(5) %slot
//! %y = fsub float %zero, %x
//! ; after
//! store float 0.0, ptr addrspace(5) %slot
//! %y = fsub float 0.0, %x
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Attributed, Function, Module, Opcode};
use crate::passes::PassContext;
use crate::passes::workarounds::chosen_functions;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    module.definitions().filter(|function| function.has("optnone")).for_each(keep_variables_on_stack);
    if !context.options.code.optimizes() {
        context.run_llvm(module, "always-inline")?;
    }
    let is_unoptimized =
        |function: Function<'_>| !context.options.code.optimizes() || function.has("optnone");
    chosen_functions::run_llvm(module, context, "infer-address-spaces,early-cse", is_unoptimized)
}

/// Where a debugger looks for them. Without `optnone`, the back end would move them to registers or LDS.
fn keep_variables_on_stack(function: Function<'_>) {
    for store in function.instructions().filter(|store| store.opcode() == Opcode::Store) {
        if store.operand(1).underlying_object().operation() == Opcode::Alloca {
            store.set_volatile(true);
        }
    }
}
