//! Where this back end does better with other passes than LLVM's usual ones.

use crate::ir::{self, space};
use crate::llvm::{Attributed, Function, Machine, Module, Opcode, Position, Value};
use crate::optimize;
use crate::options::{Emit, OptLevel, Options};

/// In instructions.
const LONG_FUNCTION: usize = 5000;
const SIMPLIFY: &str = "cgscc(inline,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    correlated-propagation,simplifycfg)),globaldce";
const HANDS_OFF: [&str; 2] = ["optnone", "noinline"];

pub fn run(module: &mut Module, machine: &Machine, options: &Options) -> Result<(), String> {
    let level = options.code.level;
    // A second round of unrolling and inlining only adds spills.
    let is_second_round =
        !matches!(level, OptLevel::None | OptLevel::Less) && !module.definitions().any(is_as_written);
    // The LTO passes lay out shared memory, after which no more of it can be linked in.
    let may_be_linked_again =
        options.files.emit.iter().any(|kind| matches!(kind, Emit::LlvmIr | Emit::LlvmBc))
            && module.variables().any(|variable| variable.address_space() == space::SHARED);
    if is_second_round && !may_be_linked_again {
        let number = if level == OptLevel::Aggressive { 3 } else { 2 };
        return machine.run_passes(module, &format!("lto<O{number}>"));
    }
    machine.run_passes(module, optimize::usual_pipeline(level))?;
    if level == OptLevel::None { simplify_long_functions(module, machine) } else { Ok(()) }
}

/// Whether it keeps a plain variable in a stack slot, as no optimised function does.
fn is_as_written(function: Function<'_>) -> bool {
    let is_plain_access = |slot: Value, user: Value| {
        user.as_instruction().is_some_and(|access| match access.opcode() {
            Opcode::Load => !access.is_volatile(),
            Opcode::Store => !access.is_volatile() && access.operand(0) != slot,
            Opcode::Call => access.as_call().is_some_and(|call| call.intrinsic().is_some()),
            _ => false,
        })
    };
    let is_variable = |slot: Value| {
        let generic = slot.users().into_iter().filter(|user| user.operation() == Opcode::AddressSpaceCast);
        let accesses: Vec<_> = generic
            .chain([slot])
            .flat_map(|pointer| pointer.users().into_iter().map(move |user| (pointer, user)))
            .filter(|(_, user)| user.operation() != Opcode::AddressSpaceCast)
            .collect();
        accesses.iter().any(|(_, user)| user.operation() == Opcode::Load)
            && accesses.iter().all(|&(pointer, user)| is_plain_access(pointer, user))
    };
    let entry = function.entry_block().into_iter().flat_map(|block| block.instructions());
    !function.has("optnone")
        && entry.filter(|slot| slot.opcode() == Opcode::Alloca).any(|slot| is_variable(*slot))
}

/// The back end's time grows with the square of a function's branches, and an unoptimised frame can
/// outgrow the stack. So long functions are simplified, with what they call, and no others.
fn simplify_long_functions(module: &mut Module, machine: &Machine) -> Result<(), String> {
    let long: Vec<_> = module
        .definitions()
        .filter(|function| !function.has("optnone") && function.instructions().nth(LONG_FUNCTION).is_some())
        .map(|function| *function)
        .collect();
    if long.is_empty() {
        return Ok(());
    }
    let chosen = ir::reach(long, |references| references.calls);
    let mut added = Vec::new();
    for function in module.definitions().filter(|function| !chosen.contains(function)) {
        for attribute in HANDS_OFF.into_iter().filter(|attribute| !function.has(attribute)) {
            function.add_attribute(Position::Function, module.context().attribute(attribute, 0));
            added.push((function.name(), attribute));
        }
    }
    machine.run_passes(module, SIMPLIFY)?;
    for (name, attribute) in added {
        module.function(&name).inspect(|function| function.remove_attribute(Position::Function, attribute));
    }
    Ok(())
}
