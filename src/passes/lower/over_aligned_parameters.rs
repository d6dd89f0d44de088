//! PTX aligns a parameter to at most 128 bytes, so a callee that needs more works on a copy.
//!
//! ```llvm
//! ; before
//! define void @f(ptr byval(%Page) align 256 %page) {
//! ; after
//! define void @f(ptr byval(%Page) align 128 %given) {
//!   %page = alloca %Page, align 256
//!   call void @llvm.memcpy(ptr %page, ptr %given, i64 256, i1 false)
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Attributed, Builder, Module, Position, Type};
use crate::passes::PassContext;
use crate::target::nvptx::limits::PARAMETER_ALIGNMENT;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    for call in ir::instructions(module).filter_map(|instruction| instruction.as_call()) {
        for index in 0..call.argument_count() {
            cap(module, call, index);
        }
    }
    for function in module.functions().collect::<Vec<_>>() {
        for (index, parameter) in (0..).zip(function.parameters()) {
            let Some((content, alignment)) = cap(module, function, index) else { continue };
            let Some(first) = function.instructions().next().filter(|_| parameter.is_used()) else {
                continue;
            };
            let builder = Builder::before(module, first);
            let copy = builder.alloca(content);
            copy.set_alignment(alignment as u32);
            parameter.replace_all_uses_with(builder.pointer_cast(*copy, parameter.ty()));
            let bytes =
                module.context().integer_type(64).integer(context.machine.data_layout().size(content));
            let call = builder.memcpy(module, *copy, parameter, bytes);
            for at in [0, 1].map(Position::Parameter) {
                call.add_attribute(at, module.context().attribute("align", PARAMETER_ALIGNMENT));
            }
        }
    }
    Ok(())
}

/// If the parameter was aligned too strictly, returns its type and that alignment.
fn cap<'m>(module: &'m Module, site: impl Attributed<'m>, index: u32) -> Option<(Type<'m>, u64)> {
    let (content, at) = (site.byval_type(index)?, Position::Parameter(index));
    let alignment = site.number(at, "align").filter(|&bytes| bytes > PARAMETER_ALIGNMENT)?;
    site.add_attribute(at, module.context().attribute("align", PARAMETER_ALIGNMENT));
    Some((content, alignment))
}
