//! Makes instructions. Operations on constants give constants.

use super::call::{FromRaw, IntoRaw, array, sys};
use super::{Block, Call, Context, Function, Instruction, Module, Opcode, Ordering, Type, Value};

mirrored_enum! {
    BinaryOp: LLVMOpcode {
        Add = LLVMAdd,
        Sub = LLVMSub,
        Mul = LLVMMul,
        And = LLVMAnd,
        Or = LLVMOr,
        Xor = LLVMXor,
        Shl = LLVMShl,
        LShr = LLVMLShr,
        AShr = LLVMAShr,
        UDiv = LLVMUDiv,
        SDiv = LLVMSDiv,
        URem = LLVMURem,
        SRem = LLVMSRem,
        FAdd = LLVMFAdd,
        FSub = LLVMFSub,
        FMul = LLVMFMul,
    }
}

mirrored_enum! {
    Cast: LLVMOpcode {
        BitCast = LLVMBitCast,
        FPExt = LLVMFPExt,
        FPTrunc = LLVMFPTrunc,
        FPToSI = LLVMFPToSI,
        SIToFP = LLVMSIToFP,
        PtrToInt = LLVMPtrToInt,
        IntToPtr = LLVMIntToPtr,
    }
}

mirrored_enum! {
    IntPredicate: LLVMIntPredicate {
        Eq = LLVMIntEQ,
        Ne = LLVMIntNE,
        Slt = LLVMIntSLT,
        Sgt = LLVMIntSGT,
        Ult = LLVMIntULT,
        Ule = LLVMIntULE,
        Ugt = LLVMIntUGT,
        Uge = LLVMIntUGE,
    }
}

/// Inline assembly.
#[derive(Clone, Copy)]
pub struct Assembly<'a> {
    pub text: &'a str,
    pub constraints: &'a str,
    pub has_side_effects: bool,
}

pub struct Builder<'m> {
    raw: sys::LLVMBuilderRef,
    pub context: &'m Context,
    /// The instruction that it builds before.
    anchor: Option<Instruction<'m>>,
}

/// Declares methods that build one unnamed instruction.
macro_rules! instructions {
    ($($visibility:vis fn $method:ident($($argument:ident: $type:ty),*) -> $result:ident = $name:ident;)*) => {$(
        $visibility fn $method(&self, $($argument: $type),*) -> $result<'m> {
            // SAFETY: the builder has a position, and the handles are live.
            unsafe { $result::wrap(llvm!($name(self.raw(), $($argument.raw(),)* c"".as_ptr()))) }
        }
    )*};
}

impl<'m> Builder<'m> {
    /// A builder with no position, which can only fold constants.
    pub fn for_constants(module: &'m Module) -> Self {
        // SAFETY: the context outlives the builder.
        let raw = unsafe { llvm!(LLVMCreateBuilderInContext(module.context.raw())) };
        Self { raw, context: module.context, anchor: None }
    }

    pub(super) fn raw(&self) -> sys::LLVMBuilderRef {
        assert!(!self.anchor.is_some_and(Instruction::is_erased), "the instruction was erased");
        self.raw
    }

    /// Builds before `instruction`, with its source location.
    pub fn before(module: &'m Module, instruction: Instruction<'m>) -> Self {
        let mut builder = Self::for_constants(module);
        builder.anchor = Some(instruction);
        // SAFETY: `raw` checks that the instruction is in a block.
        unsafe { llvm!(LLVMPositionBuilderBefore(builder.raw(), instruction.raw())) };
        builder
    }

    /// Builds after `instruction`, which is not the last of its block.
    pub fn after(module: &'m Module, instruction: Instruction<'m>) -> Self {
        let mut rest = std::iter::successors(instruction.next(), |next| next.next());
        Self::before(
            module,
            rest.find(|next| next.opcode() != Opcode::Phi).expect("a block ends with a terminator"),
        )
    }

    /// Builds at the first place where a parameter or an instruction can be used.
    pub fn after_definition(module: &'m Module, value: Value<'m>) -> Self {
        match value.parameter_of() {
            Some(function) => {
                Self::before(module, function.instructions().next().expect("a body is not empty"))
            }
            None => Self::after(module, value.as_instruction().expect("it is not constant")),
        }
    }

    /// Builds in a new last block of `function`.
    pub fn in_new_block(module: &'m Module, function: Function<'m>) -> Self {
        // SAFETY: the function owns the new block.
        let block = unsafe {
            Block::wrap(llvm!(LLVMAppendBasicBlockInContext(
                module.context.raw(),
                function.raw(),
                c"".as_ptr()
            )))
        };
        Self::at_end(module, block)
    }

    pub fn at_end(module: &'m Module, block: Block<'m>) -> Self {
        let builder = Self::for_constants(module);
        // SAFETY: the block is live.
        unsafe { llvm!(LLVMPositionBuilderAtEnd(builder.raw, block.raw())) };
        builder
    }

    /// The block that it builds in.
    pub fn block(&self) -> Block<'m> {
        // SAFETY: it returns null or a block.
        let block: Option<_> = unsafe { FromRaw::wrap(llvm!(LLVMGetInsertBlock(self.raw()))) };
        block.expect("the builder has a position")
    }

    instructions! {
        pub fn binary(operation: BinaryOp, left: Value<'m>, right: Value<'m>) -> Value = LLVMBuildBinOp;
        pub fn cast(cast: Cast, value: Value<'m>, to: Type<'m>) -> Value = LLVMBuildCast;
        pub fn int_cast(value: Value<'m>, to: Type<'m>, signed: bool) -> Value = LLVMBuildIntCast2;
        pub fn pointer_cast(pointer: Value<'m>, to: Type<'m>) -> Value = LLVMBuildPointerCast;
        pub fn icmp(how: IntPredicate, left: Value<'m>, right: Value<'m>) -> Value = LLVMBuildICmp;
        pub fn select(condition: Value<'m>, then: Value<'m>, otherwise: Value<'m>) -> Value = LLVMBuildSelect;
        pub fn fence(ordering: Ordering, single_thread: bool) -> Instruction = LLVMBuildFence;
        pub fn phi(ty: Type<'m>) -> Instruction = LLVMBuildPhi;
        pub fn alloca(ty: Type<'m>) -> Instruction = LLVMBuildAlloca;
        pub fn freeze(value: Value<'m>) -> Value = LLVMBuildFreeze;
        pub fn fneg(real: Value<'m>) -> Value = LLVMBuildFNeg;
        pub fn extract_value(aggregate: Value<'m>, index: u32) -> Value = LLVMBuildExtractValue;
        pub fn insert_value(aggregate: Value<'m>, field: Value<'m>, index: u32) -> Value = LLVMBuildInsertValue;
        pub fn shuffle(left: Value<'m>, right: Value<'m>, mask: Value<'m>) -> Value = LLVMBuildShuffleVector;
        fn unaligned_load(ty: Type<'m>, address: Value<'m>) -> Instruction = LLVMBuildLoad2;
        fn extract_element_at(vector: Value<'m>, index: Value<'m>) -> Value = LLVMBuildExtractElement;
        fn insert_element_at(vector: Value<'m>, lane: Value<'m>, index: Value<'m>) -> Value = LLVMBuildInsertElement;
    }

    pub fn is_nan(&self, real: Value<'m>) -> Value<'m> {
        let unordered = sys::LLVMRealPredicate::LLVMRealUNO;
        // SAFETY: the builder has a position, and the handle is live.
        unsafe {
            Value::wrap(llvm!(LLVMBuildFCmp(self.raw(), unordered, real.raw(), real.raw(), c"".as_ptr())))
        }
    }

    pub fn extract_element(&self, vector: Value<'m>, index: u32) -> Value<'m> {
        self.extract_element_at(vector, self.context.integer_type(32).integer(index.into()))
    }

    pub fn insert_element(&self, vector: Value<'m>, lane: Value<'m>, index: u32) -> Value<'m> {
        self.insert_element_at(vector, lane, self.context.integer_type(32).integer(index.into()))
    }

    pub fn load(&self, ty: Type<'m>, address: Value<'m>, alignment: u32) -> Instruction<'m> {
        let load = self.unaligned_load(ty, address);
        load.set_alignment(alignment);
        load
    }

    pub fn store(&self, value: Value<'m>, address: Value<'m>, alignment: u32) -> Instruction<'m> {
        // SAFETY: the builder has a position, and the handles are live.
        let store =
            unsafe { Instruction::wrap(llvm!(LLVMBuildStore(self.raw(), value.raw(), address.raw()))) };
        store.set_alignment(alignment);
        store
    }

    pub fn gep(&self, ty: Type<'m>, base: Value<'m>, indices: &[Value<'m>]) -> Value<'m> {
        let (start, count) = array(indices);
        // SAFETY: the array is live for the call.
        unsafe {
            Value::wrap(llvm!(LLVMBuildGEP2(self.raw(), ty.raw(), base.raw(), start, count, c"".as_ptr())))
        }
    }

    /// `getelementptr inbounds i8`.
    pub fn inbounds_offset(&self, base: Value<'m>, bytes: Value<'m>) -> Value<'m> {
        let byte = self.context.integer_type(8);
        // SAFETY: the array has one item.
        unsafe {
            Value::wrap(llvm!(LLVMBuildInBoundsGEP2(
                self.raw(),
                byte.raw(),
                base.raw(),
                &mut bytes.raw(),
                1,
                c"".as_ptr()
            )))
        }
    }

    pub fn offset(&self, base: Value<'m>, bytes: u64) -> Value<'m> {
        self.gep(self.context.integer_type(8), base, &[self.context.integer_type(64).integer(bytes)])
    }

    /// A call that takes its signature from the arguments.
    pub fn call(&self, callee: Function<'m>, result: Type<'m>, arguments: &[Value<'m>]) -> Call<'m> {
        let signature = match callee.value_type() {
            variadic if variadic.is_variadic() => variadic,
            _ => result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>()),
        };
        let call = self.call_through(**callee, signature, arguments);
        call.set_calling_convention(callee.calling_convention());
        call
    }

    pub fn call_through(&self, pointer: Value<'m>, signature: Type<'m>, arguments: &[Value<'m>]) -> Call<'m> {
        assert!(arguments.len() >= signature.parameters().len());
        let (start, count) = array(arguments);
        // SAFETY: the array is live for the call, and has a value for each parameter.
        unsafe {
            Call::wrap(llvm!(LLVMBuildCall2(
                self.raw(),
                signature.raw(),
                pointer.raw(),
                start,
                count,
                c"".as_ptr()
            )))
        }
    }

    /// Calls inline assembly that takes its signature from the arguments.
    pub fn assembly(&self, code: Assembly, result: Type<'m>, arguments: &[Value<'m>]) -> Call<'m> {
        let Assembly { text, constraints, has_side_effects } = code;
        let signature = result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>());
        // SAFETY: LLVM copies both strings.
        let callee = unsafe {
            Value::wrap(llvm!(LLVMGetInlineAsm(
                signature.raw(),
                text.as_ptr().cast(),
                text.len(),
                constraints.as_ptr().cast(),
                constraints.len(),
                has_side_effects.into(),
                0,
                sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
                0
            )))
        };
        self.call_through(callee, signature, arguments)
    }

    /// Calls the function of this name, and declares it if it is new.
    pub fn call_named(
        &self,
        module: &'m Module,
        name: &str,
        result: Type<'m>,
        arguments: &[Value<'m>],
    ) -> Call<'m> {
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        self.call(module.declare(name, result.function(&parameters)), result, arguments)
    }

    /// Copies between pointers in any address spaces, with no promise of alignment.
    pub fn memcpy(&self, module: &'m Module, to: Value<'m>, from: Value<'m>, bytes: Value<'m>) -> Call<'m> {
        let [to_space, from_space] =
            [to, from].map(|pointer| pointer.ty().address_space().expect("it is a pointer"));
        let (name, context) =
            (format!("llvm.memcpy.p{to_space}.p{from_space}.{}", bytes.ty()), module.context());
        self.call_named(
            module,
            &name,
            context.void_type(),
            &[to, from, bytes, context.integer_type(1).zero()],
        )
    }

    /// A copy of an instruction that is not a terminator, with no source location.
    pub fn copy_of(&self, instruction: Instruction<'m>) -> Instruction<'m> {
        // SAFETY: the builder has a position, whose block takes the copy.
        unsafe {
            let copy = llvm!(LLVMInstructionClone(instruction.raw()));
            llvm!(LLVMInstructionSetDebugLoc(copy, std::ptr::null_mut()));
            llvm!(LLVMInsertIntoBuilder(self.raw(), copy));
            Instruction::wrap(copy)
        }
    }

    pub fn br(&self, to: Block<'m>) {
        // SAFETY: the builder has a position.
        unsafe { llvm!(LLVMBuildBr(self.raw(), to.raw())) };
    }

    pub fn cond_br(&self, condition: Value<'m>, then: Block<'m>, otherwise: Block<'m>) -> Instruction<'m> {
        // SAFETY: the builder has a position.
        unsafe {
            Instruction::wrap(llvm!(LLVMBuildCondBr(
                self.raw(),
                condition.raw(),
                then.raw(),
                otherwise.raw()
            )))
        }
    }

    /// Returns `value`, unless its type is void.
    pub fn ret(&self, value: Option<Value<'m>>) {
        // SAFETY: the builder has a position.
        unsafe {
            match value.filter(|value| value.ty() != self.context.void_type()) {
                Some(value) => llvm!(LLVMBuildRet(self.raw(), value.raw())),
                None => llvm!(LLVMBuildRetVoid(self.raw())),
            };
        }
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { llvm!(LLVMDisposeBuilder(self.raw)) }
    }
}
