//! Functions, variables and aliases.

use super::call::{FromRaw, IntoRaw, borrowed_text, c_string, list, sys};
use super::{Block, Call, Instruction, Module, Type, Value};
use rustc_hash::FxHashSet;
use std::ptr::null_mut;

handle!(Global: Value);
handle!(Function: Global);
handle!(Variable: Global);
handle! {
    /// A set of definitions that are kept or dropped together.
    Comdat(LLVMComdatRef)
}

mirrored_enum! {
    Linkage: LLVMLinkage {
        External = LLVMExternalLinkage,
        AvailableExternally = LLVMAvailableExternallyLinkage,
        LinkOnce = LLVMLinkOnceAnyLinkage,
        LinkOnceOdr = LLVMLinkOnceODRLinkage,
        Weak = LLVMWeakAnyLinkage,
        WeakOdr = LLVMWeakODRLinkage,
        Appending = LLVMAppendingLinkage,
        Internal = LLVMInternalLinkage,
        Private = LLVMPrivateLinkage,
        ExternalWeak = LLVMExternalWeakLinkage,
        Common = LLVMCommonLinkage,
    } else Other
}

mirrored_enum! {
    Visibility: LLVMVisibility {
        Default = LLVMDefaultVisibility,
        Hidden = LLVMHiddenVisibility,
        Protected = LLVMProtectedVisibility,
    } else Other
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CallingConvention(pub(super) u32);

impl CallingConvention {
    pub const C: Self = Self(0);
    pub const PTX_KERNEL: Self = Self(71);
    pub const SPIR_KERNEL: Self = Self(76);
    pub const AMDGPU_KERNEL: Self = Self(91);

    pub fn is_kernel(self) -> bool {
        [Self::PTX_KERNEL, Self::SPIR_KERNEL, Self::AMDGPU_KERNEL].contains(&self)
    }
}

/// What a definition refers to.
#[derive(Default)]
pub struct References<'m> {
    /// The callee of each direct call.
    pub calls: Vec<Global<'m>>,
    /// The globals whose address it uses, each once.
    pub addresses: Vec<Global<'m>>,
    /// The inline assembly that it calls.
    pub assembly: Vec<Value<'m>>,
    pub calls_indirectly: bool,
    pub instruction_count: usize,
}

impl<'m> References<'m> {
    pub fn all(&self) -> impl Iterator<Item = Global<'m>> {
        self.calls.iter().chain(&self.addresses).copied()
    }
}

impl<'m> Global<'m> {
    methods! {
        pub fn is_declaration() -> bool = LLVMIsDeclaration;
        /// A function's signature, or what a variable holds.
        pub fn value_type() -> Type<'m> = LLVMGlobalGetValueType;
        pub fn set_linkage(linkage: Linkage) = LLVMSetLinkage;
        pub fn set_visibility(visibility: Visibility) = LLVMSetVisibility;
        fn unchecked_comdat() -> Option<Comdat<'m>> = LLVMGetComdat;
    }

    pub fn linkage(self) -> Linkage {
        // SAFETY: it is a global.
        Linkage::from_integer(unsafe { llvm!(LLVMGetLinkage(self.raw()) as u32) })
    }

    pub fn visibility(self) -> Visibility {
        // SAFETY: it is a global.
        Visibility::from_integer(unsafe { llvm!(LLVMGetVisibility(self.raw()) as u32) })
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::Internal | Linkage::Private)
    }

    pub fn address_space(self) -> u32 {
        self.ty().address_space().unwrap_or(0)
    }

    pub fn is_kernel(self) -> bool {
        self.as_function().is_some_and(|function| function.calling_convention().is_kernel())
    }

    /// Whether the program never depends on its address.
    pub fn has_unnamed_addr(self) -> bool {
        // SAFETY: it is a global.
        unsafe {
            llvm!(LLVMGetUnnamedAddress(self.raw()) as u32)
                == sys::LLVMUnnamedAddr::LLVMGlobalUnnamedAddr as u32
        }
    }

    pub fn section(self) -> String {
        // SAFETY: the string is the context's, and is copied at once.
        unsafe { borrowed_text(llvm!(LLVMGetSection(self.raw()))) }
    }

    /// Its comdat, unless that is of the kind that keeps duplicates.
    pub fn comdat(self) -> Option<Comdat<'m>> {
        const KEEP_ALL: u32 = sys::LLVMComdatSelectionKind::LLVMNoDuplicatesComdatSelectionKind as u32;
        let comdat = (!self.is_alias()).then(|| self.unchecked_comdat())??;
        // SAFETY: the comdat is live.
        (unsafe { llvm!(LLVMGetComdatSelectionKind(comdat.raw()) as u32) } != KEEP_ALL).then_some(comdat)
    }

    pub fn leave_comdat(self) {
        if !self.is_alias() {
            // SAFETY: it is a function or a variable.
            unsafe { llvm!(LLVMSetComdat(self.raw(), null_mut())) }
        }
    }

    pub fn set_section(self, name: &str) {
        if !self.is_alias() {
            // SAFETY: it is a function or a variable.
            unsafe { llvm!(LLVMSetSection(self.raw(), c_string(name).as_ptr())) }
        }
    }

    pub fn references(self) -> References<'m> {
        let mut references = References::default();
        let mut constants: Vec<Value> = self.operands().collect();
        for instruction in self.as_function().into_iter().flat_map(Function::instructions) {
            references.instruction_count += 1;
            let mut operands = instruction.operands();
            if instruction.as_call().is_some() {
                let callee = operands.next_back().expect("a call has a callee");
                match callee.as_global() {
                    Some(global) => references.calls.push(global),
                    None if callee.is_inline_assembly() => references.assembly.push(callee),
                    None => {
                        references.calls_indirectly = true;
                        if callee.is_constant() {
                            constants.push(callee);
                        }
                    }
                }
            }
            constants.extend(operands.filter(|operand| operand.is_constant()));
        }
        let mut seen = FxHashSet::default();
        constants.reverse();
        while let Some(constant) = constants.pop() {
            let global = constant.as_global();
            if (global.is_some() || constant.operand_count() > 0) && seen.insert(constant) {
                match global {
                    Some(global) => references.addresses.push(global),
                    None => constants.extend(constant.operands().rev()),
                }
            }
        }
        references
    }
}

impl Module<'_> {
    /// The comdat of this name. The C API can make one from a name, but not tell one's name.
    pub fn comdat(&self, name: &str) -> Comdat<'_> {
        // SAFETY: LLVM copies the name, and the module owns the comdat.
        unsafe { Comdat::wrap(llvm!(LLVMGetOrInsertComdat(self.raw(), c_string(name).as_ptr()))) }
    }
}

impl<'m> Function<'m> {
    methods! {
        pub(super) fn next() -> Option<Function<'m>> = LLVMGetNextFunction;
        pub fn parameter_count() -> u32 = LLVMCountParams;
        pub fn entry_block() -> Option<Block<'m>> = LLVMGetFirstBasicBlock;
        fn unchecked_parameter(index: u32) -> Value<'m> = LLVMGetParam;
        fn convention_number() -> u32 = LLVMGetFunctionCallConv;
        fn set_convention_number(number: u32) = LLVMSetFunctionCallConv;
        fn intrinsic_id() -> u32 = LLVMGetIntrinsicID;
    }

    pub fn is_valid(self) -> bool {
        let action = sys::LLVMVerifierFailureAction::LLVMReturnStatusAction;
        // SAFETY: it is a function with a body.
        self.is_declaration() || unsafe { llvm!(LLVMVerifyFunction(self.raw(), action)) } == 0
    }

    pub fn calling_convention(self) -> CallingConvention {
        CallingConvention(self.convention_number())
    }

    pub fn set_calling_convention(self, convention: CallingConvention) {
        self.set_convention_number(convention.0);
    }

    /// Whether it is an intrinsic that this LLVM knows.
    pub fn is_intrinsic(self) -> bool {
        self.intrinsic_id() != 0
    }

    pub fn parameters(self) -> impl Iterator<Item = Value<'m>> {
        (0..self.parameter_count()).map(move |index| self.unchecked_parameter(index))
    }

    pub fn blocks(self) -> impl Iterator<Item = Block<'m>> {
        list(self.entry_block(), Block::next)
    }

    /// The current instruction may be erased along the way.
    pub fn instructions(self) -> impl Iterator<Item = Instruction<'m>> {
        self.blocks().flat_map(Block::instructions)
    }

    /// The direct calls of this function.
    pub fn calls(self) -> Vec<Call<'m>> {
        let calls = self.users().into_iter().filter_map(Value::as_call);
        calls.filter(|call| call.callee() == **self).collect()
    }

    /// Moves the body and its debug info to `other`, an empty function. The parameters that are
    /// used must have the same types in both.
    pub fn move_body_to(self, other: Self) {
        assert!(self.parameter_count() == other.parameter_count());
        self.move_blocks_to(other);
        for (old, new) in self
            .parameters()
            .zip(other.parameters())
            .filter(|(old, new)| old.is_used() || old.ty() == new.ty())
        {
            old.replace_all_uses_with(new);
        }
    }

    /// Like [`Self::move_body_to`], but the caller must then replace the uses of the parameters.
    pub fn move_blocks_to(self, other: Self) {
        assert!(other.is_declaration());
        for block in self.blocks() {
            // SAFETY: the block passes from one function of the module to another.
            unsafe {
                llvm!(LLVMRemoveBasicBlockFromParent(block.raw()));
                llvm!(LLVMAppendExistingBasicBlock(other.raw(), block.raw()));
            }
        }
        self.move_debug_info_to(*other);
    }
}

impl<'m> Variable<'m> {
    methods! {
        pub(super) fn next() -> Option<Variable<'m>> = LLVMGetNextGlobal;
        pub fn initializer() -> Option<Value<'m>> = LLVMGetInitializer;
        pub fn is_global_constant() -> bool = LLVMIsGlobalConstant;
        pub fn set_global_constant(read_only: bool) = LLVMSetGlobalConstant;
        pub fn is_thread_local() -> bool = LLVMIsThreadLocal;
        pub fn is_externally_initialized() -> bool = LLVMIsExternallyInitialized;
        pub fn set_externally_initialized(external: bool) = LLVMSetExternallyInitialized;
        /// Zero if the type's own alignment applies.
        pub fn alignment() -> u32 = LLVMGetAlignment;
        pub fn set_alignment(bytes: u32) = LLVMSetAlignment;
    }

    /// `None` makes it a declaration.
    pub fn set_initializer(self, value: Option<Value<'m>>) {
        assert!(value.is_none_or(|value| value.is_constant() && value.ty() == self.value_type()));
        // SAFETY: just checked.
        unsafe { llvm!(LLVMSetInitializer(self.raw(), value.map_or(null_mut(), Value::raw))) }
    }

    /// An unnamed variable like this one, last in the module, that holds `content` in `space`.
    pub fn remade(self, module: &'m Module, content: Option<Value<'m>>, space: u32) -> Self {
        let copy = module.add_variable("", content.map_or(self.value_type(), Value::ty), space);
        copy.set_initializer(content);
        copy.set_linkage(self.linkage());
        copy.set_visibility(self.visibility());
        copy.set_section(&self.section());
        copy.set_global_constant(self.is_global_constant());
        copy.set_externally_initialized(self.is_externally_initialized());
        copy.set_alignment(self.alignment());
        if self.has_unnamed_addr() {
            // SAFETY: it is a global.
            unsafe { llvm!(LLVMSetUnnamedAddress(copy.raw(), sys::LLVMUnnamedAddr::LLVMGlobalUnnamedAddr)) };
        }
        self.move_debug_info_to(*copy);
        self.copy_metadata_to(*copy, module, &[super::ORIGIN_TAG]);
        copy
    }
}
