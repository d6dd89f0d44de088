//! A configured back end: runs passes and generates code.

use super::call::{IntoRaw, borrowed_text, c_string, owned_bytes, owned_text, sys};
use super::{DataLayout, Llvm, Module};
use std::ptr::null_mut;

mirrored_enum! {
    CodegenLevel: LLVMCodeGenOptLevel {
        None = LLVMCodeGenLevelNone,
        Less = LLVMCodeGenLevelLess,
        Default = LLVMCodeGenLevelDefault,
        Aggressive = LLVMCodeGenLevelAggressive,
    }
}

mirrored_enum! {
    FileKind: LLVMCodeGenFileType { Assembly = LLVMAssemblyFile, Object = LLVMObjectFile }
}

#[derive(Clone, Debug)]
pub struct MachineSpec {
    pub triple: String,
    pub cpu: String,
    /// Each with its sign.
    pub features: Vec<String>,
    /// Modes that this LLVM takes as a string attribute on each function, and not as a feature.
    pub attributes: Vec<&'static str>,
    pub level: CodegenLevel,
}

pub struct TargetMachine(sys::LLVMTargetMachineRef);

impl TargetMachine {
    pub fn new(_: &Llvm, spec: &MachineSpec) -> Result<Self, String> {
        let [triple, cpu, features] =
            [&spec.triple, &spec.cpu, &spec.features.join(",")].map(|text| c_string(text));
        let (mut target, mut message) = (null_mut(), null_mut());
        let (relocation, model) =
            (sys::LLVMRelocMode::LLVMRelocPIC, sys::LLVMCodeModel::LLVMCodeModelDefault);
        // SAFETY: LLVM copies the strings, and hands over the message or the machine.
        unsafe {
            if llvm!(LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message)) != 0 {
                return Err(owned_text(message));
            }
            Ok(Self(llvm!(LLVMCreateTargetMachine(
                target,
                triple.as_ptr(),
                cpu.as_ptr(),
                features.as_ptr(),
                spec.level.raw(),
                relocation,
                model
            ))))
        }
    }

    /// Makes a machine, and returns what LLVM printed meanwhile: it has no other way to say that it
    /// does not know a CPU or a feature, or to list them. No other thread may be running.
    pub fn with_complaints(llvm: &Llvm, spec: &MachineSpec) -> Result<(Self, String), String> {
        let (machine, complaints) =
            crate::os::capture_stderr(|| Self::new(llvm, spec)).map_err(|error| error.to_string())?;
        Ok((machine?, complaints))
    }

    pub fn data_layout(&self) -> DataLayout {
        // SAFETY: LLVM hands over the layout and the string, and each is freed once.
        unsafe {
            let layout = llvm!(LLVMCreateTargetDataLayout(self.0));
            let text = owned_text(llvm!(LLVMCopyStringRepOfTargetData(layout)));
            llvm!(LLVMDisposeTargetData(layout));
            DataLayout::parse(text)
        }
    }

    /// Runs a pipeline, written as for `opt -passes`. Functions are never merged.
    pub fn run_passes(&self, module: &mut Module, pipeline: &str) -> Result<(), String> {
        module.commit();
        // SAFETY: no handle into the module exists; the options and the error are freed once.
        unsafe {
            let options = llvm!(LLVMCreatePassBuilderOptions());
            llvm!(LLVMPassBuilderOptionsSetMergeFunctions(options, 0));
            llvm!(LLVMPassBuilderOptionsSetCallGraphProfile(options, 0));
            let error = llvm!(LLVMRunPasses(module.raw(), c_string(pipeline).as_ptr(), self.0, options));
            llvm!(LLVMDisposePassBuilderOptions(options));
            if !error.is_null() {
                let message = llvm!(LLVMGetErrorMessage(error));
                let text = borrowed_text(message);
                llvm!(LLVMDisposeErrorMessage(message));
                return Err(text);
            }
        }
        module.context.check(false)
    }

    /// Generates code. The module is left in the back end's own form.
    pub fn emit(&self, module: &mut Module, kind: FileKind) -> Result<Vec<u8>, String> {
        module.commit();
        let (mut message, mut buffer) = (null_mut(), null_mut());
        // SAFETY: no handle into the module exists, and LLVM hands over a buffer even if it fails.
        let bytes = unsafe {
            let failed = llvm!(LLVMTargetMachineEmitToMemoryBuffer(
                self.0,
                module.raw(),
                kind.raw(),
                &mut message,
                &mut buffer
            )) != 0;
            let bytes = owned_bytes(buffer);
            if failed {
                return Err(owned_text(message));
            }
            bytes
        };
        module.context.check(false).map(|()| bytes)
    }
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { llvm!(LLVMDisposeTargetMachine(self.0)) }
    }
}
