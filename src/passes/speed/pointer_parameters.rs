//! Tells each private function what all of its callers know about the pointers that they pass.
//!
//! Rust passes arrays by address, so a helper that is not inlined reads even an aligned alloca a
//! byte at a time, and through a generic address.
//!
//! ```llvm
//! ; before
//! define internal void @helper(ptr %p) {
//! ; after
//! define internal void @helper(ptr align 16 %p) {
//!   %local = addrspacecast ptr %p to ptr addrspace(5)
//! ```

use super::memory_loops::WIDEST;
use crate::diagnostics::Result;
use crate::ir::{self, kernel, space};
use crate::llvm::{Attributed, Call, Function, Module, Opcode, Position, Value};
use crate::passes::PassContext;
use rustc_hash::FxHashMap;

/// Unreachable code may compute a pointer from itself.
const MOST_STEPS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
struct Known {
    space: u32,
    alignment: u64,
}

const NOTHING: Known = Known { space: space::GENERIC, alignment: 1 };

impl Known {
    fn common(self, other: Self) -> Self {
        let space = if self.space == other.space { self.space } else { space::GENERIC };
        Self { space, alignment: self.alignment.min(other.alignment) }
    }
}

struct PointerParameter<'m> {
    function: Function<'m>,
    index: u32,
    value: Value<'m>,
}

pub fn infer_alignment(module: &mut Module, context: &PassContext) -> Result<()> {
    let mut has_raised = false;
    for (PointerParameter { function, index, .. }, Known { alignment, .. }) in survey(module) {
        let at = Position::Parameter(index);
        if alignment > function.number(at, "align").unwrap_or(1) {
            function.remove_attribute(at, "align");
            function.add_attribute(at, module.context().attribute("align", alignment));
            has_raised = true;
        }
    }
    if has_raised {
        context.run_llvm(module, "function(infer-alignment)")?;
    }
    Ok(())
}

/// Casts each pointer to its address space and back, which the back end follows.
pub fn infer_address_spaces(module: &mut Module, _: &PassContext) -> Result<()> {
    for (PointerParameter { value, .. }, known) in survey(module) {
        if known.space != space::GENERIC {
            space::assume(module, value, known.space);
        }
    }
    Ok(())
}

fn survey<'m>(module: &'m Module) -> Vec<(PointerParameter<'m>, Known)> {
    let functions: Vec<_> =
        module.definitions().filter(|&function| has_only_known_callers(function)).collect();
    let mut unsettled: Vec<_> = functions.iter().flat_map(|function| function.calls()).collect();
    let parameters: Vec<_> = functions.into_iter().flat_map(pointers_of).collect();
    // Nothing is assumed of a parameter until a call reaches it, so recursion loses nothing.
    let mut known: FxHashMap<_, _> = parameters.iter().map(|parameter| (parameter.value, None)).collect();
    while let Some(call) = unsettled.pop() {
        let Some(callee) = call.callee().as_function() else { continue };
        let mut has_changed = false;
        for (argument, parameter) in call.arguments().zip(callee.parameters()) {
            let Some(&before) = known.get(&parameter) else { continue };
            let after = about(argument, call, &known).into_iter().chain(before).reduce(Known::common);
            has_changed |= known.insert(parameter, after) != Some(after);
        }
        if has_changed {
            unsettled.extend(callee.instructions().filter_map(|instruction| instruction.as_call()));
        }
    }
    parameters
        .into_iter()
        .filter_map(|parameter| known[&parameter.value].map(|known| (parameter, known)))
        .collect()
}

fn has_only_known_callers(function: Function<'_>) -> bool {
    function.is_local()
        && !function.is_kernel()
        && !ir::is_address_taken(function)
        && function.calls().iter().all(|call| call.signature() == function.value_type())
}

/// Its generic pointers, but for those that stand for a copy.
fn pointers_of(function: Function<'_>) -> impl Iterator<Item = PointerParameter<'_>> {
    let all = (0..).zip(function.parameters()).map(move |(index, value)| PointerParameter {
        function,
        index,
        value,
    });
    all.filter(move |parameter| {
        parameter.value.ty().address_space() == Some(space::GENERIC)
            && function.byval_type(parameter.index).is_none()
    })
}

/// `None` if it comes from a parameter that no call has reached yet.
fn about<'m>(
    mut pointer: Value<'m>,
    call: Call<'m>,
    known: &FxHashMap<Value<'m>, Option<Known>>,
) -> Option<Known> {
    let mut alignment = u64::from(WIDEST);
    let mut cast_from = None;
    for _ in 0..MOST_STEPS {
        match pointer.operation() {
            Opcode::GetElementPtr => {
                alignment = 1 << (pointer.byte_offset().unwrap_or(1) | alignment).trailing_zeros()
            }
            Opcode::AddrSpaceCast => cast_from = cast_from.or(pointer.operand(0).ty().address_space()),
            _ => break,
        }
        pointer = pointer.operand(0);
    }
    let base = match (known.get(&pointer), pointer.as_instruction()) {
        (Some(parameter), _) => (*parameter)?,
        (_, Some(slot)) if slot.opcode() == Opcode::Alloca => {
            Known { space: space::STACK, alignment: slot.alignment().into() }
        }
        _ if kernel::is_from_host(call.function(), pointer) => Known { space: space::GLOBAL, ..NOTHING },
        _ => NOTHING,
    };
    let space =
        cast_from.filter(|&from| [space::GLOBAL, space::SHARED].contains(&from)).unwrap_or(base.space);
    Some(Known { alignment: base.alignment.min(alignment), space })
}
