//! A module, and the operations on a whole one.

use super::call::{
    FromRaw, IntoRaw, borrowed_text, c_string, counted_text, list, owned_bytes, owned_text, sys,
};
use super::{Context, DataLayout, Function, Global, Type, Value, Variable};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

pub struct Module<'c> {
    raw: sys::LLVMModuleRef,
    pub(super) context: &'c Context,
}

impl IntoRaw<sys::LLVMModuleRef> for &Module<'_> {
    fn raw(self) -> sys::LLVMModuleRef {
        self.raw
    }
}

impl<'c> Module<'c> {
    /// # Safety
    /// `raw` must be a module of `context` that nothing else owns.
    pub(super) unsafe fn own(raw: sys::LLVMModuleRef, context: &'c Context) -> Self {
        Self { raw, context }
    }

    pub fn context(&self) -> &'c Context {
        self.context
    }

    pub fn set_target(&self, triple: &str, layout: &DataLayout) {
        // SAFETY: LLVM copies both.
        unsafe {
            llvm!(LLVMSetTarget(self.raw, c_string(triple).as_ptr()));
            llvm!(LLVMSetModuleDataLayout(self.raw, layout.raw()));
        }
    }

    pub fn triple(&self) -> String {
        // SAFETY: the string is the module's, and is copied at once.
        unsafe { borrowed_text(llvm!(LLVMGetTarget(self.raw))) }
    }

    /// The module's data layout, unless it names none.
    pub fn data_layout(&self) -> Option<DataLayout> {
        // SAFETY: the string is the module's, and is copied at once.
        let text = unsafe { borrowed_text(llvm!(LLVMGetDataLayoutStr(self.raw))) };
        (!text.is_empty()).then(|| DataLayout::parse(text))
    }

    /// LLVM 19 can name no scope but a thread's. Its NVPTX back end ignores that, and so means one GPU.
    pub fn set_sync_scope<'m>(&'m self, atomic: super::Instruction<'m>, scope: &str, llvm: &super::Llvm) {
        assert!(atomic.is_atomic());
        // SAFETY: it is an atomic instruction, and LLVM copies the name.
        unsafe {
            if llvm.version.major < 20 {
                return llvm!(LLVMSetAtomicSingleThread(atomic.raw(), 1));
            }
            let id = llvm!(LLVMGetSyncScopeID(self.context.raw(), scope.as_ptr().cast(), scope.len()));
            llvm!(LLVMSetAtomicSyncScopeID(atomic.raw(), id));
        }
    }

    /// The module-level assembly.
    pub fn assembly(&self) -> String {
        // SAFETY: LLVM returns the text with its length.
        unsafe { counted_text(|length| llvm!(LLVMGetModuleInlineAsm(self.raw, length))) }
    }

    pub fn has_module_assembly(&self) -> bool {
        !self.assembly().is_empty()
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        // SAFETY: the list holds functions.
        list(unsafe { FromRaw::wrap(llvm!(LLVMGetFirstFunction(self.raw))) }, Function::next)
    }

    /// The functions that have a body.
    pub fn definitions(&self) -> impl Iterator<Item = Function<'_>> {
        self.functions().filter(|function| !function.is_declaration())
    }

    pub fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        // SAFETY: the list holds variables.
        list(unsafe { FromRaw::wrap(llvm!(LLVMGetFirstGlobal(self.raw))) }, Variable::next)
    }

    pub fn aliases(&self) -> impl Iterator<Item = Global<'_>> {
        // SAFETY: the list holds aliases, which is what the second call takes.
        unsafe {
            let first = FromRaw::wrap(llvm!(LLVMGetFirstGlobalAlias(self.raw)));
            list(first, |alias: Global| FromRaw::wrap(llvm!(LLVMGetNextGlobalAlias(alias.raw()))))
        }
    }

    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        self.functions().map(|f| *f).chain(self.variables().map(|v| *v)).chain(self.aliases())
    }

    pub fn global(&self, name: &str) -> Option<Global<'_>> {
        let text = c_string(name);
        // SAFETY: each call returns null or a global of this module.
        unsafe {
            Option::wrap(llvm!(LLVMGetNamedFunction(self.raw, text.as_ptr())))
                .or_else(|| Option::wrap(llvm!(LLVMGetNamedGlobal(self.raw, text.as_ptr()))))
                .or_else(|| {
                    Option::wrap(llvm!(LLVMGetNamedGlobalAlias(self.raw, name.as_ptr().cast(), name.len())))
                })
        }
    }

    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        self.global(name)?.as_function()
    }

    /// Declares a new function. LLVM adds a suffix if the name is taken.
    pub fn add_function<'m>(&'m self, name: &str, signature: Type<'m>) -> Function<'m> {
        assert!(signature.is_function());
        // SAFETY: the type is a function type.
        unsafe { Function::wrap(llvm!(LLVMAddFunction(self.raw, c_string(name).as_ptr(), signature.raw()))) }
    }

    /// The function of this name, declared now if it is new.
    pub fn declare<'m>(&'m self, name: &str, signature: Type<'m>) -> Function<'m> {
        self.function(name).unwrap_or_else(|| self.add_function(name, signature))
    }

    pub fn add_variable<'m>(&'m self, name: &str, content: Type<'m>, space: u32) -> Variable<'m> {
        // SAFETY: LLVM copies the name, and returns a variable.
        unsafe {
            Variable::wrap(llvm!(LLVMAddGlobalInAddressSpace(
                self.raw,
                content.raw(),
                c_string(name).as_ptr(),
                space
            )))
        }
    }

    /// The operands of each node in a named metadata list. Null operands are `None`.
    pub fn named_metadata(&self, name: &str) -> Vec<Vec<Option<Value<'_>>>> {
        self.metadata_nodes(name).into_iter().map(Value::metadata_operands).collect()
    }

    pub(super) fn metadata_nodes(&self, name: &str) -> Vec<Value<'_>> {
        let name = c_string(name);
        // SAFETY: the array has the length that LLVM asks for, and is filled with nodes.
        unsafe {
            let mut nodes =
                vec![null_mut(); llvm!(LLVMGetNamedMetadataNumOperands(self.raw, name.as_ptr())) as usize];
            llvm!(LLVMGetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr()));
            nodes.into_iter().map(|node| Value::wrap(node)).collect()
        }
    }

    fn flag_node(&self, name: &str) -> Option<Value<'_>> {
        self.metadata_nodes("llvm.module.flags").into_iter().find(|node| {
            matches!(node.metadata_operands()[..], [_, Some(key), Some(_)] if key.metadata_string().as_deref() == Some(name))
        })
    }

    pub fn integer_flag(&self, name: &str) -> Option<u64> {
        self.flag_node(name)?.metadata_operands()[2]?.as_integer()
    }

    /// Sets a module flag so that it links with the same flag in any other module set this way.
    pub fn set_integer_flag(&self, name: &str, value: u64) {
        const KEEP_LARGEST: u64 = 7;
        let [behaviour, value] =
            [KEEP_LARGEST, value].map(|number| self.context.integer_type(32).integer(number));
        if self.flag_node(name).is_none() {
            let any_behaviour = sys::LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorWarning;
            // SAFETY: the value is a constant, and LLVM copies the name.
            unsafe {
                let value = llvm!(LLVMValueAsMetadata(value.raw()));
                llvm!(LLVMAddModuleFlag(self.raw, any_behaviour, name.as_ptr().cast(), name.len(), value));
            }
        }
        for (index, operand) in [(0, behaviour), (2, value)] {
            let node = self.flag_node(name).expect("the flag exists");
            // SAFETY: the node has three operands. It is found afresh, as a change may re-unique it.
            unsafe {
                llvm!(LLVMReplaceMDNodeOperandWith(
                    node.raw(),
                    index,
                    llvm!(LLVMValueAsMetadata(operand.raw()))
                ))
            };
        }
    }

    pub fn rename_flag(&self, name: &str, to: &str) {
        let Some(node) = self.flag_node(name) else { return };
        // SAFETY: the node has three operands, and LLVM copies the name.
        unsafe {
            let key = llvm!(LLVMMDStringInContext2(self.context.raw(), to.as_ptr().cast(), to.len()));
            llvm!(LLVMReplaceMDNodeOperandWith(node.raw(), 1, key));
        }
    }

    pub fn has_debug_info(&self) -> bool {
        !self.metadata_nodes("llvm.dbg.cu").is_empty()
    }

    /// Drops debug info, also from bodies that are not loaded yet.
    pub fn strip_debug_info(&mut self) {
        self.commit();
        // SAFETY: no handle into the module exists.
        unsafe { llvm!(LLVMStripModuleDebugInfo(self.raw)) };
    }

    /// Loads the body of a function of a lazily read module. Damage is a fatal error.
    pub fn materialize(&self, function: Function<'_>) {
        // SAFETY: a pass manager with no passes does nothing but load the body.
        unsafe {
            let manager = llvm!(LLVMCreateFunctionPassManagerForModule(self.raw));
            llvm!(LLVMRunFunctionPassManager(manager, function.raw()));
            llvm!(LLVMDisposePassManager(manager));
        }
    }

    /// Moves `other`'s external definitions into this module, with what they refer to.
    pub fn link(&mut self, mut other: Module<'c>) -> Result<(), String> {
        self.commit();
        other.commit();
        assert!(std::ptr::eq(self.context, other.context));
        let other = ManuallyDrop::new(other);
        // SAFETY: both have one context, and LLVM frees `other` whether or not it succeeds.
        self.context.check(unsafe { llvm!(LLVMLinkModules2(self.raw, other.raw)) } != 0)
    }

    pub fn verify(&self) -> Result<(), String> {
        let mut message = null_mut();
        // SAFETY: LLVM always hands over a message.
        unsafe {
            let action = sys::LLVMVerifierFailureAction::LLVMReturnStatusAction;
            let failed = llvm!(LLVMVerifyModule(self.raw, action, &mut message)) != 0;
            let message = owned_text(message);
            if failed { Err(message.lines().take(4).collect::<Vec<_>>().join("\n")) } else { Ok(()) }
        }
    }

    /// For a process that is about to end: freeing the module would only take time.
    pub fn leak(mut self) {
        self.commit();
        std::mem::forget(self);
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: LLVM hands over the buffer.
        unsafe { owned_bytes(llvm!(LLVMWriteBitcodeToMemoryBuffer(self.raw))) }
    }

    pub fn to_text(&self) -> String {
        // SAFETY: LLVM hands over the string.
        unsafe { owned_text(llvm!(LLVMPrintModuleToString(self.raw))) }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        self.commit();
        // SAFETY: this is the only owner, and every handle borrows it.
        unsafe { llvm!(LLVMDisposeModule(self.raw)) }
    }
}
