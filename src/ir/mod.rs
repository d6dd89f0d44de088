//! Views of a module, and edits to one, that several stages share.

pub mod assembly;
pub mod blocks;
pub mod cfg;
pub mod divergence;
pub mod fault;
pub mod float_mode;
pub mod graph;
pub mod kernel;
pub mod lanes;
pub mod launch_bounds;
pub mod math_names;
pub mod names;
pub mod pointer_uses;
pub mod producer;
pub mod source_file;
pub mod ssa;
pub mod walk;
pub mod wrapper;

use crate::llvm::{Builder, Call, Function, Global, Instruction, Module, Opcode, References, Type, Value};
use rustc_hash::FxHashSet;

/// Address spaces. Both vendors number these alike.
pub mod space {
    use crate::llvm::{Builder, Module, Value};

    pub const GENERIC: u32 = 0;
    pub const GLOBAL: u32 = 1;
    pub const SHARED: u32 = 3;
    pub const CONSTANT: u32 = 4;
    /// The stack: "local" to NVIDIA, and "private" to AMD.
    pub const STACK: u32 = 5;

    /// Rust has no syntax for these, so a static asks for one by a section such as `.shared.tile`.
    pub fn of_section(section: &str) -> Option<u32> {
        match section.strip_prefix('.')?.split('.').next()? {
            "shared" => Some(SHARED),
            "constant" => Some(CONSTANT),
            _ => None,
        }
    }

    /// Casts a generic pointer to the space that it is known to be in, and back. The back end follows that.
    pub fn assume<'m>(module: &'m Module, pointer: Value<'m>, space: u32) {
        let builder = Builder::after_definition(module, pointer);
        let specific = builder.pointer_cast(pointer, module.context().pointer_type(space));
        pointer.replace_all_uses_with(builder.pointer_cast(specific, pointer.ty()));
        specific.as_instruction().expect("it is not constant").set_operand(0, pointer);
    }
}

pub fn instructions<'m>(module: &'m Module) -> impl Iterator<Item = Instruction<'m>> {
    module.functions().flat_map(Function::instructions)
}

/// `starts`, and all that they lead to through the references that `follow` chooses.
pub fn reach<'m>(
    starts: Vec<Global<'m>>,
    follow: impl Fn(References<'m>) -> Vec<Global<'m>>,
) -> FxHashSet<Global<'m>> {
    walk::reachable(starts, |global| follow(global.references())).collect()
}

/// Whether it copies, moves or fills memory. Its first operand is then what it writes.
pub fn is_memory_intrinsic(call: Call<'_>) -> bool {
    call.intrinsic().is_some_and(|name| {
        ["memcpy.", "memmove.", "memset."].iter().any(|prefix| name.starts_with(prefix))
            && !name.contains("atomic")
    })
}

/// A generic pointer to a new `alloca` in the entry block of `function`.
pub fn entry_alloca<'m>(module: &'m Module, function: Function<'m>, content: Type<'m>) -> Value<'m> {
    let builder = Builder::before(module, function.instructions().next().expect("a body is not empty"));
    let slot = builder.alloca(content);
    slot.set_alignment(16);
    builder.pointer_cast(*slot, module.context().pointer_type(space::GENERIC))
}

pub fn is_dynamic_alloca(slot: Instruction<'_>) -> bool {
    slot.opcode() == Opcode::Alloca
        && (!slot.operand(0).is_constant() || Some(slot.block()) != slot.function().entry_block())
}

/// Whether it is used other than as the callee of a call.
pub fn is_address_taken(function: Function<'_>) -> bool {
    let only_calls = |call: Call| call.arguments().all(|argument| argument != **function);
    !function.users().into_iter().all(|user| user.as_call().is_some_and(only_calls))
}
