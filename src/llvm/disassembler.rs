//! Reads machine code back as text.

use super::MachineSpec;
use super::call::{borrowed_text, c_string, sys};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Once;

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

pub struct Disassembler(sys::LLVMDisasmContextRef);

impl Disassembler {
    pub fn for_amdgpu(spec: &MachineSpec) -> Result<Self, String> {
        static REGISTERED: Once = Once::new();
        let [triple, cpu, features] =
            [&spec.triple, &spec.cpu, &spec.features.join(",")].map(|text| c_string(text));
        // SAFETY: the back end was registered before any thread started, and LLVM copies the strings.
        let context = unsafe {
            REGISTERED.call_once(|| register());
            llvm!(LLVMCreateDisasmCPUFeatures(
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                null_mut(),
                0,
                None,
                None
            ))
        };
        if context.is_null() {
            return Err(format!("LLVM cannot disassemble code for {}", spec.cpu));
        }
        Ok(Self(context))
    }

    /// Each instruction's text, and its place in `code`. A word that LLVM cannot read is left out.
    pub fn instructions(&self, code: &[u8]) -> Vec<(Range<u64>, String)> {
        let (mut instructions, mut text, mut start) = (Vec::new(), [0; 256], 0);
        while let Some(rest @ [_, ..]) = code.get(start..) {
            // SAFETY: LLVM only reads `rest`, and ends the text within its buffer.
            unsafe {
                let (bytes, count) = (rest.as_ptr().cast_mut(), rest.len() as u64);
                let size =
                    llvm!(LLVMDisasmInstruction(self.0, bytes, count, 0, text.as_mut_ptr(), text.len()));
                if size > 0 {
                    instructions.push((start as u64..(start + size) as u64, borrowed_text(text.as_ptr())));
                }
                start += size.max(4);
            }
        }
        instructions
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { llvm!(LLVMDisasmDispose(self.0)) }
    }
}
