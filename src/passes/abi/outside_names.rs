//! A private symbol that several units share becomes a hidden global, where it would meet a symbol of the
//! same name in machine code. Declaring all of those names keeps private symbols from being given one.
//!
//! ```llvm
//! ; before, with `count` in an input that is machine code
//! @count = internal global i32 0
//! ; after
//! @count.private = internal global i32 0
//! declare hidden void @count()
//! ```

use crate::diagnostics::Result;
use crate::input::elf::ElfObject;
use crate::ir::names;
use crate::llvm::{Module, Visibility};
use crate::passes::{PassContext, ProgramState};

pub fn run(module: &mut Module, _: &PassContext, state: &mut ProgramState) -> Result<()> {
    let signature = module.context().void_type().function(&[]);
    for object in &state.objects {
        for symbol in ElfObject::read(object.bytes)?.globals() {
            if module.global(symbol.name).is_none_or(|global| global.is_local()) {
                names::vacate(module, symbol.name);
                module.add_function(symbol.name, signature).set_visibility(Visibility::Hidden);
            }
        }
    }
    Ok(())
}
