//! The owner of types and constants, and the reader of modules.

use super::call::{IntoRaw, c_string, owned_text, sys};
use super::{Llvm, Module};
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

#[derive(Default)]
struct Messages {
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// One thread's LLVM state.
pub struct Context {
    raw: sys::LLVMContextRef,
    messages: Rc<RefCell<Messages>>,
}

impl IntoRaw<sys::LLVMContextRef> for &Context {
    fn raw(self) -> sys::LLVMContextRef {
        self.raw
    }
}

extern "C" fn on_diagnostic(info: sys::LLVMDiagnosticInfoRef, messages: *mut c_void) {
    const ERROR: u32 = sys::LLVMDiagnosticSeverity::LLVMDSError as u32;
    const WARNING: u32 = sys::LLVMDiagnosticSeverity::LLVMDSWarning as u32;
    // SAFETY: `messages` is the pointer given in `Context::new`, and `info` is live for this call.
    unsafe {
        let mut messages = (*messages.cast::<RefCell<Messages>>()).borrow_mut();
        let list = match llvm!(LLVMGetDiagInfoSeverity(info) as u32) {
            ERROR => &mut messages.errors,
            WARNING => &mut messages.warnings,
            _ => return,
        };
        list.push(owned_text(llvm!(LLVMGetDiagInfoDescription(info))).trim_end().to_owned());
    }
}

impl Context {
    pub fn new(_: &Llvm) -> Self {
        let messages = Rc::<RefCell<Messages>>::default();
        // SAFETY: `messages` is dropped after the context that points to it.
        let raw = unsafe {
            let raw = llvm!(LLVMContextCreate());
            llvm!(LLVMContextSetDiagnosticHandler(
                raw,
                Some(on_diagnostic),
                Rc::as_ptr(&messages).cast_mut().cast()
            ));
            llvm!(LLVMContextSetDiscardValueNames(raw, 1));
            raw
        };
        Self { raw, messages }
    }

    /// Fails with the errors that LLVM has reported since the last check. It goes on after them.
    pub(super) fn check(&self, failed: bool) -> Result<(), String> {
        let errors = std::mem::take(&mut self.messages.borrow_mut().errors);
        if failed || !errors.is_empty() { Err(errors.join("\n")) } else { Ok(()) }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.messages.borrow_mut().warnings)
    }

    pub fn retain_warnings(&self, mut keeps: impl FnMut(&str) -> bool) {
        self.messages.borrow_mut().warnings.retain(|warning| keeps(warning));
    }

    pub fn empty_module(&self) -> Module<'_> {
        // SAFETY: the new module belongs to this context, and to nobody else.
        unsafe { Module::own(llvm!(LLVMModuleCreateWithNameInContext(c"ptx-link".as_ptr(), self.raw)), self) }
    }

    /// Reads bitcode but for the function bodies, which stay in `bytes` until they are needed.
    pub fn read_lazily<'c>(&'c self, bytes: &'c [u8], name: &str) -> Result<Module<'c>, String> {
        let mut module = null_mut();
        // SAFETY: the module takes the buffer, and borrows `bytes` for as long as it lives. After
        // a failure the buffer's small header leaks, since LLVM versions differ on who frees it.
        unsafe {
            let buffer = borrowed_buffer(bytes, name);
            self.check(llvm!(LLVMGetBitcodeModuleInContext2(self.raw, buffer, &mut module)) != 0)?;
            Ok(Module::own(module, self))
        }
    }

    pub fn read_bitcode(&self, bytes: &[u8], name: &str) -> Result<Module<'_>, String> {
        let mut module = null_mut();
        // SAFETY: the parser only borrows the buffer, and keeps nothing of it.
        unsafe {
            let buffer = borrowed_buffer(bytes, name);
            let failed = llvm!(LLVMParseBitcodeInContext2(self.raw, buffer, &mut module)) != 0;
            llvm!(LLVMDisposeMemoryBuffer(buffer));
            self.check(failed)?;
            Ok(Module::own(module, self))
        }
    }

    pub fn read_text(&self, text: &[u8], name: &str) -> Result<Module<'_>, String> {
        let (mut module, mut message) = (null_mut(), null_mut());
        // SAFETY: the parser takes the buffer, which is a terminated copy. It needs value names.
        unsafe {
            let name = c_string(name);
            let buffer = llvm!(LLVMCreateMemoryBufferWithMemoryRangeCopy(
                text.as_ptr().cast(),
                text.len(),
                name.as_ptr()
            ));
            llvm!(LLVMContextSetDiscardValueNames(self.raw, 0));
            let failed = llvm!(LLVMParseIRInContext(self.raw, buffer, &mut module, &mut message)) != 0;
            llvm!(LLVMContextSetDiscardValueNames(self.raw, 1));
            if failed {
                return Err(owned_text(message).trim_end().to_owned());
            }
            Ok(Module::own(module, self))
        }
    }
}

/// # Safety
/// The buffer must not outlive `bytes`.
unsafe fn borrowed_buffer(bytes: &[u8], name: &str) -> sys::LLVMMemoryBufferRef {
    let name = c_string(name);
    // SAFETY: the caller's promise; LLVM copies the name.
    unsafe {
        llvm!(LLVMCreateMemoryBufferWithMemoryRange(bytes.as_ptr().cast(), bytes.len(), name.as_ptr(), 0))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every module and handle borrows the context, so all are gone.
        unsafe { llvm!(LLVMContextDispose(self.raw)) }
    }
}
