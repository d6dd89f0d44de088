//! What all values have: a type, a name, operands and users.

use super::call::{FromRaw, IntoRaw, counted_text, list, owned_text, sys};
use super::{Call, Function, Global, Instruction, Type, Variable};
use std::ptr::null_mut;

handle!(Value(LLVMValueRef));
handle!(Use(LLVMUseRef));

impl<'m> Use<'m> {
    methods! {
        fn next() -> Option<Use<'m>> = LLVMGetNextUse;
        fn user() -> Value<'m> = LLVMGetUser;
    }
}

impl<'m> Value<'m> {
    methods! {
        pub fn ty() -> Type<'m> = LLVMTypeOf;
        pub fn as_global() -> Option<Global<'m>> = LLVMIsAGlobalValue;
        pub fn as_function() -> Option<Function<'m>> = LLVMIsAFunction;
        pub fn as_variable() -> Option<Variable<'m>> = LLVMIsAGlobalVariable;
        pub fn as_instruction() -> Option<Instruction<'m>> = LLVMIsAInstruction;
        pub fn as_call() -> Option<Call<'m>> = LLVMIsACallInst;
        pub fn is_alias() -> bool = LLVMIsAGlobalAlias;
        pub fn is_constant() -> bool = LLVMIsAConstant;
        pub fn is_constant_expression() -> bool = LLVMIsAConstantExpr;
        pub fn is_inline_assembly() -> bool = LLVMIsAInlineAsm;
        /// Whether it is `undef` or `poison`.
        pub fn is_undef() -> bool = LLVMIsUndef;
        pub fn is_zero() -> bool = LLVMIsNull;
        fn is_user() -> bool = LLVMIsAUser;
        fn is_metadata_node() -> bool = LLVMIsAMDNode;
        fn is_metadata_string() -> bool = LLVMIsAMDString;
        fn first_use() -> Option<Use<'m>> = LLVMGetFirstUse;
        fn unchecked_operand_count() -> u32 = LLVMGetNumOperands;
        fn unchecked_operand(index: u32) -> Value<'m> = LLVMGetOperand;
        pub(super) fn unchecked_replace_all_uses(with: Value<'m>) = LLVMReplaceAllUsesWith;
    }

    pub fn name(self) -> String {
        // SAFETY: LLVM returns the name with its length.
        unsafe { counted_text(|length| llvm!(LLVMGetValueName2(self.raw(), length))) }
    }

    /// LLVM adds a suffix if the name is taken.
    pub fn set_name(self, name: &str) {
        // SAFETY: LLVM copies the name.
        unsafe { llvm!(LLVMSetValueName2(self.raw(), name.as_ptr().cast(), name.len())) }
    }

    pub fn to_text(self) -> String {
        assert!(self.as_instruction().is_none_or(|instruction| !instruction.is_erased()));
        // SAFETY: LLVM hands over the string.
        unsafe { owned_text(llvm!(LLVMPrintValueToString(self.raw()))) }
    }

    pub fn operand_count(self) -> u32 {
        if self.is_user() { self.unchecked_operand_count() } else { 0 }
    }

    pub fn operand(self, index: u32) -> Self {
        assert!(index < self.operand_count());
        self.unchecked_operand(index)
    }

    pub fn operands(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (0..self.operand_count()).map(move |index| self.unchecked_operand(index))
    }

    pub fn is_used(self) -> bool {
        self.first_use().is_some()
    }

    /// Each user once. A constant such as a number belongs to no one module, and has none.
    pub fn users(self) -> Vec<Self> {
        if self.is_constant() && self.as_global().is_none() && self.operand_count() == 0 {
            return Vec::new();
        }
        let mut seen = rustc_hash::FxHashSet::default();
        list(self.first_use(), Use::next).map(Use::user).filter(|&user| seen.insert(user)).collect()
    }

    /// For an instruction or a parameter. A constant has [`Self::replace_at_commit`].
    pub fn replace_all_uses_with(self, with: Self) {
        assert!(!self.is_constant() && self.ty() == with.ty());
        self.unchecked_replace_all_uses(with);
    }

    pub(super) fn metadata_operands(self) -> Vec<Option<Self>> {
        if !self.is_metadata_node() {
            return Vec::new();
        }
        // SAFETY: it is a node, and the array has the length that LLVM asks for.
        unsafe {
            let mut operands = vec![null_mut(); llvm!(LLVMGetMDNodeNumOperands(self.raw())) as usize];
            llvm!(LLVMGetMDNodeOperands(self.raw(), operands.as_mut_ptr()));
            operands.into_iter().map(|raw| Option::wrap(raw)).collect()
        }
    }

    pub fn metadata_string(self) -> Option<String> {
        // SAFETY: it is a metadata string, which LLVM returns with its length.
        self.is_metadata_string()
            .then(|| unsafe { counted_text(|length| llvm!(LLVMGetMDString(self.raw(), length))) })
    }
}
