//! The source types that debug info gives a function's parameters.

use super::call::{FromRaw, IntoRaw, counted_text, sys};
use super::{Context, Function, Module, Value};

/// An operand number, which LLVM has kept since version 4.
const TYPE_OF_SUBPROGRAM: usize = 4;
const DW_TAG_MEMBER: u16 = 0x0d;
const DW_TAG_POINTER_TYPE: u16 = 0x0f;
const DW_TAG_STRUCTURE_TYPE: u16 = 0x13;

/// A basic, derived or composite `DIType`.
#[derive(Clone, Copy)]
pub struct DebugType<'m> {
    node: Value<'m>,
    raw: sys::LLVMMetadataRef,
    kind: u32,
    /// How many operands every type has: 3, or 5 from LLVM 21. Its base type and its elements follow those.
    common_operands: usize,
}

const BASIC: u32 = sys::LLVMMetadataKind::LLVMDIBasicTypeMetadataKind as u32;
const DERIVED: u32 = sys::LLVMMetadataKind::LLVMDIDerivedTypeMetadataKind as u32;
const COMPOSITE: u32 = sys::LLVMMetadataKind::LLVMDICompositeTypeMetadataKind as u32;

fn operand(node: Value<'_>, index: usize) -> Option<Value<'_>> {
    *node.metadata_operands().get(index)?
}

fn subprogram<'m>(context: &'m Context, function: Function<'m>) -> Option<Value<'m>> {
    // SAFETY: it is a function, and the context owns the node.
    unsafe {
        let node = llvm!(LLVMGetSubprogram(function.raw()));
        (!node.is_null()).then(|| Value::wrap(llvm!(LLVMMetadataAsValue(context.raw(), node))))
    }
}

impl Module<'_> {
    /// `None` if the debug info has only lines, or there is none.
    pub fn parameter_debug_types<'m>(&'m self, function: Function<'m>) -> Option<Vec<DebugType<'m>>> {
        let signature = operand(subprogram(self.context, function)?, TYPE_OF_SUBPROGRAM)?;
        let common_operands = signature.metadata_operands().len().checked_sub(1)?;
        let types = operand(signature, common_operands)?.metadata_operands();
        // The result comes first.
        types.get(1..)?.iter().map(|&node| DebugType::of(node?, common_operands)).collect()
    }
}

impl<'m> DebugType<'m> {
    fn of(node: Value<'m>, common_operands: usize) -> Option<Self> {
        // SAFETY: any value can be seen as metadata, and any metadata has a kind.
        let (raw, kind) = unsafe {
            let raw = llvm!(LLVMValueAsMetadata(node.raw()));
            (raw, llvm!(LLVMGetMetadataKind(raw) as u32))
        };
        [BASIC, DERIVED, COMPOSITE].contains(&kind).then_some(Self { node, raw, kind, common_operands })
    }

    pub fn name(self) -> String {
        // SAFETY: it is a type, whose name LLVM returns with its length.
        unsafe { counted_text(|length| llvm!(LLVMDITypeGetName(self.raw, length))) }
    }

    /// In bytes.
    pub fn size(self) -> u64 {
        // SAFETY: it is a type.
        unsafe { llvm!(LLVMDITypeGetSizeInBits(self.raw)) / 8 }
    }

    /// In bytes. Zero if it is not stated.
    pub fn alignment(self) -> u64 {
        // SAFETY: it is a type.
        unsafe { u64::from(llvm!(LLVMDITypeGetAlignInBits(self.raw))) / 8 }
    }

    /// Whether it is a struct, a union, an array or an enum.
    pub fn is_composite(self) -> bool {
        self.kind == COMPOSITE
    }

    fn tag(self) -> u16 {
        // SAFETY: a type has a tag.
        unsafe { llvm!(LLVMGetDINodeTag(self.raw)) }
    }

    pub fn is_pointer(self) -> bool {
        self.tag() == DW_TAG_POINTER_TYPE
    }

    /// A member's type, an array's element, or what a pointer points to.
    fn base(self) -> Option<Self> {
        Self::of(
            operand(self.node, self.common_operands).filter(|_| self.kind != BASIC)?,
            self.common_operands,
        )
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        let list = operand(self.node, self.common_operands + 1).filter(|_| self.is_composite());
        let nodes = list.into_iter().flat_map(Value::metadata_operands).flatten();
        nodes.filter_map(move |node| Self::of(node, self.common_operands))
    }

    pub fn pointee(self) -> Option<Self> {
        self.base().filter(|_| self.is_pointer())
    }

    /// The name, offset in bytes and type of each field of a struct. A union or an enum has none.
    pub fn fields(self) -> Vec<(String, u64, Self)> {
        let members =
            self.elements().filter(|one| self.tag() == DW_TAG_STRUCTURE_TYPE && one.tag() == DW_TAG_MEMBER);
        // SAFETY: a member is a type.
        let offset = |member: Self| unsafe { llvm!(LLVMDITypeGetOffsetInBits(member.raw)) / 8 };
        members.filter_map(|member| Some((member.name(), offset(member), member.base()?))).collect()
    }

    /// Whether `test` holds for it, or for anything that lies within its bytes.
    pub fn contains(self, test: &impl Fn(Self) -> bool) -> bool {
        let within =
            |node: Self| node.base().filter(|_| !node.is_pointer()).into_iter().chain(node.elements());
        let (mut pending, mut seen) = (vec![self], rustc_hash::FxHashSet::default());
        while let Some(node) = pending.pop() {
            if test(node) {
                return true;
            }
            pending.extend(within(node).filter(|inner| seen.insert(inner.raw)));
        }
        false
    }
}
