//! Rust has no syntax for shared or constant memory, so a static's section or name asks for it.
//!
//! ```llvm
//! ; before
//! @TILE = global [256 x i8] undef, section ".shared"
//! ; after
//! @TILE = addrspace(3) global [256 x i8] undef
//! ```

use super::generic_pointers;
use crate::diagnostics::Result;
use crate::ir::space;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};

/// An `extern` static of this name is the shared memory whose size is given at launch.
const LAUNCH_SHARED: &str = "__dynamic_shared";

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    for variable in module.variables().collect::<Vec<_>>() {
        let is_launch_shared = variable.is_declaration() && variable.name() == LAUNCH_SHARED;
        let asked =
            if is_launch_shared { Some(space::SHARED) } else { space::of_section(&variable.section()) };
        let Some(space) = asked else { continue };
        variable.set_section("");
        if variable.address_space() == space {
            continue;
        }
        let moved = if is_launch_shared {
            let bytes = module.add_variable("", module.context().integer_type(8).array(0), space);
            bytes.set_alignment(variable.alignment().max(16));
            bytes
        } else {
            variable.remade(module, variable.initializer(), space)
        };
        moved.set_global_constant(space == space::CONSTANT && variable.is_global_constant());
        moved.set_externally_initialized(
            space == space::CONSTANT && !moved.is_global_constant() && !moved.is_local(),
        );
        if variable.address_space() != space::GENERIC {
            generic_pointers::redirect(module, variable, moved);
        }
        variable.replace_with(*moved);
    }
    Ok(())
}
