//! rustc copies a kernel's struct parameter to the stack in order to index it. If that copy is only
//! read, this reads the parameter in place, which the driver keeps in constant memory.
//!
//! ```llvm
//! ; before
//! define ptx_kernel void @k([65 x i32] %table) {
//!   %copy = alloca [260 x i8]
//!   store [65 x i32] %table, ptr %copy
//! ; after
//! define ptx_kernel void @k(ptr byval([65 x i32]) %table) {
//! ```

use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access};
use crate::ir::{space, wrapper};
use crate::llvm::{Attributed, Builder, DataLayout, Function, Instruction, Module, Opcode, Position, Value};
use crate::passes::{PassContext, ProgramState};

/// A stack slot that holds a parameter and nothing else.
struct StackCopy<'m> {
    slot: Instruction<'m>,
    loads: Vec<Instruction<'m>>,
    /// The stores that fill it, and its lifetime markers.
    upkeep: Vec<Instruction<'m>>,
}

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    for mut kernel in module.definitions().filter(|function| function.is_kernel()).collect::<Vec<_>>() {
        for index in 0..kernel.parameter_count() {
            let parameter = kernel.parameters().nth(index as usize).expect("it is in range");
            let mut slots = kernel.instructions().filter(|slot| slot.opcode() == Opcode::Alloca);
            if parameter.ty().as_array().is_some()
                && let Some(copy) = slots.find_map(|slot| copy_in(&layout, slot, parameter))
            {
                kernel = pass_by_pointer(module, &layout, kernel, index, copy);
            }
        }
    }
    Ok(())
}

fn copy_in<'m>(layout: &DataLayout, slot: Instruction<'m>, parameter: Value<'m>) -> Option<StackCopy<'m>> {
    let (element, _) = parameter.ty().as_array()?;
    if layout.size(slot.allocated_type()?) != layout.size(parameter.ty())
        || slot.operand(0).as_integer() != Some(1)
    {
        return None;
    }
    // Where a value lies in the parameter, if it is the parameter or one of its elements.
    let offset_of = |value: Value<'m>| match value.as_instruction().and_then(Instruction::extracted_index) {
        Some(index) if value.operand(0) == parameter => Some(u64::from(index) * layout.size(element)),
        _ => (value == parameter).then_some(0),
    };
    let mut copy = StackCopy { slot, loads: Vec::new(), upkeep: Vec::new() };
    for used in pointer_uses::of(*slot, &[Opcode::GetElementPtr]) {
        match used.access {
            Access::Load if used.is_simple() => copy.loads.push(used.instruction),
            Access::Store
                if !used.is_volatile() && used.offset == Some(offset_of(used.instruction.operand(0))?) =>
            {
                copy.upkeep.push(used.instruction)
            }
            Access::Lifetime => copy.upkeep.push(used.instruction),
            _ => return None,
        }
    }
    (!copy.loads.is_empty()).then_some(copy)
}

/// A `byval` pointer is the same parameter in PTX as the array is.
fn pass_by_pointer<'m>(
    module: &'m Module,
    layout: &DataLayout,
    kernel: Function<'m>,
    index: u32,
    copy: StackCopy<'m>,
) -> Function<'m> {
    let context = module.context();
    let mut types = kernel.value_type().parameters();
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
    old.replace_all_uses_with(*Builder::before(module, first).load(array, new, alignment));
    kernel.move_body_to(successor);
    kernel.replace_with(*successor);
    successor
}
