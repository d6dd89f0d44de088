//! Source locations, and the metadata attached to globals.

use super::call::{FromRaw, IntoRaw, counted_text, sys};
use super::{Call, Function, Global, Instruction, Module, Value};
use std::ptr::null_mut;

/// LLVM's fixed number for `!dbg`.
const DEBUG_KIND: u32 = 0;
pub const ORIGIN_TAG: &str = "ptx-link.origin";

impl Instruction<'_> {
    /// `file:line`, if it has one.
    pub fn source_line(self) -> Option<String> {
        // SAFETY: it is an instruction, and LLVM returns the name with its length.
        unsafe {
            let line = llvm!(LLVMGetDebugLocLine(self.raw()));
            (line != 0).then(|| {
                format!(
                    "{}:{line}",
                    counted_text(|length| llvm!(LLVMGetDebugLocFilename(self.raw(), length)))
                )
            })
        }
    }
}

impl<'m> Global<'m> {
    fn attachments(self, kind: u32) -> Vec<sys::LLVMMetadataRef> {
        if self.is_alias() {
            return Vec::new();
        }
        let mut count = 0;
        // SAFETY: it is a function or a variable, and the entries are freed once, after use.
        unsafe {
            let entries = llvm!(LLVMGlobalCopyAllMetadata(self.raw(), &mut count));
            let wanted = (0..count as u32)
                .filter(|&index| llvm!(LLVMValueMetadataEntriesGetKind(entries, index)) == kind);
            let nodes =
                wanted.map(|index| llvm!(LLVMValueMetadataEntriesGetMetadata(entries, index))).collect();
            llvm!(LLVMDisposeValueMetadataEntries(entries));
            nodes
        }
    }

    /// The directory and the name of the file that its debug info gives.
    pub fn source_file(self) -> Option<(String, String)> {
        // SAFETY: it is a function or a variable, and LLVM returns each text with its length.
        self.debug_attachments().first().map(|_| unsafe {
            (
                counted_text(|length| llvm!(LLVMGetDebugLocDirectory(self.raw(), length))),
                counted_text(|length| llvm!(LLVMGetDebugLocFilename(self.raw(), length))),
            )
        })
    }

    pub(super) fn debug_attachments(self) -> Vec<sys::LLVMMetadataRef> {
        self.attachments(DEBUG_KIND)
    }

    pub fn move_debug_info_to(self, other: Self) {
        if let Some(&node) = self.debug_attachments().first() {
            // SAFETY: both are functions or variables.
            unsafe {
                llvm!(LLVMGlobalSetMetadata(other.raw(), DEBUG_KIND, node));
                llvm!(LLVMGlobalEraseMetadata(self.raw(), DEBUG_KIND));
            }
        }
    }

    /// Copies the attachments of the given kinds to `other`.
    pub fn copy_metadata_to(self, other: Self, module: &Module, kinds: &[&str]) {
        for kind in kinds.iter().map(|name| module.metadata_kind(name)) {
            if let Some(&node) = self.attachments(kind).first() {
                // SAFETY: both are functions or variables.
                unsafe { llvm!(LLVMGlobalSetMetadata(other.raw(), kind, node)) }
            }
        }
    }
}

impl Module<'_> {
    fn metadata_kind(&self, name: &str) -> u32 {
        // SAFETY: LLVM copies the name.
        unsafe {
            llvm!(LLVMGetMDKindIDInContext(self.context.raw(), name.as_ptr().cast(), name.len() as u32))
        }
    }

    /// Notes which input `global` is from. The note stays with it when modules are linked.
    pub fn set_origin(&self, global: Global<'_>, number: usize) {
        if global.is_alias() {
            return;
        }
        let number = self.context.integer_type(64).integer(number as u64);
        // SAFETY: it is a function or a variable, and the array has one item.
        unsafe {
            let node = llvm!(LLVMMDNodeInContext2(
                self.context.raw(),
                &mut llvm!(LLVMValueAsMetadata(number.raw())),
                1
            ));
            llvm!(LLVMGlobalSetMetadata(global.raw(), self.metadata_kind(ORIGIN_TAG), node));
        }
    }

    pub fn origin(&self, global: Global<'_>) -> Option<usize> {
        let node = *global.attachments(self.metadata_kind(ORIGIN_TAG)).first()?;
        // SAFETY: the context owns the node.
        let node = unsafe { Value::wrap(llvm!(LLVMMetadataAsValue(self.context.raw(), node))) };
        Some((*node.metadata_operands().first()?)?.as_integer()? as usize)
    }

    pub fn remove_origins(&self) {
        let kind = self.metadata_kind(ORIGIN_TAG);
        for global in self.globals().filter(|global| !global.is_alias()) {
            // SAFETY: it is a function or a variable.
            unsafe { llvm!(LLVMGlobalEraseMetadata(global.raw(), kind)) };
        }
    }

    /// A loop ID for [`Self::set_loop_id`] that has one property, such as `llvm.loop.unroll.disable`.
    pub fn loop_id(&self, property: &str) -> Value<'_> {
        let context = self.context.raw();
        // SAFETY: each array has the stated length. The temporary node is freed by its replacement.
        unsafe {
            let mut name = llvm!(LLVMMDStringInContext2(context, property.as_ptr().cast(), property.len()));
            let itself = llvm!(LLVMTemporaryMDNode(context, null_mut(), 0));
            let mut operands = [itself, llvm!(LLVMMDNodeInContext2(context, &mut name, 1))];
            let node = llvm!(LLVMMDNodeInContext2(context, operands.as_mut_ptr(), 2));
            llvm!(LLVMMetadataReplaceAllUsesWith(itself, node));
            Value::wrap(llvm!(LLVMMetadataAsValue(context, node)))
        }
    }

    pub fn set_loop_id<'m>(&'m self, branch: Instruction<'m>, id: Value<'m>) {
        assert!(!id.metadata_operands().is_empty());
        // SAFETY: `id` is a node.
        unsafe { llvm!(LLVMSetMetadata(branch.raw(), self.metadata_kind("llvm.loop"), id.raw())) }
    }

    /// Such as `llvm.loop.unroll.disable`.
    pub fn loop_properties<'m>(&'m self, branch: Instruction<'m>) -> Vec<String> {
        let nodes =
            self.attachment(branch, "llvm.loop").into_iter().flat_map(Value::metadata_operands).flatten();
        nodes.filter_map(|node| (*node.metadata_operands().first()?)?.metadata_string()).collect()
    }

    fn attachment<'m>(&'m self, instruction: Instruction<'m>, kind: &str) -> Option<Value<'m>> {
        // SAFETY: it is an instruction.
        unsafe { Option::wrap(llvm!(LLVMGetMetadata(instruction.raw(), self.metadata_kind(kind)))) }
    }

    /// LLVM's passes copy a tag with its instruction, and drop it when they merge two.
    pub fn set_tag<'m>(&'m self, instruction: Instruction<'m>, tag: &str) {
        let context = self.context.raw();
        // SAFETY: it is an instruction, and the node is empty.
        unsafe {
            let node =
                llvm!(LLVMMetadataAsValue(context, llvm!(LLVMMDNodeInContext2(context, null_mut(), 0))));
            llvm!(LLVMSetMetadata(instruction.raw(), self.metadata_kind(tag), node));
        }
    }

    pub fn remove_tag<'m>(&'m self, instruction: Instruction<'m>, tag: &str) {
        // SAFETY: it is an instruction, and null removes the attachment.
        unsafe { llvm!(LLVMSetMetadata(instruction.raw(), self.metadata_kind(tag), null_mut())) }
    }

    pub fn has_tag<'m>(&'m self, instruction: Instruction<'m>, tag: &str) -> bool {
        self.attachment(instruction, tag).is_some()
    }

    /// Describes a wrapper as if it stood where its callee does, so that inlining keeps the
    /// callee's debug info.
    pub fn describe_wrapper(&self, call: Call<'_>, callee: Function<'_>) {
        let wrapper = call.function();
        let name = wrapper.name();
        let (name, length, empty) = (name.as_ptr().cast(), name.len(), c"".as_ptr());
        // SAFETY: every node passed is of the kind asked for, and the builder is freed once.
        unsafe {
            let original = llvm!(LLVMGetSubprogram(callee.raw()));
            if original.is_null() {
                return;
            }
            let (file, line) =
                (llvm!(LLVMDIScopeGetFile(original)), llvm!(LLVMDISubprogramGetLine(original)));
            let builder = llvm!(LLVMCreateDIBuilder(self.raw()));
            let language = sys::LLVMDWARFSourceLanguage::LLVMDWARFSourceLanguageC;
            let emission = sys::LLVMDWARFEmissionKind::LLVMDWARFEmissionKindFull;
            llvm!(LLVMDIBuilderCreateCompileUnit(
                builder, language, file, empty, 0, 0, empty, 0, 0, empty, 0, emission, 0, 0, 0, empty, 0,
                empty, 0
            ));
            let signature = llvm!(LLVMDIBuilderCreateSubroutineType(builder, file, null_mut(), 0, 0));
            let scope = llvm!(LLVMDIBuilderCreateFunction(
                builder, file, name, length, name, length, file, line, signature, 0, 1, line, 0, 0
            ));
            llvm!(LLVMSetSubprogram(wrapper.raw(), scope));
            let location =
                llvm!(LLVMDIBuilderCreateDebugLocation(self.context.raw(), line, 0, scope, null_mut()));
            llvm!(LLVMInstructionSetDebugLoc(call.raw(), location));
            llvm!(LLVMDIBuilderFinalize(builder));
            llvm!(LLVMDisposeDIBuilder(builder));
        }
    }
}
