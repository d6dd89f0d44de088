//! Rust has no syntax for shared or constant memory, so a static's section or name asks for it.

use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{Attributed, Builder, Call, Instruction, Module, Opcode, Position, Value, Variable};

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
            reach_generically(module, variable, moved);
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

/// rustc's AMDGPU code reaches a static through pointers to global memory, which cannot point
/// anywhere else. This rebuilds all that derive from `old` as generic pointers to `new`.
fn reach_generically<'m>(module: &'m Module, old: Variable<'m>, new: Variable<'m>) {
    let generic = module.context().pointer_type(space::GENERIC);
    let mut pending = vec![(**old, new.in_space_of(generic))];
    let mut retired: Vec<Instruction> = Vec::new();
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some((old_pointer, pointer)) = pending.pop() {
        for user in old_pointer.users() {
            let instruction = user.as_instruction();
            let builder = instruction.map_or_else(
                || Builder::for_constants(module),
                |instruction| Builder::before(module, instruction),
            );
            // Any other pointer that is cast here is replaced in its turn, if it derives from `old`.
            let widened = |builder: &Builder<'m>, value: Value<'m>| {
                if value == old_pointer { pointer } else { builder.pointer_cast(value, generic) }
            };
            let twin = match (user.operation(), instruction) {
                (Opcode::AddressSpaceCast, _) => {
                    user.replace_uses(builder.pointer_cast(pointer, user.ty()));
                    retired.extend(instruction);
                    continue;
                }
                (Opcode::ElementPointer | Opcode::Select | Opcode::Phi, _) if !seen.insert(user) => continue,
                (Opcode::ElementPointer, _) => builder.element_pointer(
                    user.indexed_type().expect("it is one"),
                    pointer,
                    &user.operands().skip(1).collect::<Vec<_>>(),
                ),
                (Opcode::Select, Some(_)) => builder.select(
                    user.operand(0),
                    cast(module, &builder, user.operand(1)),
                    cast(module, &builder, user.operand(2)),
                ),
                (Opcode::Phi, Some(phi)) => {
                    let twin = builder.phi(generic);
                    for (index, value) in (0..).zip(phi.operands()) {
                        let from = phi.incoming_block(index);
                        let earlier = (0..index)
                            .find(|&earlier| phi.incoming_block(earlier) == from)
                            .map(|earlier| twin.operand(earlier));
                        let end =
                            Builder::before(module, from.last_instruction().expect("a block is not empty"));
                        twin.add_incoming(earlier.unwrap_or_else(|| cast(module, &end, value)), from);
                    }
                    *twin
                }
                (Opcode::Compare, Some(compare)) => {
                    (0..2).for_each(|index| {
                        compare.set_operand(index, widened(&builder, compare.operand(index)))
                    });
                    continue;
                }
                (Opcode::PointerToInteger, _) => {
                    user.replace_uses(builder.cast(crate::llvm::Cast::PointerToInteger, pointer, user.ty()));
                    retired.extend(instruction);
                    continue;
                }
                (_, Some(instruction)) => {
                    match (
                        instruction.address_index(),
                        instruction.as_call().filter(|&call| ir::is_memory_intrinsic(call)),
                    ) {
                        (Some(index), _)
                            if instruction.operands().filter(|&operand| operand == old_pointer).count()
                                == 1
                                && instruction.operand(index) == old_pointer =>
                        {
                            instruction.set_operand(index, pointer);
                        }
                        (_, Some(call)) => retype_intrinsic(module, &builder, call, old_pointer, pointer),
                        _ => Fault::new(format!(
                            "a pointer to `{}` is kept as one to global memory, where it is not",
                            demangle(&old.name())
                        ))
                        .plant(module, instruction),
                    }
                    continue;
                }
                _ => continue,
            };
            retired.extend(instruction);
            pending.push((user, twin));
            // The casts just made are users of this pointer too.
            if user.operation() != Opcode::ElementPointer {
                pending.push((old_pointer, pointer));
            }
        }
    }
    seen.clear();
    retired
        .into_iter()
        .filter(|instruction| seen.insert(**instruction))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(Instruction::erase);
}

fn cast<'m>(module: &'m Module, builder: &Builder<'m>, pointer: Value<'m>) -> Value<'m> {
    builder.pointer_cast(pointer, module.context().pointer_type(space::GENERIC))
}

/// A memory intrinsic's name spells its pointers' address spaces.
fn retype_intrinsic<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    call: Call<'m>,
    old: Value<'m>,
    new: Value<'m>,
) {
    let arguments: Vec<_> =
        call.arguments().map(|argument| if argument == old { new } else { argument }).collect();
    let name = call.callee().name();
    let spaces =
        arguments.iter().filter_map(|argument| Some(format!(".p{}", argument.ty().address_space()?)));
    let name = format!(
        "{}{}.{}",
        name.split(".p").next().unwrap_or_default(),
        spaces.collect::<String>(),
        arguments[2].ty()
    );
    let rebuilt = builder.call_named(module, &name, call.ty(), &arguments);
    (0..2).for_each(|index| rebuilt.copy_attributes(Position::Parameter(index), call));
    call.erase();
}
