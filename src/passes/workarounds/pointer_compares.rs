//! Loop strength reduction may replace a test of a pointer against the end of its range by one of a wider
//! counter. It then compares all of that counter's bits, though only the pointer's are right, and the loop
//! runs past its end. It narrows the counter for a test of integers.
//!
//! ```llvm
//! ; before
//! %is_done = icmp eq ptr addrspace(5) %next, %end
//! ; after, where each is a `ptrtoint`
//! %is_done = icmp eq i32 %next_address, %end_address
//! ```

use crate::diagnostics::Result;
use crate::ir::{pointer_uses, space, walk};
use crate::llvm::{Builder, Cast, DataLayout, Module, Opcode, Value};
use crate::passes::PassContext;

/// A pointer that comes from more values than this is taken to be narrow.
const MOST_ANCESTORS: usize = 100;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    for function in module.definitions() {
        let phis = function.instructions().filter(|one| one.opcode() == Opcode::Phi);
        // A function with no phi has no loop. Any other may count in 64 bits.
        let Some(counter_bits) = phis.map(|phi| phi.ty().integer_bits().unwrap_or(0).max(64)).max() else {
            continue;
        };
        for compare in function.instructions() {
            let Some(predicate) = compare.equality() else { continue };
            let Some(space) = compare.operand(0).ty().address_space() else { continue };
            if compare.operands().all(|pointer| may_be_narrower(pointer, counter_bits, &layout)) {
                let builder = Builder::before(module, compare);
                let address = module.context().integer_type(8 * layout.pointer_size(space));
                let [left, right] =
                    [0, 1].map(|at| builder.cast(Cast::PtrToInt, compare.operand(at), address));
                compare.replace_with(builder.icmp(predicate, left, right));
            }
        }
    }
    Ok(())
}

/// The back end moves a generic pointer to the address space that it comes from.
fn may_be_narrower(pointer: Value<'_>, bits: u32, layout: &DataLayout) -> bool {
    let ancestors = walk::reachable([pointer], |value| {
        if value.ty().address_space() == Some(space::GENERIC) {
            pointer_uses::bases(value)
        } else {
            Vec::new()
        }
    });
    ancestors.enumerate().any(|(count, value)| {
        let space =
            if value.operation() == Opcode::Alloca { Some(space::STACK) } else { value.ty().address_space() };
        count == MOST_ANCESTORS || space.is_some_and(|space| 8 * layout.pointer_size(space) < bits)
    })
}
