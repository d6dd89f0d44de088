//! What PTX, or this LLVM, cannot write down.

use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault};
use crate::llvm::{Module, Type};

/// The first LLVM that has the instructions for them.
const FIRST_WITH_128_BIT_ATOMICS: u32 = 22;

pub fn faults(module: &Module, llvm_major: u32) -> Vec<Fault> {
    let mut faults = badly_passed(module, llvm_major);
    faults.extend(module.aliases().map(|alias| {
        Fault::new(format!("`{}` is a second name for a static, which PTX cannot express", alias.name()))
            .of(alias.name())
    }));
    if llvm_major < FIRST_WITH_128_BIT_ATOMICS {
        let help = format!("link with LLVM {FIRST_WITH_128_BIT_ATOMICS} or later, for sm_90");
        let atomics = ir::instructions(module).filter(|&one| super::requirements::is_128_bit_atomic(one));
        faults.extend(atomics.map(|atomic| {
            Fault::new(format!("LLVM {llvm_major} cannot write a 128-bit atomic")).help(&help).at(atomic)
        }));
    }
    faults
}

/// The functions with a vector in their signature that the back end gives too little room.
fn badly_passed(module: &Module, llvm_major: u32) -> Vec<Fault> {
    let is_bad = |ty: Type| ty.lanes_of(1).is_some() || (llvm_major < 20 && ty.lanes_of(8) == Some(2));
    let faults = module.functions().filter(|function| !function.is_intrinsic()).filter_map(|function| {
        let signature = function.value_type();
        let bad =
            signature.parameters().into_iter().chain([signature.result()]).find(|ty| ty.contains(&is_bad))?;
        let message = format!(
            "`{}` passes a `{bad}`, which LLVM {llvm_major} lays out wrongly",
            demangle(&function.name())
        );
        Some(
            Fault::new(message)
                .help("pass it as an integer, or have the function inlined")
                .of(function.name()),
        )
    });
    faults.collect()
}
