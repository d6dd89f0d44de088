//! An atomic instruction traps on an address in the stack. Only its own thread can see that memory,
//! so where an address may be there, a check at run time chooses a plain access.
//!
//! ```llvm
//! ; before
//! %old = atomicrmw add ptr %p, i32 1 monotonic
//! ; after
//! %is_local = call i1 @llvm.nvvm.isspacep.local(ptr %p)
//! br i1 %is_local, label %load_add_store, label %atomicrmw
//! ```

use crate::diagnostics::Result;
use crate::ir::{kernel, space};
use crate::llvm::{Attributed, Builder, Function, Instruction, Linkage, Module, Opcode, Position};
use crate::passes::PassContext;

const PREFIX: &str = "ptx-link.on-stack.";

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let mut plain = module.context().empty_module();
    let atomics: Vec<_> = module.definitions().flat_map(doubtful_atomics).collect();
    if atomics.is_empty() {
        return Ok(());
    }
    for (number, atomic) in atomics.into_iter().enumerate() {
        let name = format!("{PREFIX}{number}");
        let copy = helper_for(&plain, &name, atomic);
        finish_with(Builder::in_new_block(&plain, copy), copy, atomic);
        let guarded = helper_for(module, &format!("{name}.guarded"), atomic);
        choose_at_run_time(module, guarded, atomic, &name);
        let operands: Vec<_> = atomic.operands().collect();
        atomic.replace_with(**Builder::before(module, atomic).call(guarded, atomic.ty(), &operands));
    }
    plain.set_target(&module.triple(), &context.machine.data_layout());
    context.run_llvm(&mut plain, "lower-atomic")?;
    module.link(plain)?;
    let is_helper = |function: &Function| function.name().starts_with(PREFIX);
    module.definitions().filter(is_helper).for_each(|helper| helper.set_linkage(Linkage::Internal));
    context.run_llvm(module, "always-inline,globaldce")
}

fn doubtful_atomics(function: Function<'_>) -> Vec<Instruction<'_>> {
    let may_be_on_stack = |atomic: &Instruction| {
        let Some(address) = atomic.pointer_operand_index().map(|index| atomic.operand(index)) else {
            return false;
        };
        let base = address.underlying_object();
        address.ty().address_space() == Some(space::GENERIC)
            && base.as_global().is_none()
            && !kernel::is_from_host(function, base)
    };
    let mut atomics: Vec<_> = function
        .instructions()
        .filter(|instruction| instruction.is_atomic())
        .filter(may_be_on_stack)
        .collect();
    let has_stack = || {
        (0..function.parameter_count()).any(|index| function.byval_type(index).is_some())
            || function.instructions().any(|slot| slot.opcode() == Opcode::Alloca)
    };
    if !atomics.is_empty() && function.is_kernel() && !has_stack() {
        atomics.clear();
    }
    atomics
}

/// An empty function that takes the instruction's operands, and returns its result.
fn helper_for<'m>(module: &'m Module, name: &str, atomic: Instruction<'m>) -> Function<'m> {
    let operands: Vec<_> = atomic.operands().map(|operand| operand.ty()).collect();
    let helper = module.add_function(name, atomic.ty().function(&operands));
    helper.add_attribute(Position::Function, module.context().attribute("alwaysinline", 0));
    helper
}

fn finish_with<'m>(builder: Builder<'m>, helper: Function<'m>, atomic: Instruction<'m>) {
    let copy = builder.copy_of(atomic);
    (0..).zip(helper.parameters()).for_each(|(index, parameter)| copy.set_operand(index, parameter));
    builder.ret(Some(*copy));
}

fn choose_at_run_time<'m>(module: &'m Module, helper: Function<'m>, atomic: Instruction<'m>, plain: &str) {
    let context = module.context();
    let [entry, on_stack, elsewhere] = [(); 3].map(|()| Builder::in_new_block(module, helper));
    let operands: Vec<_> = helper.parameters().collect();
    let address = operands[atomic.pointer_operand_index().unwrap_or(0) as usize];
    let is_on_stack =
        entry.call_named(module, "llvm.nvvm.isspacep.local", context.integer_type(1), &[address]);
    entry.cond_br(**is_on_stack, on_stack.block(), elsewhere.block());
    let result = on_stack.call_named(module, plain, atomic.ty(), &operands);
    on_stack.ret(Some(**result));
    finish_with(elsewhere, helper, atomic);
}
