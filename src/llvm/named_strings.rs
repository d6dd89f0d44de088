//! Named metadata that is a list of strings, such as `!llvm.printf.fmts = !{!{!"1:0:hello"}}`.

use super::call::{IntoRaw, c_string, sys};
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

    pub fn add_named_string(&self, name: &str, text: &str) {
        // SAFETY: the array has one item, and LLVM copies the name.
        unsafe {
            let node = llvm!(LLVMMDNodeInContext2(self.context.raw(), &mut self.raw_string(text), 1));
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
