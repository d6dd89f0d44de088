//! rustc copies a kernel's struct parameter to the stack in order to index it. If that copy is only
//! read, this reads the parameter in place, which the driver keeps in constant memory.

use crate::ir::{space, wrapper};
use crate::llvm::{Attributed, Builder, Function, Instruction, Layout, Module, Opcode, Position, Value};

/// A stack slot that holds a parameter and nothing else.
struct Copy<'m> {
    slot: Instruction<'m>,
    loads: Vec<Instruction<'m>>,
    /// The stores that fill it, and its lifetime markers.
    upkeep: Vec<Instruction<'m>>,
}

pub fn read_in_place(module: &Module) {
    let Some(layout) = module.layout() else { return };
    for mut kernel in module.definitions().filter(|function| function.is_kernel()).collect::<Vec<_>>() {
        for index in 0..kernel.parameter_count() {
            let parameter = kernel.parameters().nth(index as usize).expect("it is in range");
            let slots = kernel.instructions().filter(|slot| slot.opcode() == Opcode::Alloca);
            if parameter.ty().as_array().is_some()
                && let Some(copy) = { slots }.find_map(|slot| copy_in(&layout, slot, parameter))
            {
                kernel = pass_by_pointer(module, &layout, kernel, index, copy);
            }
        }
    }
}

fn copy_in<'m>(layout: &Layout, slot: Instruction<'m>, parameter: Value<'m>) -> Option<Copy<'m>> {
    let (element, _) = parameter.ty().as_array()?;
    (layout.size(slot.allocated_type()?) == layout.size(parameter.ty())
        && slot.operand(0).as_integer() == Some(1))
    .then_some(())?;
    let mut copy = Copy { slot, loads: Vec::new(), upkeep: Vec::new() };
    // Each pointer, with its offset if that is known.
    let mut pointers = vec![(*slot, Some(0))];
    while let Some((pointer, offset)) = pointers.pop() {
        for user in pointer.users().into_iter().filter_map(Value::as_instruction) {
            match user.opcode() {
                Opcode::ElementPointer => {
                    pointers.push((
                        *user,
                        offset
                            .zip(user.byte_offset())
                            .and_then(|(offset, step)| u64::checked_add(offset, step)),
                    ));
                }
                Opcode::Load if !user.is_volatile() && !user.is_atomic() => copy.loads.push(user),
                Opcode::Store if !user.is_volatile() => {
                    let value = user.operand(0);
                    let field = value
                        .as_instruction()
                        .and_then(Instruction::extracted_field)
                        .filter(|_| value.operand(0) == parameter);
                    let home = if value == parameter { 0 } else { u64::from(field?) * layout.size(element) };
                    (offset == Some(home)).then(|| copy.upkeep.push(user))?;
                }
                _ => user.as_call()?.intrinsic()?.starts_with("lifetime.").then(|| copy.upkeep.push(user))?,
            }
        }
    }
    (!copy.loads.is_empty()).then_some(copy)
}

/// A `byval` pointer is the same parameter in PTX as the array is.
fn pass_by_pointer<'m>(
    module: &'m Module,
    layout: &Layout,
    kernel: Function<'m>,
    index: u32,
    copy: Copy<'m>,
) -> Function<'m> {
    let context = module.context();
    let mut types = kernel.content_type().parameters();
    let array = std::mem::replace(&mut types[index as usize], context.pointer_type(space::GENERIC));
    let successor = wrapper::look_alike(module, kernel, context.void_type().function(&types));
    let alignment = layout.alignment(array);
    successor.add_attribute(Position::Parameter(index), context.type_attribute("byval", array));
    successor.add_attribute(Position::Parameter(index), context.attribute("align", alignment.into()));
    let [old, new] = [kernel, successor]
        .map(|function| function.parameters().nth(index as usize).expect("it is in range"));

    copy.upkeep.into_iter().for_each(Instruction::erase);
    copy.loads.iter().for_each(|load| load.set_alignment(load.alignment().min(alignment)));
    copy.slot.replace_with(new);
    let first = kernel.instructions().next().expect("a body is not empty");
    old.replace_uses(*Builder::before(module, first).load(array, new, alignment));
    kernel.move_body_to(successor);
    kernel.replace_with(*successor);
    successor
}
