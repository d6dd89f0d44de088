//! Widens parameters and results such as `i24`, for which the back end writes a type that PTX lacks. Before
//! LLVM 22, a device function's vectors of two bytes or of such lanes are laid out wrongly, and become integers.
//!
//! ```llvm
//! ; before
//! define ptx_kernel void @k(i24 %x)
//! ; after
//! define ptx_kernel void @k(i32 %wide) {
//!   %x = trunc i32 %wide to i24
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, wrapper};
use crate::llvm::{Attributed, Builder, Call, Module, Position, Type};
use crate::passes::{PassContext, ProgramState};

/// The back end itself widens a device function's integers of fewer bits.
const NARROWEST_FOR_DEVICE_FUNCTIONS: u32 = 65;
const NARROWEST_FOR_KERNELS: u32 = 2;

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let packs_vectors = context.llvm.version.major < 22;
    for function in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        let Some(signature) = widened(module, function.value_type(), function.is_kernel(), packs_vectors)
        else {
            continue;
        };
        let successor = wrapper::look_alike(module, function, signature);
        for call in function.calls() {
            call_as(module, call, signature);
        }
        let body = (!function.is_declaration()).then(|| wrapper::take_body(module, function));
        function.replace_with(*successor);
        if let Some(body) = body {
            wrapper::forward(module, successor, body);
        }
    }
    let calls = ir::instructions(module).filter_map(|instruction| instruction.as_call());
    for call in calls.filter(|call| call.is_indirect()).collect::<Vec<_>>() {
        if let Some(signature) = widened(module, call.signature(), false, packs_vectors) {
            call_as(module, call, signature);
        }
    }
    Ok(())
}

/// `None` if nothing changes.
fn widened<'m>(
    module: &'m Module,
    signature: Type<'m>,
    is_kernel: bool,
    packs_vectors: bool,
) -> Option<Type<'m>> {
    let narrowest = if is_kernel { NARROWEST_FOR_KERNELS } else { NARROWEST_FOR_DEVICE_FUNCTIONS };
    let wide = |ty: Type<'m>| {
        let is_packed = packs_vectors && !is_kernel && (ty.has_odd_lanes() || ty.lanes_of(8) == Some(2));
        let bits = if is_packed {
            Some(ty.primitive_bits())
        } else {
            ty.integer_bits().filter(|&bits| bits >= narrowest)
        };
        bits.map_or(ty, |bits| module.context().integer_type(bits.next_power_of_two().max(8)))
    };
    let parameters: Vec<_> = signature.parameters().into_iter().map(wide).collect();
    Some(wide(signature.result()).function(&parameters))
        .filter(|&new| new != signature && !signature.is_variadic())
}

fn call_as<'m>(module: &'m Module, call: Call<'m>, signature: Type<'m>) {
    let builder = Builder::before(module, *call);
    let resized = |value, to| wrapper::resized(&builder, value, to);
    let arguments: Vec<_> =
        call.arguments().zip(signature.parameters()).map(|(argument, ty)| resized(argument, ty)).collect();
    let rebuilt = builder.call_through(call.callee(), signature, &arguments);
    rebuilt.set_calling_convention(call.calling_convention());
    rebuilt.copy_attributes(Position::Function, call);
    for (index, _) in (0..).zip(call.arguments().zip(arguments)).filter(|(_, (old, new))| old == new) {
        rebuilt.copy_attributes(Position::Parameter(index), call);
    }
    call.replace_with(resized(**rebuilt, call.ty()));
}
