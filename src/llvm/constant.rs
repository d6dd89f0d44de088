//! Making and reading constants.

use super::call::{FromRaw, IntoRaw, array, counted_text};
use super::{Global, Module, Opcode, Type, Value};

impl<'m> Type<'m> {
    methods! {
        pub fn zero() -> Value<'m> = LLVMConstNull;
        pub fn undef() -> Value<'m> = LLVMGetUndef;
        pub fn poison() -> Value<'m> = LLVMGetPoison;
    }

    pub fn integer(self, value: u64) -> Value<'m> {
        assert!(self.integer_bits().is_some());
        // SAFETY: the type is an integer.
        unsafe { Value::wrap(llvm!(LLVMConstInt(self.raw(), value, 0))) }
    }
}

impl Module<'_> {
    pub fn constant_bytes(&self, bytes: &[u8]) -> Value<'_> {
        // SAFETY: LLVM copies the bytes.
        unsafe {
            Value::wrap(llvm!(LLVMConstStringInContext2(
                self.context.raw(),
                bytes.as_ptr().cast(),
                bytes.len(),
                1
            )))
        }
    }

    /// An array with elements of type `ty`.
    pub fn constant_array<'m>(&'m self, ty: Type<'m>, elements: &[Value<'m>]) -> Value<'m> {
        assert!(elements.iter().all(|element| element.is_constant() && element.ty() == ty));
        let (start, count) = array(elements);
        // SAFETY: the elements are constants of this type.
        unsafe { Value::wrap(llvm!(LLVMConstArray2(ty.raw(), start, count.into()))) }
    }

    pub fn constant_struct<'m>(&'m self, fields: &[Value<'m>], packed: bool) -> Value<'m> {
        assert!(fields.iter().all(|field| field.is_constant()));
        let (start, count) = array(fields);
        // SAFETY: the fields are constants.
        unsafe {
            Value::wrap(llvm!(LLVMConstStructInContext(self.context.raw(), start, count, packed.into())))
        }
    }
}

impl<'m> Value<'m> {
    methods! {
        fn is_integer_constant() -> bool = LLVMIsAConstantInt;
        fn is_float_constant() -> bool = LLVMIsAConstantFP;
        fn is_data_array() -> bool = LLVMIsAConstantDataArray;
        fn unchecked_is_string() -> bool = LLVMIsConstantString;
        fn unchecked_integer() -> u64 = LLVMConstIntGetZExtValue;
        fn unchecked_element(index: u32) -> Option<Value<'m>> = LLVMGetAggregateElement;
        fn unchecked_pointer_cast(to: Type<'m>) -> Value<'m> = LLVMConstPointerCast;
    }

    /// The value of an integer constant of up to 64 bits.
    pub fn as_integer(self) -> Option<u64> {
        (self.is_integer_constant() && self.ty().integer_bits()? <= 64).then(|| self.unchecked_integer())
    }

    /// Whether it is a constant float that is zero of either sign, or a vector with one.
    pub fn has_zero_lane(self) -> bool {
        self.has_float_lane(|lane| lane == 0.0)
    }

    /// Whether it is a float constant that passes the test, or a vector with one.
    pub fn has_float_lane(self, test: fn(f64) -> bool) -> bool {
        if self.ty().lanes().is_some() {
            return self.elements().any(|lane| lane.has_float_lane(test));
        }
        // SAFETY: it is a float constant, and LLVM writes only the flag.
        self.is_float_constant() && test(unsafe { llvm!(LLVMConstRealGetDouble(self.raw(), &mut 0)) })
    }

    /// The text in a constant array of bytes.
    pub fn as_string(self) -> Option<String> {
        // SAFETY: it is an array of bytes, which LLVM returns with its length.
        (self.is_data_array() && self.unchecked_is_string())
            .then(|| unsafe { counted_text(|length| llvm!(LLVMGetAsString(self.raw(), length))) })
    }

    /// The elements of a constant struct, array or vector. Other values have none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let has_elements = self.is_constant() && self.ty().is_compound();
        (0..).map_while(move |index| has_elements.then(|| self.unchecked_element(index))?)
    }

    /// A constant pointer in another address space.
    pub fn in_space_of(self, pointer: Type<'m>) -> Self {
        assert!(self.is_constant() && self.ty().address_space().and(pointer.address_space()).is_some());
        self.unchecked_pointer_cast(pointer)
    }

    /// The pointer that this one is a cast of, or itself.
    pub fn strip_pointer_casts(mut self) -> Self {
        while self.operation() == Opcode::AddrSpaceCast {
            self = self.operand(0);
        }
        self
    }

    /// The pointer that this one is computed from by casts and offsets.
    pub fn underlying_object(mut self) -> Self {
        // Unreachable code may compute a pointer from itself.
        for _ in 0..64 {
            if !matches!(self.operation(), Opcode::AddrSpaceCast | Opcode::GetElementPtr) {
                break;
            }
            self = self.operand(0);
        }
        self
    }

    /// The global that a constant pointer points into, behind any aliases.
    pub fn base_object(self) -> Option<Global<'m>> {
        let targets = std::iter::successors(Some(self.underlying_object()), |pointer| {
            pointer.is_alias().then(|| pointer.operand(0).underlying_object())
        });
        targets.take(64).last()?.as_global()
    }
}
