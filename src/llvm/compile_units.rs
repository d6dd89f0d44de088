//! Merges a module's DWARF compile units.

use super::call::{FromRaw, IntoRaw, sys};
use super::{Function, Module, Value};
use rustc_hash::FxHashSet;
use std::ptr::null_mut;

/// Operand numbers, which LLVM has kept since version 4.
const UNIT_OF_SUBPROGRAM: usize = 5;
const PARENT_OF_SCOPE: usize = 1;
const LISTS_OF_UNIT: std::ops::RangeInclusive<u32> = 4..=8;
const GLOBALS_OF_UNIT: u32 = 6;

impl Module<'_> {
    /// Moves every function and static into one compile unit. LLVM then skips the others, as empty.
    pub fn merge_compile_units(&self) {
        let units: FxHashSet<_> = self.metadata_nodes("llvm.dbg.cu").into_iter().collect();
        let unit_of = |scope: Value| {
            scope
                .metadata_operands()
                .get(UNIT_OF_SUBPROGRAM)
                .copied()
                .flatten()
                .filter(|unit| units.contains(unit))
                .map(Value::raw)
        };
        let mut kernels_first =
            self.definitions().filter(|function| function.is_kernel()).chain(self.definitions());
        let Some(home) = kernels_first.find_map(|function| unit_of(*self.scopes(function).first()?)) else {
            return;
        };
        let mut seen = FxHashSet::default();
        let mut globals: Vec<_> =
            self.variables().flat_map(|variable| variable.debug_attachments()).collect();
        // SAFETY: subprograms and units are distinct nodes, so an operand may be changed in place,
        // and each new operand is of the kind that the old one was.
        unsafe {
            let home = llvm!(LLVMValueAsMetadata(home));
            for scope in self.definitions().flat_map(|function| self.scopes(function)) {
                let outwards = std::iter::successors(Some(scope), |scope| {
                    *scope.metadata_operands().get(PARENT_OF_SCOPE)?
                });
                if let Some(subprogram) =
                    outwards.take_while(|&scope| seen.insert(scope)).find(|&scope| unit_of(scope).is_some())
                {
                    llvm!(LLVMReplaceMDNodeOperandWith(subprogram.raw(), UNIT_OF_SUBPROGRAM as u32, home));
                }
            }
            for (unit, list) in units.iter().flat_map(|unit| LISTS_OF_UNIT.map(move |list| (unit, list))) {
                llvm!(LLVMReplaceMDNodeOperandWith(unit.raw(), list, null_mut()));
            }
            let globals =
                llvm!(LLVMMDNodeInContext2(self.context.raw(), globals.as_mut_ptr(), globals.len()));
            llvm!(LLVMReplaceMDNodeOperandWith(
                llvm!(LLVMMetadataAsValue(self.context.raw(), home)),
                GLOBALS_OF_UNIT,
                globals
            ));
        }
    }

    /// A function's subprogram, then the scopes of its instructions and of what was inlined.
    fn scopes<'m>(&'m self, function: Function<'m>) -> Vec<Value<'m>> {
        let present = |node: sys::LLVMMetadataRef| Some(node).filter(|node| !node.is_null());
        // SAFETY: only locations that are there are asked for their parts, and the context owns all.
        unsafe {
            let mut scopes = Vec::from_iter(present(llvm!(LLVMGetSubprogram(function.raw()))));
            for instruction in function.instructions() {
                let first = present(llvm!(LLVMInstructionGetDebugLoc(instruction.raw())));
                let locations = std::iter::successors(first, |&location| {
                    present(llvm!(LLVMDILocationGetInlinedAt(location)))
                });
                scopes.extend(locations.map(|location| llvm!(LLVMDILocationGetScope(location))));
            }
            scopes.dedup();
            scopes
                .into_iter()
                .map(|scope| Value::wrap(llvm!(LLVMMetadataAsValue(self.context.raw(), scope))))
                .collect()
        }
    }
}
