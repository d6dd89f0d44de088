//! Types, and the data layout that gives them sizes.

use super::Context;
use super::call::{FromRaw, IntoRaw, array, c_string, owned_text, sys};
use std::fmt;
use std::ptr::null_mut;

handle!(Type(LLVMTypeRef));

mirrored_enum! {
    TypeKind: LLVMTypeKind {
        Void = LLVMVoidTypeKind,
        Half = LLVMHalfTypeKind,
        BFloat = LLVMBFloatTypeKind,
        Float = LLVMFloatTypeKind,
        Double = LLVMDoubleTypeKind,
        FP128 = LLVMFP128TypeKind,
        Integer = LLVMIntegerTypeKind,
        Function = LLVMFunctionTypeKind,
        Struct = LLVMStructTypeKind,
        Array = LLVMArrayTypeKind,
        Pointer = LLVMPointerTypeKind,
        Vector = LLVMVectorTypeKind,
    } else Other
}

macro_rules! type_constructors {
    ($($method:ident($($argument:ident),*) = $name:ident;)*) => {$(
        pub fn $method(&self, $($argument: u32),*) -> Type<'_> {
            // SAFETY: the context is live, and owns the type.
            unsafe { Type::wrap(llvm!($name(self.raw() $(, $argument)*))) }
        }
    )*};
}

impl Context {
    type_constructors! {
        void_type() = LLVMVoidTypeInContext;
        float_type() = LLVMFloatTypeInContext;
        double_type() = LLVMDoubleTypeInContext;
        integer_type(bits) = LLVMIntTypeInContext;
        pointer_type(space) = LLVMPointerTypeInContext;
    }
}

impl<'m> Type<'m> {
    methods! {
        pub fn is_sized() -> bool = LLVMTypeIsSized;
        fn unchecked_bits() -> u32 = LLVMGetIntTypeWidth;
        fn unchecked_space() -> u32 = LLVMGetPointerAddressSpace;
        fn unchecked_element() -> Type<'m> = LLVMGetElementType;
        fn unchecked_lanes() -> u32 = LLVMGetVectorSize;
        fn unchecked_length() -> u64 = LLVMGetArrayLength2;
        fn unchecked_field_count() -> u32 = LLVMCountStructElementTypes;
        fn unchecked_field(index: u32) -> Type<'m> = LLVMStructGetTypeAtIndex;
        fn unchecked_result() -> Type<'m> = LLVMGetReturnType;
        fn unchecked_variadic() -> bool = LLVMIsFunctionVarArg;
        pub fn array(length: u64) -> Type<'m> = LLVMArrayType2;
        pub fn vector(lanes: u32) -> Type<'m> = LLVMVectorType;
    }

    pub fn kind(self) -> TypeKind {
        // SAFETY: the type is live.
        TypeKind::from_integer(unsafe { llvm!(LLVMGetTypeKind(self.raw()) as u32) })
    }

    pub fn is_function(self) -> bool {
        self.kind() == TypeKind::Function
    }

    pub fn is_float(self) -> bool {
        matches!(
            self.kind(),
            TypeKind::Half | TypeKind::BFloat | TypeKind::Float | TypeKind::Double | TypeKind::FP128
        )
    }

    pub fn is_compound(self) -> bool {
        matches!(self.kind(), TypeKind::Struct | TypeKind::Array | TypeKind::Vector)
    }

    pub fn integer_bits(self) -> Option<u32> {
        (self.kind() == TypeKind::Integer).then(|| self.unchecked_bits())
    }

    pub fn address_space(self) -> Option<u32> {
        (self.kind() == TypeKind::Pointer).then(|| self.unchecked_space())
    }

    pub fn lanes(self) -> Option<u32> {
        (self.kind() == TypeKind::Vector).then(|| self.unchecked_lanes())
    }

    /// The length of a vector of integers of this width.
    pub fn lanes_of(self, bits: u32) -> Option<u32> {
        self.lanes().filter(|_| self.scalar().integer_bits() == Some(bits))
    }

    /// A vector's lane type, or the type itself.
    pub fn scalar(self) -> Self {
        if self.kind() == TypeKind::Vector { self.unchecked_element() } else { self }
    }

    /// An array's element type and length.
    pub fn as_array(self) -> Option<(Self, u64)> {
        (self.kind() == TypeKind::Array).then(|| (self.unchecked_element(), self.unchecked_length()))
    }

    /// A struct's fields. Other types have none.
    pub fn fields(self) -> Vec<Self> {
        let count = if self.kind() == TypeKind::Struct { self.unchecked_field_count() } else { 0 };
        (0..count).map(|index| self.unchecked_field(index)).collect()
    }

    /// Whether `test` holds for this type or any type inside it.
    pub fn contains(self, test: &impl Fn(Self) -> bool) -> bool {
        test(self)
            || match self.kind() {
                TypeKind::Array | TypeKind::Vector => self.unchecked_element().contains(test),
                _ => self.fields().into_iter().any(|field| field.contains(test)),
            }
    }

    /// The type of a function that returns this one.
    pub fn function(self, parameters: &[Self]) -> Self {
        let (start, count) = array(parameters);
        // SAFETY: the array is live for the call.
        unsafe { Self::wrap(llvm!(LLVMFunctionType(self.raw(), start, count, 0))) }
    }

    pub fn result(self) -> Self {
        assert!(self.is_function());
        self.unchecked_result()
    }

    pub fn is_variadic(self) -> bool {
        self.is_function() && self.unchecked_variadic()
    }

    pub fn parameters(self) -> Vec<Self> {
        assert!(self.is_function());
        // SAFETY: it is a function type, and the array has the length that LLVM asks for.
        unsafe {
            let mut types = vec![null_mut(); llvm!(LLVMCountParamTypes(self.raw())) as usize];
            llvm!(LLVMGetParamTypes(self.raw(), types.as_mut_ptr()));
            types.into_iter().map(|raw| Self::wrap(raw)).collect()
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: LLVM hands over the string.
        f.write_str(&unsafe { owned_text(llvm!(LLVMPrintTypeToString(self.raw()))) })
    }
}

/// Sizes and alignments, in bytes.
pub struct DataLayout {
    raw: sys::LLVMTargetDataRef,
    text: String,
}

impl IntoRaw<sys::LLVMTargetDataRef> for &DataLayout {
    fn raw(self) -> sys::LLVMTargetDataRef {
        self.raw
    }
}

impl DataLayout {
    /// `text` must be one that LLVM has printed; a malformed one is a fatal error.
    pub(super) fn parse(text: String) -> Self {
        // SAFETY: LLVM copies the string, and hands over the layout.
        Self { raw: unsafe { llvm!(LLVMCreateTargetData(c_string(&text).as_ptr())) }, text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_big_endian(&self) -> bool {
        // SAFETY: the layout is live.
        unsafe { llvm!(LLVMByteOrder(self.raw) as u32) == sys::LLVMByteOrdering::LLVMBigEndian as u32 }
    }

    pub fn pointer_size(&self, space: u32) -> u32 {
        // SAFETY: the layout is live.
        unsafe { llvm!(LLVMPointerSizeForAS(self.raw, space)) }
    }

    /// The distance between two such values in an array. An opaque type has none.
    pub fn size(&self, of: Type<'_>) -> u64 {
        // SAFETY: the type is sized.
        if of.is_sized() { unsafe { llvm!(LLVMABISizeOfType(self.raw, of.raw())) } } else { 0 }
    }

    pub fn alignment(&self, of: Type<'_>) -> u32 {
        // SAFETY: the type is sized.
        if of.is_sized() { unsafe { llvm!(LLVMABIAlignmentOfType(self.raw, of.raw())) } } else { 1 }
    }

    pub fn field_offsets(&self, of: Type<'_>) -> Vec<u64> {
        let count = if of.is_sized() { of.fields().len() as u32 } else { 0 };
        // SAFETY: the type is a sized struct with that many fields.
        (0..count).map(|index| unsafe { llvm!(LLVMOffsetOfElement(self.raw, of.raw(), index)) }).collect()
    }
}

impl Drop for DataLayout {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { llvm!(LLVMDisposeTargetData(self.raw)) }
    }
}
