//! Makes each call into machine code count as a use of all the registers that such code uses.
//!
//! ```llvm
//! ; before
//! call void @in_machine_code()
//! ; after
//! call void asm sideeffect "", "~{v60}"()
//! call void @in_machine_code()
//! ```

use crate::diagnostics::Result;
use crate::input::elf::ElfObject;
use crate::llvm::{Assembly, Builder, Module, Visibility};
use crate::passes::{PassContext, ProgramState};
use crate::target::amdgpu::outside_calls::{KINDS, registers_used};

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let outside = module
        .functions()
        .filter(|function| function.is_declaration() && function.visibility() != Visibility::Default);
    let calls: Vec<_> = outside.flat_map(|function| function.calls()).collect();
    if calls.is_empty() {
        return Ok(());
    }
    let mut clobbers = std::collections::BTreeSet::new();
    for object in &state.objects {
        let used = registers_used(context.target.spec(), &ElfObject::read(object.bytes)?);
        // The first 34 scalar registers include the stack's, and any call takes them.
        let highest = KINDS
            .iter()
            .zip(used)
            .filter(|((letter, ..), count)| *count > if *letter == 's' { 34 } else { 0 });
        clobbers.extend(highest.map(|((letter, ..), count)| format!("~{{{letter}{}}}", count - 1)));
    }
    let reserve =
        Assembly { text: "", constraints: &Vec::from_iter(clobbers).join(","), has_side_effects: true };
    for call in calls {
        Builder::before(module, *call).assembly(reserve, module.context().void_type(), &[]);
    }
    Ok(())
}
