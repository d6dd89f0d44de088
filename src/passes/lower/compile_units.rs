//! ptxas cannot follow a DWARF reference from one compile unit to another, so all become one.
//!
//! ```llvm
//! ; before
//! !DISubprogram(name: "f", unit: !core)
//! ; after
//! !DISubprogram(name: "f", unit: !the_first_kernels)
//! ```

use crate::diagnostics::Result;
use crate::llvm::Module;
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    module.merge_compile_units();
    Ok(())
}
