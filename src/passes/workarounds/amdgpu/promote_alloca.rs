//! AMDGPUPromoteAlloca turns a small array into a vector, and divides a negative byte offset as if it
//! were unsigned, so that `array[i - 1]` names no lane. Such an array stays on the stack. The optimiser
//! both makes those offsets and runs that pass, so the promotion is left to the back end.
//!
//! ```llvm
//! ; before
//! %previous = getelementptr i8, ptr addrspace(5) %element, i32 -4
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 -4)
//! %previous = getelementptr i8, ptr addrspace(5) %element, i32 %copy
//! ```
//!
//! That pass also uses an index after freeing it, if it is a load from an array that it has promoted too.
//! A `freeze` between them outlives the load.

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, Builder, Module, Opcode, Position, Value};
use crate::passes::PassContext;

const MOST_REGISTERS: &str = "amdgpu-promote-alloca-to-vector-max-regs";

/// Runs before the optimiser. [`resume`] lifts the limit again.
pub fn postpone(module: &mut Module, _: &PassContext) -> Result<()> {
    let limit = module.context().string_attribute(MOST_REGISTERS, "0");
    module.definitions().for_each(|function| function.add_attribute(Position::Function, limit));
    Ok(())
}

pub fn resume(module: &mut Module, _: &PassContext) -> Result<()> {
    module.definitions().for_each(|function| function.remove_attribute(Position::Function, MOST_REGISTERS));
    Ok(())
}

pub fn freeze_loaded_indexes(module: &mut Module, _: &PassContext) -> Result<()> {
    for gep in ir::instructions(module).filter(|gep| gep.opcode() == Opcode::GetElementPtr) {
        for (position, index) in (0..).zip(gep.operands()).skip(1) {
            if index.operation() == Opcode::Load && is_on_stack(index.operand(0)) && is_on_stack(*gep) {
                gep.set_operand(position, Builder::before(module, gep).freeze(index));
            }
        }
    }
    Ok(())
}

fn is_on_stack(pointer: Value<'_>) -> bool {
    pointer.underlying_object().operation() == Opcode::Alloca
}

pub fn hide_negative_offsets(module: &mut Module, _: &PassContext) -> Result<()> {
    for gep in ir::instructions(module).filter(|gep| gep.opcode() == Opcode::GetElementPtr) {
        for (position, index) in (0..).zip(gep.operands()) {
            if is_negative(index) && is_on_stack(*gep) {
                opaque::hide_operand(module, gep, position);
            }
        }
    }
    Ok(())
}

fn is_negative(index: Value<'_>) -> bool {
    index.as_integer().is_some_and(|bits| bits >> (index.ty().primitive_bits() - 1) == 1)
}
