//! PTX has no parameter or result of no size, so these go. The others keep their offsets.
//!
//! ```llvm
//! ; before
//! define ptx_kernel void @k(ptr byval({}) %closure, i32 %n) { BODY }
//! ; after
//! define internal void @k_body(ptr byval({}) %closure, i32 %n) { BODY }
//! define ptx_kernel void @k(i32 %n) { call void @k_body(ptr %nothing, i32 %n) alwaysinline }
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, wrapper};
use crate::llvm::{Attributed, Builder, Call, DataLayout, Function, Module, Position, Type};
use crate::passes::{PassContext, ProgramState};

/// A signature without its empty parts.
struct Trimmed<'m> {
    signature: Type<'m>,
    /// The old index of each parameter.
    kept: Vec<u32>,
}

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let layout = context.machine.data_layout();
    let calls = ir::instructions(module).filter_map(|instruction| instruction.as_call());
    for call in calls.collect::<Vec<_>>() {
        if let Some(trimmed) = Trimmed::of(module, &layout, call.signature(), call)
            && call.intrinsic().is_none()
            && !call.callee().is_inline_assembly()
        {
            trimmed.replace_call(module, call);
        }
    }
    for function in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        if let Some(trimmed) = Trimmed::of(module, &layout, function.value_type(), function) {
            trimmed.replace_function(module, function);
        }
    }
    Ok(())
}

impl<'m> Trimmed<'m> {
    /// `None` if nothing is empty.
    fn of(module: &'m Module, layout: &DataLayout, old: Type<'m>, site: impl Attributed<'m>) -> Option<Self> {
        let is_empty = |ty: Type| ty.is_compound() && ty.is_sized() && layout.size(ty) == 0;
        let content =
            |index, ty: Type<'m>| ty.address_space().and_then(|_| site.byval_type(index)).unwrap_or(ty);
        let (kept, parameters): (Vec<u32>, Vec<_>) =
            (0..).zip(old.parameters()).filter(|&(index, ty)| !is_empty(content(index, ty))).unzip();
        let result = if is_empty(old.result()) { module.context().void_type() } else { old.result() };
        let signature = result.function(&parameters);
        (signature != old && !old.is_variadic()).then_some(Self { signature, kept })
    }

    fn copy_attributes(&self, from: impl Attributed<'m>, to: impl Attributed<'m>) {
        for (new, &old) in (0..).zip(&self.kept) {
            for attribute in from.attributes(Position::Parameter(old)) {
                to.add_attribute(Position::Parameter(new), attribute);
            }
        }
    }

    fn replace_call(&self, module: &'m Module, call: Call<'m>) {
        let arguments: Vec<_> = self.kept.iter().map(|&index| call.operand(index)).collect();
        let rebuilt = Builder::before(module, *call).call_through(call.callee(), self.signature, &arguments);
        rebuilt.set_calling_convention(call.calling_convention());
        rebuilt.copy_attributes(Position::Function, call);
        self.copy_attributes(call, rebuilt);
        if rebuilt.ty() == call.ty() {
            rebuilt.copy_attributes(Position::Result, call);
            call.replace_with(**rebuilt);
        } else {
            call.replace_with(call.ty().zero());
        }
    }

    fn replace_function(&self, module: &'m Module, function: Function<'m>) {
        let successor = wrapper::look_alike_but_for_parameters(module, function, self.signature);
        self.copy_attributes(function, successor);
        let body = (!function.is_declaration()).then(|| wrapper::take_body(module, function));
        function.replace_with(*successor);
        let Some(body) = body else { return };
        wrapper::forward_with(module, successor, body, |builder| {
            let mut given = successor.parameters();
            let argument = |(index, wanted): (u32, crate::llvm::Value<'m>)| match body.byval_type(index) {
                _ if self.kept.contains(&index) => given.next().expect("there is one for each that is kept"),
                Some(content) => builder.pointer_cast(*builder.alloca(content), wanted.ty()),
                None => wanted.ty().zero(),
            };
            (0..).zip(body.parameters()).map(argument).collect()
        });
    }
}
