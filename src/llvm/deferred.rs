//! Edits that free something, which wait until no handle into the module is left.
//!
//! An erased instruction leaves its block at once, but stays allocated. Replacing a constant makes LLVM
//! free the constants that are built from it, so that, like deleting a global, is only noted.
//! [`Module::commit`] then does the rest. The pass runner calls it after each pass.

use super::call::{FromRaw, IntoRaw, sys};
use super::{Builder, Call, Function, Global, Instruction, Linkage, Module, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;

#[derive(Default)]
struct Deferred {
    instructions: Vec<sys::LLVMValueRef>,
    /// Nodes of an old constant and a new one. LLVM keeps a node's operands current as others change.
    replacements: Vec<sys::LLVMMetadataRef>,
    /// Aliases, each with the global that it must still name after the replacements.
    aliases: Vec<[sys::LLVMValueRef; 2]>,
    /// Calls, each with the function that it must still call after the replacements.
    calls: Vec<[sys::LLVMValueRef; 2]>,
    globals: Vec<sys::LLVMValueRef>,
}

thread_local! {
    /// A handle does not know its `Module`, but neither can leave this thread.
    static DEFERRED: RefCell<FxHashMap<sys::LLVMModuleRef, Deferred>> = RefCell::default();
}

impl Global<'_> {
    fn owner(self) -> sys::LLVMModuleRef {
        // SAFETY: it is a global.
        unsafe { llvm!(LLVMGetGlobalParent(self.raw())) }
    }

    fn defer(self, note: impl FnOnce(&mut Deferred)) {
        DEFERRED.with_borrow_mut(|all| note(all.entry(self.owner()).or_default()));
    }

    /// Takes its name now, and deletes it at the next commit. Uses that are left then become poison.
    pub fn erase(self) {
        self.set_name("");
        self.set_linkage(Linkage::Private);
        self.defer(|deferred| deferred.globals.push(self.raw()));
    }

    /// Gives its uses to `other` at the next commit. An alias names a body, so it is left as it is.
    pub fn replace_at_commit_except_in_aliases(self, other: Self) {
        self.replace_at_commit(other.in_space_of(self.ty()));
        for alias in self.users().into_iter().filter(|user| user.is_alias()) {
            self.defer(|deferred| deferred.aliases.push([alias.raw(), self.raw()]));
        }
    }

    /// Gives its name to `successor` now, and its uses at the next commit, which deletes it.
    pub fn replace_with(self, successor: Self) {
        let name = self.name();
        self.replace_at_commit(successor.in_space_of(self.ty()));
        self.erase();
        successor.set_name(&name);
    }
}

impl<'m> Function<'m> {
    /// Replaces its uses at the next commit, but for the calls of it that there are now.
    pub fn replace_address_at_commit(self, with: Value<'m>) {
        self.replace_at_commit(with);
        let calls = self.calls();
        self.defer(|deferred| deferred.calls.extend(calls.into_iter().map(|call| [call.raw(), self.raw()])));
    }
}

impl<'m> Value<'m> {
    /// Replaces all uses of a global, or of a constant that is built from one, at the next commit.
    pub fn replace_at_commit(self, with: Self) {
        assert!(with.is_constant() && self.ty() == with.ty());
        let global = self.first_global().expect("only a module's own constants can be replaced");
        // SAFETY: both are constants of the module's context, which owns the node.
        let node = unsafe {
            let mut pair = [self, with].map(|constant| llvm!(LLVMValueAsMetadata(constant.raw())));
            llvm!(LLVMMDNodeInContext2(llvm!(LLVMGetModuleContext(global.owner())), pair.as_mut_ptr(), 2))
        };
        global.defer(|deferred| deferred.replacements.push(node));
    }

    fn first_global(self) -> Option<Global<'m>> {
        if !self.is_constant() {
            return None;
        }
        self.as_global().or_else(|| self.operands().find_map(Self::first_global))
    }
}

impl<'m> Instruction<'m> {
    /// Takes it out of its block. Its uses and its operands become poison.
    pub fn erase(self) {
        let function = self.function();
        if self.is_used() {
            self.replace_all_uses_with(self.ty().poison());
        }
        for (index, operand) in (0..).zip(self.operands()) {
            self.set_operand(index, operand.ty().poison());
        }
        // SAFETY: it is in a block, since it has a function.
        unsafe { llvm!(LLVMInstructionRemoveFromParent(self.raw())) };
        function.defer(|deferred| deferred.instructions.push(self.raw()));
    }

    pub fn replace_with(self, value: Value<'m>) {
        if self.is_used() {
            self.replace_all_uses_with(value);
        }
        self.erase();
    }
}

impl Module<'_> {
    /// Erases a function's code. Returns a builder in its new first block.
    pub fn empty_body<'m>(&'m self, function: Function<'m>) -> Builder<'m> {
        let discarded = self.add_function("", function.value_type());
        function.move_body_to(discarded);
        discarded.erase();
        Builder::in_new_block(self, function)
    }

    /// Carries out the deferred replacements, and frees what was erased.
    pub fn commit(&mut self) {
        let Some(mut deferred) = DEFERRED.with_borrow_mut(|all| all.remove(&self.raw())) else { return };
        // SAFETY: no handle into the module exists. Each object is freed once, after its last use is gone.
        unsafe {
            for &raw in &deferred.instructions {
                let erased = Value::wrap(raw);
                erased.unchecked_replace_all_uses(erased.ty().poison());
            }
            deferred.calls.retain(|&[call, _]| !Instruction::wrap(call).is_erased());
            for raw in deferred.instructions {
                llvm!(LLVMDeleteInstruction(raw));
            }
            for node in deferred.replacements {
                let node = Value::wrap(llvm!(LLVMMetadataAsValue(self.context.raw(), node)));
                if let [Some(old), Some(new)] = node.metadata_operands()[..]
                    && old != new
                    && old.first_global().is_some_and(|global| global.owner() == self.raw())
                {
                    old.unchecked_replace_all_uses(new);
                }
            }
            for [alias, aliasee] in deferred.aliases {
                llvm!(LLVMAliasSetAliasee(alias, aliasee));
            }
            for [call, callee] in deferred.calls {
                Call::wrap(call).set_callee(Value::wrap(callee));
            }
            let mut seen = FxHashSet::default();
            for raw in deferred.globals.into_iter().filter(|&raw| seen.insert(raw)) {
                let global = Global::wrap(raw);
                global.unchecked_replace_all_uses(global.ty().poison());
                // The C API cannot delete an alias, so that is left for `globaldce`.
                if global.as_function().is_some() {
                    llvm!(LLVMDeleteFunction(raw));
                } else if global.as_variable().is_some() {
                    llvm!(LLVMDeleteGlobal(raw));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::llvm::{Backend, Context};
    use crate::toolchain::{Requirement, Toolchains};

    const PROGRAM: &[u8] = b"@old = global [2 x i32] zeroinitializer
        @new = global [2 x i32] zeroinitializer
        define i32 @f() {
          %x = load i32, ptr getelementptr (i8, ptr @old, i64 4)
          %y = add i32 %x, 1
          ret i32 %y
        }";

    fn context() -> Context {
        let requirement = Requirement { backend: Backend::Nvptx, newest_input: None };
        Context::new(&Toolchains::default().load_llvm(None, &requirement).unwrap())
    }

    #[test]
    fn handles_stay_valid_until_the_commit() {
        let context = context();
        let mut module = context.read_text(PROGRAM, "test").unwrap();
        let [load, add, _] = module.function("f").unwrap().instructions().collect::<Vec<_>>()[..] else {
            panic!()
        };
        let (old, address) = (module.global("old").unwrap(), load.operand(0));
        add.replace_with(*load);
        old.replace_with(module.global("new").unwrap());
        assert!(add.is_erased() && add.operand(0).is_undef());
        assert!(address.operand(0) == *old && module.global("old") != Some(old));
        module.commit();
        assert_eq!((module.verify(), module.variables().count()), (Ok(()), 1));
        assert!(module.to_text().contains("ptr @old, i64 4), align 4\n  ret i32 %x"));
    }

    #[test]
    #[should_panic(expected = "the instruction was erased")]
    fn an_erased_instruction_has_no_place() {
        let context = context();
        let module = context.read_text(PROGRAM, "test").unwrap();
        let load = module.function("f").unwrap().instructions().next().unwrap();
        load.erase();
        load.next();
    }
}
