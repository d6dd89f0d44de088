//! Rust has no syntax for shared or constant memory, so a static's section or name asks for it.

use super::generic_pointers;
use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{Module, Opcode, Variable};

/// An `extern` static of this name is the shared memory whose size is given at launch.
const LAUNCH_SHARED: &str = "__dynamic_shared";

pub fn place(module: &Module) {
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
        moved.set_read_only(space == space::CONSTANT && variable.is_read_only());
        moved.set_externally_initialized(
            space == space::CONSTANT && !moved.is_read_only() && !moved.is_local(),
        );
        if variable.address_space() != space::GENERIC {
            generic_pointers::redirect(module, variable, moved);
        }
        variable.replace_with(*moved);
        if space == space::CONSTANT {
            refuse_writes(module, moved);
        }
    }
}

fn refuse_writes<'m>(module: &'m Module, variable: Variable<'m>) {
    let mut pointers = vec![**variable];
    while let Some(pointer) = pointers.pop() {
        for user in pointer.users() {
            let is_write = match user.operation() {
                Opcode::AddressSpaceCast | Opcode::ElementPointer => {
                    pointers.push(user);
                    false
                }
                Opcode::Store => user.operand(1) == pointer,
                Opcode::ReadModifyWrite | Opcode::CompareExchange => user.operand(0) == pointer,
                _ => user
                    .as_call()
                    .is_some_and(|call| ir::is_memory_intrinsic(call) && call.operand(0) == pointer),
            };
            if let Some(write) = user.as_instruction().filter(|_| is_write) {
                Fault::new(format!(
                    "`{}` is in constant memory, which a kernel cannot write",
                    demangle(&variable.name())
                ))
                .plant(module, write);
            }
        }
    }
}
