//! Defines the constants with which ROCm's device libraries choose their code, and states the code
//! object version.
//!
//! ```llvm
//! ; before
//! @__oclc_ISA_version = external addrspace(4) constant i32
//! ; after
//! @__oclc_ISA_version = internal addrspace(4) constant i32 9010
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Linkage, Module};
use crate::passes::{PassContext, ProgramState};
use crate::target::amdgpu::{Amdgpu, CODE_OBJECT_FLAG};

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let target = context.vendor::<Amdgpu>();
    module.set_integer_flag(CODE_OBJECT_FLAG, target.code_object_version);
    for variable in module.variables().filter(|variable| variable.value_type().integer_bits().is_some()) {
        // A compiler may have linked the libraries into an input.
        state.uses_device_library |= variable.name().starts_with("__oclc_");
        // An input may define a setting, and only the one for the ABI must be overruled.
        let is_open = variable.is_declaration() || variable.name() == "__oclc_ABI_version";
        if let Some(value) =
            target.library_setting(&variable.name(), state.library_allowances).filter(|_| is_open)
        {
            variable.set_initializer(Some(variable.value_type().integer(value)));
            variable.set_global_constant(true);
            variable.set_linkage(Linkage::Internal);
        }
    }
    Ok(())
}
