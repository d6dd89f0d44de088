//! Rewrites what a back end cannot take, or would take wrongly. Each file is one such thing.
//! What only one vendor's back end needs is under `target`.

mod aliases;
mod allocator_shim;
mod arithmetic;
mod called_kernels;
mod constructors;
pub mod conventions;
mod convergence;
pub mod float_modes;
mod generic_pointers;
mod half_overflow;
pub mod math;
pub mod math_names;
mod memory_spaces;
pub mod quad;
pub mod runtime;
mod signatures;
pub mod signed_zeros;

pub use constructors::Structors;

use crate::diagnostics::Result;
use crate::input::Object;
use crate::ir::{self, fault::Fault};
use crate::llvm::{Builder, Function, Machine, Module, Opcode, Type, Value};
use crate::options::Options;
use crate::target::Target;

/// Runs on each needed function as it is loaded, so that the calls made here get resolved.
pub fn on_load<'m>(module: &'m Module, function: Function<'m>, target: &dyn Target) {
    conventions::normalize(function, target);
    for instruction in function.instructions() {
        match instruction.as_call() {
            Some(call) => {
                conventions::normalize_call(instruction);
                math::lower(module, call, target);
            }
            None => {
                half_overflow::keep(module, instruction);
                quad::lower(module, instruction);
            }
        }
    }
}

/// Runs on the linked program. Returns the faults that no optimising can cure.
pub fn program(
    module: &mut Module,
    structors: &Structors,
    objects: &[&Object],
    target: &dyn Target,
    machine: &Machine,
    options: &Options,
) -> Result<Vec<Fault>> {
    aliases::resolve(module);
    allocator_shim::bypass(module);
    called_kernels::separate(module);
    memory_spaces::place(module);
    target.prepare(module, objects)?;
    signatures::reconcile(module, target);
    let faults = constructors::arrange(module, structors, target, machine, &options.symbols)?;
    convergence::assume(module);
    float_modes::apply(module, &options.code)?;
    Ok(faults)
}

/// Runs on a unit once it is optimised. Returns whether it left calls to inline.
pub fn unit(module: &mut Module, options: &Options) -> Result<bool> {
    for instruction in ir::instructions(module) {
        if options.code.fast_math && instruction.opcode() == Opcode::FloatRemainder {
            continue;
        }
        arithmetic::lower(module, instruction);
    }
    runtime::supply(module)
}

/// Applies `scalar` to the operands, or to each of their lanes. Scalar operands serve every lane.
pub fn per_lane<'m>(
    builder: &Builder<'m>,
    result: Type<'m>,
    operands: &[Value<'m>],
    scalar: impl Fn(&[Value<'m>]) -> Value<'m>,
) -> Value<'m> {
    let Some(lanes) = result.lanes() else { return scalar(operands) };
    (0..lanes).fold(result.poison(), |vector, index| {
        let lane = |&operand: &Value<'m>| {
            if operand.ty().lanes().is_some() { builder.lane(operand, index) } else { operand }
        };
        builder.insert_lane(vector, scalar(&operands.iter().map(lane).collect::<Vec<_>>()), index)
    })
}

/// Keeps an integer within limits. It is signed if it has a least one.
fn clamp<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    value: Value<'m>,
    least: Option<Value<'m>>,
    most: Value<'m>,
) -> Value<'m> {
    let ty = value.ty();
    let limit =
        |how, value, limit| **builder.call_named(module, &format!("llvm.{how}.{ty}"), ty, &[value, limit]);
    match least {
        Some(least) => limit("smax", limit("smin", value, most), least),
        None => limit("umin", value, most),
    }
}
