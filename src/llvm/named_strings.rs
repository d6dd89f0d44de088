//! Named metadata that is a list of strings, such as `!llvm.printf.fmts = !{!{!"1:0:hello"}}`.

use super::call::{FromRaw, IntoRaw, c_string, sys};
use super::{Module, Value};

fn string_in(node: Value) -> Option<String> {
    (*node.metadata_operands().first()?)?.metadata_string()
}

impl Module<'_> {
    fn raw_string(&self, text: &str) -> sys::LLVMMetadataRef {
        // SAFETY: LLVM copies the text.
        unsafe { llvm!(LLVMMDStringInContext2(self.context.raw(), text.as_ptr().cast(), text.len())) }
    }

    pub fn named_strings(&self, name: &str) -> Vec<String> {
        self.metadata_nodes(name).into_iter().filter_map(string_in).collect()
    }

    pub fn metadata_string(&self, text: &str) -> Value<'_> {
        // SAFETY: the context owns the string.
        unsafe { Value::wrap(llvm!(LLVMMetadataAsValue(self.context.raw(), self.raw_string(text)))) }
    }

    pub fn add_named_string(&self, name: &str, text: &str) {
        self.add_named_node(name, &[self.metadata_string(text)]);
    }

    /// Each operand is a constant or metadata.
    pub fn add_named_node<'m>(&'m self, name: &str, operands: &[Value<'m>]) {
        // SAFETY: any value can be seen as metadata, the array has the stated length, and LLVM copies the name.
        unsafe {
            let mut operands: Vec<_> =
                operands.iter().map(|one| llvm!(LLVMValueAsMetadata(one.raw()))).collect();
            let node = llvm!(LLVMMDNodeInContext2(self.context.raw(), operands.as_mut_ptr(), operands.len()));
            let node = llvm!(LLVMMetadataAsValue(self.context.raw(), node));
            llvm!(LLVMAddNamedMetadataOperand(self.raw(), c_string(name).as_ptr(), node));
        }
    }

    /// Replaces each string for which `rewrite` gives another.
    pub fn rewrite_named_strings(&self, name: &str, rewrite: impl Fn(&String) -> Option<String>) {
        // One node may be listed twice, so all are read before any is changed.
        let changes = self
            .metadata_nodes(name)
            .into_iter()
            .filter_map(|node| Some((node, rewrite(&string_in(node)?)?)));
        for (node, text) in changes.collect::<Vec<_>>() {
            // SAFETY: the node has an operand. If it now equals another, it becomes distinct and stays alive.
            unsafe { llvm!(LLVMReplaceMDNodeOperandWith(node.raw(), 0, self.raw_string(&text))) };
        }
    }
}
