//! Views of a module, and edits to one, that several stages share.

pub mod fault;
pub mod graph;
pub mod kernel;
pub mod names;
pub mod wrapper;

use crate::llvm::{Builder, Call, Function, Global, Instruction, Linkage, Module, References, Type, Value};
use rustc_hash::FxHashSet;

/// Address spaces. Both vendors number these alike.
pub mod space {
    pub const GENERIC: u32 = 0;
    pub const GLOBAL: u32 = 1;
    pub const SHARED: u32 = 3;
    pub const CONSTANT: u32 = 4;
}

pub fn instructions<'m>(module: &'m Module) -> impl Iterator<Item = Instruction<'m>> {
    module.functions().flat_map(Function::instructions)
}

/// `starts`, and all that they lead to through the references that `follow` chooses.
pub fn reach<'m>(
    mut starts: Vec<Global<'m>>,
    follow: impl Fn(References<'m>) -> Vec<Global<'m>>,
) -> FxHashSet<Global<'m>> {
    let mut seen: FxHashSet<_> = starts.iter().copied().collect();
    while let Some(global) = starts.pop() {
        starts.extend(follow(global.references()).into_iter().filter(|&next| seen.insert(next)));
    }
    seen
}

/// Whether it copies, moves or fills memory. Its first operand is then what it writes.
pub fn is_memory_intrinsic(call: Call<'_>) -> bool {
    call.intrinsic().is_some_and(|name| {
        ["memcpy.", "memmove.", "memset."].iter().any(|prefix| name.starts_with(prefix))
            && !name.contains("atomic")
    })
}

/// A generic pointer to a new stack slot of `function`.
pub fn stack_slot<'m>(module: &'m Module, function: Function<'m>, content: Type<'m>) -> Value<'m> {
    let builder = Builder::before(module, function.instructions().next().expect("a body is not empty"));
    let slot = builder.alloca(content);
    slot.set_alignment(16);
    builder.pointer_cast(*slot, module.context().pointer_type(space::GENERIC))
}

/// Links in those of `text`'s functions that the module declares, and makes them private to it.
pub fn supply(module: &mut Module, text: &str) -> Result<(), String> {
    let context = module.context();
    let library = context.read_text(text.as_bytes(), "ptx-link's runtime")?;
    library.set_target(&module.triple(), &module.layout().ok_or("the module has no data layout")?);
    for function in library.definitions() {
        function.set_linkage(Linkage::LinkOnceOdr);
    }
    module.link(library)?;
    for function in module.definitions().filter(|function| function.linkage() == Linkage::LinkOnceOdr) {
        function.set_linkage(Linkage::Internal);
    }
    Ok(())
}
