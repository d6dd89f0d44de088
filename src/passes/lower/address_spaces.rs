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
use crate::diagnostics::demangle;
use crate::ir::{fault::Fault, pointer_uses, space};
use crate::llvm::{Global, Module, Opcode};
use crate::passes::{PassContext, ProgramState};

/// An `extern` static of this name is the shared memory whose size is given at launch.
const LAUNCH_SHARED: &str = "__dynamic_shared";

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let mut constants = Vec::new();
    for variable in module.variables().collect::<Vec<_>>() {
        let is_launch_shared = variable.is_declaration() && variable.name() == LAUNCH_SHARED;
        let space = match variable.section().as_str() {
            _ if is_launch_shared => space::SHARED,
            ".shared" => space::SHARED,
            ".constant" => space::CONSTANT,
            _ => continue,
        };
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
        if space == space::CONSTANT {
            constants.push(moved.name());
        }
    }
    module.commit();
    for variable in constants.iter().filter_map(|name| module.global(name)) {
        refuse_writes(module, variable);
    }
    Ok(())
}

fn refuse_writes<'m>(module: &'m Module, variable: Global<'m>) {
    let message =
        format!("`{}` is in constant memory, which a kernel cannot write", demangle(&variable.name()));
    for used in pointer_uses::of(*variable, &[Opcode::AddrSpaceCast, Opcode::GetElementPtr]) {
        if used.access.writes() {
            Fault::new(&message).plant(module, used.instruction);
        }
    }
}
