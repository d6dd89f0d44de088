//! Blocks and instructions.

use super::call::{FromRaw, IntoRaw, counted_text, list, sys};
use super::{CallingConvention, Function, IntPredicate, Type, Value};

handle!(Block(LLVMBasicBlockRef));
handle!(Instruction: Value);
handle!(Call: Instruction);

mirrored_enum! {
    Opcode: LLVMOpcode {
        Ret = LLVMRet,
        Unreachable = LLVMUnreachable,
        Invoke = LLVMInvoke,
        Br = LLVMBr,
        Switch = LLVMSwitch,
        Add = LLVMAdd,
        Sub = LLVMSub,
        UDiv = LLVMUDiv,
        SDiv = LLVMSDiv,
        URem = LLVMURem,
        SRem = LLVMSRem,
        LShr = LLVMLShr,
        AShr = LLVMAShr,
        Xor = LLVMXor,
        Trunc = LLVMTrunc,
        ZExt = LLVMZExt,
        SExt = LLVMSExt,
        BitCast = LLVMBitCast,
        IntToPtr = LLVMIntToPtr,
        Freeze = LLVMFreeze,
        FNeg = LLVMFNeg,
        ShuffleVector = LLVMShuffleVector,
        InsertValue = LLVMInsertValue,
        Or = LLVMOr,
        Mul = LLVMMul,
        Shl = LLVMShl,
        And = LLVMAnd,
        FAdd = LLVMFAdd,
        FSub = LLVMFSub,
        FMul = LLVMFMul,
        FDiv = LLVMFDiv,
        FRem = LLVMFRem,
        FCmp = LLVMFCmp,
        ICmp = LLVMICmp,
        Alloca = LLVMAlloca,
        Load = LLVMLoad,
        Store = LLVMStore,
        GetElementPtr = LLVMGetElementPtr,
        FPToUI = LLVMFPToUI,
        FPToSI = LLVMFPToSI,
        UIToFP = LLVMUIToFP,
        SIToFP = LLVMSIToFP,
        FPTrunc = LLVMFPTrunc,
        FPExt = LLVMFPExt,
        PtrToInt = LLVMPtrToInt,
        AddrSpaceCast = LLVMAddrSpaceCast,
        ExtractValue = LLVMExtractValue,
        ExtractElement = LLVMExtractElement,
        InsertElement = LLVMInsertElement,
        Phi = LLVMPHI,
        Select = LLVMSelect,
        Call = LLVMCall,
        Fence = LLVMFence,
        VAArg = LLVMVAArg,
        AtomicCmpXchg = LLVMAtomicCmpXchg,
        AtomicRMW = LLVMAtomicRMW,
    } else Other
}

mirrored_enum! {
    Ordering: LLVMAtomicOrdering {
        Unordered = LLVMAtomicOrderingUnordered,
        Monotonic = LLVMAtomicOrderingMonotonic,
        Acquire = LLVMAtomicOrderingAcquire,
        Release = LLVMAtomicOrderingRelease,
        AcqRel = LLVMAtomicOrderingAcquireRelease,
        SeqCst = LLVMAtomicOrderingSequentiallyConsistent,
    } else NotAtomic
}

impl Ordering {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel | Self::SeqCst)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcqRel | Self::SeqCst)
    }
}

/// A set of fast-math flags.
#[derive(Clone, Copy)]
pub struct FastMath(u32);

impl FastMath {
    pub const CONTRACT: Self = Self(sys::LLVMFastMathAllowContract);
    pub const APPROXIMATE: Self = Self(sys::LLVMFastMathApproxFunc);
    pub const NO_NANS: Self = Self(sys::LLVMFastMathNoNaNs);
    pub const NO_SIGNED_ZEROS: Self = Self(sys::LLVMFastMathNoSignedZeros);
    /// Everything but the assumption that there are no NaNs or infinities.
    pub const INEXACT: Self =
        Self(sys::LLVMFastMathAll & !sys::LLVMFastMathNoNaNs & !sys::LLVMFastMathNoInfs);
}

impl<'m> Value<'m> {
    /// What an instruction or a constant expression does.
    pub fn operation(self) -> Opcode {
        if let Some(instruction) = self.as_instruction() {
            instruction.opcode()
        } else if self.is_constant_expression() {
            // SAFETY: it is a constant expression.
            Opcode::from_integer(unsafe { llvm!(LLVMGetConstOpcode(self.raw()) as u32) })
        } else {
            Opcode::Other
        }
    }

    /// The type that a `getelementptr`'s indices step through.
    pub fn source_element_type(self) -> Option<Type<'m>> {
        // SAFETY: it is a `getelementptr`.
        (self.operation() == Opcode::GetElementPtr)
            .then(|| unsafe { Type::wrap(llvm!(LLVMGetGEPSourceElementType(self.raw()))) })
    }

    pub fn is_inbounds(self) -> bool {
        // SAFETY: it is a `getelementptr`.
        self.operation() == Opcode::GetElementPtr && unsafe { llvm!(LLVMIsInBounds(self.raw())) } != 0
    }

    /// The constant number of bytes that a `getelementptr` adds, if it counts in bytes.
    pub fn byte_offset(self) -> Option<u64> {
        let is_in_bytes = self.source_element_type()?.integer_bits() == Some(8) && self.operand_count() == 2;
        is_in_bytes.then(|| self.operand(1).as_integer())?
    }

    pub fn assembly_text(self) -> Option<String> {
        // SAFETY: it is inline assembly, which LLVM returns with its length.
        self.is_inline_assembly()
            .then(|| unsafe { counted_text(|length| llvm!(LLVMGetInlineAsmAsmString(self.raw(), length))) })
    }
}

impl<'m> Block<'m> {
    methods! {
        pub(super) fn next() -> Option<Block<'m>> = LLVMGetNextBasicBlock;
        pub fn function() -> Function<'m> = LLVMGetBasicBlockParent;
        pub fn first_instruction() -> Option<Instruction<'m>> = LLVMGetFirstInstruction;
        pub fn last_instruction() -> Option<Instruction<'m>> = LLVMGetLastInstruction;
    }

    pub fn instructions(self) -> impl Iterator<Item = Instruction<'m>> {
        list(self.first_instruction(), Instruction::next)
    }

    pub fn successors(self) -> Vec<Self> {
        let operands = self.last_instruction().into_iter().flat_map(|last| last.operands());
        // SAFETY: each operand is checked to be a block before it is used as one.
        unsafe {
            let blocks = operands.filter(|operand| llvm!(LLVMValueIsBasicBlock(operand.raw())) != 0);
            blocks.map(|operand| Self::wrap(llvm!(LLVMValueAsBasicBlock(operand.raw())))).collect()
        }
    }
}

impl<'m> Instruction<'m> {
    methods! {
        fn parent() -> Option<Block<'m>> = LLVMGetInstructionParent;
        fn unchecked_next() -> Option<Instruction<'m>> = LLVMGetNextInstruction;
        fn unchecked_previous() -> Option<Instruction<'m>> = LLVMGetPreviousInstruction;
        pub fn is_terminator() -> bool = LLVMIsATerminatorInst;
        fn takes_fast_math() -> bool = LLVMCanValueUseFastMathFlags;
        fn unchecked_fast_math() -> u32 = LLVMGetFastMathFlags;
        fn unchecked_set_fast_math(flags: u32) = LLVMSetFastMathFlags;
        fn unchecked_set_operand(index: u32, value: Value<'m>) = LLVMSetOperand;
        fn unchecked_volatile() -> bool = LLVMGetVolatile;
        fn unchecked_set_volatile(is_volatile: bool) = LLVMSetVolatile;
        fn unchecked_alignment() -> u32 = LLVMGetAlignment;
        fn unchecked_set_alignment(bytes: u32) = LLVMSetAlignment;
        fn unchecked_allocated_type() -> Type<'m> = LLVMGetAllocatedType;
        fn unchecked_single_thread() -> bool = LLVMIsAtomicSingleThread;
        fn unchecked_incoming_block(index: u32) -> Block<'m> = LLVMGetIncomingBlock;
    }

    pub fn opcode(self) -> Opcode {
        // SAFETY: it is an instruction.
        Opcode::from_integer(unsafe { llvm!(LLVMGetInstructionOpcode(self.raw()) as u32) })
    }

    pub fn is_erased(self) -> bool {
        self.parent().is_none()
    }

    pub fn block(self) -> Block<'m> {
        self.parent().expect("the instruction was erased")
    }

    pub fn next(self) -> Option<Self> {
        self.block();
        self.unchecked_next()
    }

    pub fn previous(self) -> Option<Self> {
        self.block();
        self.unchecked_previous()
    }

    pub fn function(self) -> Function<'m> {
        self.block().function()
    }

    pub fn set_operand(self, index: u32, value: Value<'m>) {
        assert!(index < self.operand_count());
        self.unchecked_set_operand(index, value);
    }

    pub fn add_fast_math(self, flags: FastMath) {
        if self.takes_fast_math() {
            self.unchecked_set_fast_math(self.unchecked_fast_math() | flags.0);
        }
    }

    pub fn drop_nsw(self) {
        assert!(self.opcode() == Opcode::Shl);
        // SAFETY: a shift has this flag.
        unsafe { llvm!(LLVMSetNSW(self.raw(), 0)) }
    }

    pub fn has_fast_math(self, flags: FastMath) -> bool {
        self.takes_fast_math() && self.unchecked_fast_math() & flags.0 == flags.0
    }

    /// Which operand is the address of a load, a store or an atomic operation.
    pub fn pointer_operand_index(self) -> Option<u32> {
        match self.opcode() {
            Opcode::Load | Opcode::AtomicCmpXchg | Opcode::AtomicRMW => Some(0),
            Opcode::Store => Some(1),
            _ => None,
        }
    }

    pub fn is_volatile(self) -> bool {
        self.pointer_operand_index().is_some() && self.unchecked_volatile()
    }

    fn assert_aligned_kind(self) {
        assert!(self.opcode() == Opcode::Alloca || self.pointer_operand_index().is_some());
    }

    pub fn set_volatile(self, is_volatile: bool) {
        assert!(self.pointer_operand_index().is_some());
        self.unchecked_set_volatile(is_volatile);
    }

    pub fn alignment(self) -> u32 {
        self.assert_aligned_kind();
        self.unchecked_alignment()
    }

    pub fn set_alignment(self, bytes: u32) {
        self.assert_aligned_kind();
        self.unchecked_set_alignment(bytes);
    }

    pub fn allocated_type(self) -> Option<Type<'m>> {
        (self.opcode() == Opcode::Alloca).then(|| self.unchecked_allocated_type())
    }

    /// For a `cmpxchg`, the strongest of its two orderings.
    pub fn ordering(self) -> Ordering {
        // SAFETY: each call gets a kind of instruction that it takes.
        unsafe {
            match self.opcode() {
                Opcode::Load | Opcode::Store | Opcode::AtomicRMW | Opcode::Fence => {
                    Ordering::from_integer(llvm!(LLVMGetOrdering(self.raw()) as u32))
                }
                Opcode::AtomicCmpXchg => {
                    let success =
                        Ordering::from_integer(llvm!(LLVMGetCmpXchgSuccessOrdering(self.raw()) as u32));
                    match (
                        success,
                        Ordering::from_integer(llvm!(LLVMGetCmpXchgFailureOrdering(self.raw()) as u32)),
                    ) {
                        (_, Ordering::SeqCst) => Ordering::SeqCst,
                        (Ordering::Monotonic, failure) => failure,
                        (Ordering::Release, Ordering::Acquire) => Ordering::AcqRel,
                        _ => success,
                    }
                }
                _ => Ordering::NotAtomic,
            }
        }
    }

    /// Leaves an atomic access atomic, but orders nothing around it.
    pub fn set_monotonic(self) {
        assert!(self.pointer_operand_index().is_some());
        // SAFETY: each call gets a kind of instruction that it takes.
        unsafe {
            if self.opcode() == Opcode::AtomicCmpXchg {
                llvm!(LLVMSetCmpXchgFailureOrdering(self.raw(), Ordering::Monotonic.raw()));
                llvm!(LLVMSetCmpXchgSuccessOrdering(self.raw(), Ordering::Monotonic.raw()));
            } else {
                llvm!(LLVMSetOrdering(self.raw(), Ordering::Monotonic.raw()));
            }
        }
    }

    pub fn is_atomic(self) -> bool {
        self.ordering() != Ordering::NotAtomic
    }

    /// Whether it is atomic only towards its own thread.
    pub fn is_single_thread(self) -> bool {
        self.is_atomic() && self.unchecked_single_thread()
    }

    pub(super) fn icmp_predicate(self) -> Option<u32> {
        // SAFETY: it is an integer comparison.
        (self.opcode() == Opcode::ICmp).then(|| unsafe { llvm!(LLVMGetICmpPredicate(self.raw()) as u32) })
    }

    /// The signed predicates come last.
    pub fn is_signed_icmp(self) -> bool {
        self.icmp_predicate().is_some_and(|predicate| predicate >= sys::LLVMIntPredicate::LLVMIntSGT as u32)
    }

    /// The predicate of an `icmp eq` or an `icmp ne`.
    pub fn equality(self) -> Option<IntPredicate> {
        let predicate = self.icmp_predicate()?;
        [IntPredicate::Eq, IntPredicate::Ne].into_iter().find(|how| how.raw() as u32 == predicate)
    }

    /// A floating-point comparison as four bits: true if unordered, less, greater, equal.
    pub fn fcmp_predicate(self) -> u32 {
        assert!(self.opcode() == Opcode::FCmp);
        // SAFETY: just checked.
        unsafe { llvm!(LLVMGetFCmpPredicate(self.raw()) as u32) }
    }

    /// The index of an `extractvalue` that has just one.
    pub fn extracted_index(self) -> Option<u32> {
        // SAFETY: it is an extraction, with one index.
        unsafe {
            let is_direct =
                self.opcode() == Opcode::ExtractValue && llvm!(LLVMGetNumIndices(self.raw())) == 1;
            is_direct.then(|| *llvm!(LLVMGetIndices(self.raw())))
        }
    }

    /// The block that a phi's operand comes from.
    pub fn incoming_block(self, index: u32) -> Block<'m> {
        assert!(self.opcode() == Opcode::Phi && index < self.operand_count());
        self.unchecked_incoming_block(index)
    }

    pub fn add_incoming(self, value: Value<'m>, from: Block<'m>) {
        assert!(self.opcode() == Opcode::Phi);
        // SAFETY: it is a phi, and both arrays have one item.
        unsafe { llvm!(LLVMAddIncoming(self.raw(), &mut value.raw(), &mut from.raw(), 1)) }
    }
}

impl<'m> Call<'m> {
    methods! {
        pub fn callee() -> Value<'m> = LLVMGetCalledValue;
        pub fn signature() -> Type<'m> = LLVMGetCalledFunctionType;
        pub fn argument_count() -> u32 = LLVMGetNumArgOperands;
        fn convention_number() -> u32 = LLVMGetInstructionCallConv;
        fn set_convention_number(number: u32) = LLVMSetInstructionCallConv;
    }

    pub fn arguments(self) -> impl Iterator<Item = Value<'m>> {
        self.operands().take(self.argument_count() as usize)
    }

    pub fn is_indirect(self) -> bool {
        self.callee().as_function().is_none() && !self.callee().is_inline_assembly()
    }

    pub fn set_callee(self, callee: Value<'m>) {
        self.set_operand(self.operand_count() - 1, callee);
    }

    /// The name of the intrinsic that it calls, without `llvm.`.
    pub fn intrinsic(self) -> Option<String> {
        let callee = self.callee().as_function().filter(|callee| callee.is_intrinsic())?;
        callee.name().strip_prefix("llvm.").map(str::to_owned)
    }

    pub fn calling_convention(self) -> CallingConvention {
        CallingConvention(self.convention_number())
    }

    pub fn set_calling_convention(self, convention: CallingConvention) {
        self.set_convention_number(convention.0);
    }
}
