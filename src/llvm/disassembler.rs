//! Reads machine code back as text.

use super::MachineSpec;
use super::call::{borrowed_text, c_string};
use std::ptr::null_mut;

/// llvm-sys does not declare this function.
///
/// # Safety
/// No other thread may be registering a back end.
unsafe fn register() {
    #[cfg(not(feature = "static-llvm"))]
    {
        static SLOT: super::library::Slot = super::library::Slot::new();
        let signature = || -> unsafe extern "C" fn() { unreachable!("it only lends its type") };
        // SAFETY: that is the signature of every `LLVMInitialize` function.
        unsafe { SLOT.typed_like("LLVMInitializeAMDGPUDisassembler", signature)() }
    }
    #[cfg(feature = "static-llvm")]
    {
        unsafe extern "C" {
            fn LLVMInitializeAMDGPUDisassembler();
        }
        // SAFETY: the caller's promise.
        unsafe { LLVMInitializeAMDGPUDisassembler() }
    }
}

/// The instructions in AMDGPU code, up to any that LLVM cannot read.
pub fn disassemble(spec: &MachineSpec, mut code: &[u8]) -> Vec<String> {
    let [triple, cpu, features] =
        [&spec.triple, &spec.cpu, &spec.features.join(",")].map(|text| c_string(text));
    let mut instructions = Vec::new();
    let mut text = [0; 256];
    // SAFETY: LLVM only reads `code`, and ends the text within its buffer. The context is freed once.
    unsafe {
        register();
        let context = llvm!(LLVMCreateDisasmCPUFeatures(
            triple.as_ptr(),
            cpu.as_ptr(),
            features.as_ptr(),
            null_mut(),
            0,
            None,
            None
        ));
        while !context.is_null() && !code.is_empty() {
            match llvm!(LLVMDisasmInstruction(
                context,
                code.as_ptr().cast_mut(),
                code.len() as u64,
                0,
                text.as_mut_ptr(),
                text.len()
            )) {
                0 => break,
                length => code = &code[length..],
            }
            instructions.push(borrowed_text(text.as_ptr()));
        }
        llvm!(LLVMDisasmDispose(context));
    }
    instructions
}
