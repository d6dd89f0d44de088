//! Marks each write to constant memory as a fault, before the optimiser deletes it as impossible.
//!
//! ```llvm
//! ; before
//! store float %x, ptr addrspace(4) @WEIGHTS
//! ; after
//! call void @ptx-link.fault.5eb1()
//! store float %x, ptr addrspace(4) @WEIGHTS
//! ```

use crate::diagnostics::{Result, demangle};
use crate::ir::pointer_uses::{self, PointerUse};
use crate::ir::{fault::Fault, space, walk};
use crate::llvm::{Attributed, Module, Opcode, Value};
use crate::passes::{PassContext, ProgramState};

/// What these make surely points where their operand does.
const CERTAIN: &[Opcode] = &[Opcode::AddrSpaceCast, Opcode::GetElementPtr];
const POSSIBLE: &[Opcode] = &[Opcode::AddrSpaceCast, Opcode::GetElementPtr, Opcode::Phi, Opcode::Select];

pub fn run(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    for variable in module.variables().filter(|variable| variable.address_space() == space::CONSTANT) {
        // A valid program never writes what its language calls constant, though it may seem able to.
        let is_mutable = !variable.is_global_constant();
        for used in pointer_uses::of(**variable, if is_mutable { POSSIBLE } else { CERTAIN }) {
            if used.access.writes() || (is_mutable && is_written_by_callee(&used)) {
                let name = demangle(&variable.name());
                Fault::new(format!("`{name}` is in constant memory, which a kernel cannot write"))
                    .plant(module, used.instruction);
            }
        }
    }
    Ok(())
}

fn is_written_by_callee(used: &PointerUse<'_>) -> bool {
    let uses = |parameter| pointer_uses::of(parameter, POSSIBLE);
    let onward = |parameter| uses(parameter).iter().flat_map(receiving_parameters).collect::<Vec<_>>();
    walk::reachable(receiving_parameters(used), onward)
        .any(|parameter| uses(parameter).iter().any(|used| used.access.writes()))
}

/// If the use is a direct call, the callee's parameters that get the pointer, and not a copy.
fn receiving_parameters<'m>(used: &PointerUse<'m>) -> Vec<Value<'m>> {
    let Some(call) = used.instruction.as_call() else { return Vec::new() };
    let Some(callee) = call.callee().as_function() else { return Vec::new() };
    let pairs = (0..).zip(call.arguments().zip(callee.parameters()));
    let given = pairs
        .filter(|&(index, (argument, _))| argument == used.pointer && callee.byval_type(index).is_none());
    given.map(|(_, (_, parameter))| parameter).collect()
}
