//! Passes parameters and results of odd widths as integers whose width is a power of two.
//!
//! NVPTX writes a type that PTX lacks for an `i24`. Before LLVM 22, it lays out a device function's vectors of two
//! bytes or of such lanes wrongly. AMDGPU passes only 32 bits of each lane of a `<2 x i48>`.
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

pub fn for_nvptx(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let packs_vectors = context.llvm.version.major < 22;
    widen(module, |ty, is_kernel| {
        let narrowest = if is_kernel { NARROWEST_FOR_KERNELS } else { NARROWEST_FOR_DEVICE_FUNCTIONS };
        let is_packed = packs_vectors && !is_kernel && (ty.has_odd_lanes() || ty.lanes_of(8) == Some(2));
        if is_packed || ty.integer_bits().is_some_and(|bits| bits >= narrowest) {
            whole_integer(module, ty)
        } else {
            ty
        }
    });
    Ok(())
}

/// It runs after the optimiser, which can make a parameter of a vector that was passed by pointer.
pub fn for_amdgpu(module: &mut Module, context: &PassContext) -> Result<()> {
    let has_wrappers =
        widen(module, |ty, is_kernel| if is_kernel { ty } else { with_packed_lanes(module, ty) });
    if has_wrappers { context.run_llvm(module, "always-inline") } else { Ok(()) }
}

fn with_packed_lanes<'m>(module: &'m Module, ty: Type<'m>) -> Type<'m> {
    let loses_bits = |ty: Type| ty.has_odd_lanes() && ty.scalar().primitive_bits() > 32;
    if loses_bits(ty) {
        whole_integer(module, ty)
    } else if !ty.contains(&loses_bits) {
        ty
    } else if let Some((element, length)) = ty.as_array() {
        with_packed_lanes(module, element).array(length)
    } else {
        let fields: Vec<_> =
            ty.fields().into_iter().map(|field| with_packed_lanes(module, field).zero()).collect();
        module.constant_struct(&fields, false).ty()
    }
}

fn whole_integer<'m>(module: &'m Module, ty: Type<'m>) -> Type<'m> {
    module.context().integer_type(ty.primitive_bits().next_power_of_two().max(8))
}

/// `wide` is given each type, and whether it is a kernel's. Returns whether a body is now behind a wrapper.
fn widen<'m>(module: &'m Module, wide: impl Fn(Type<'m>, bool) -> Type<'m>) -> bool {
    let widened = |signature: Type<'m>, is_kernel| {
        let parameters: Vec<_> = signature.parameters().into_iter().map(|ty| wide(ty, is_kernel)).collect();
        Some(wide(signature.result(), is_kernel).function(&parameters))
            .filter(|&new| new != signature && !signature.is_variadic())
    };
    let mut has_wrappers = false;
    for function in module.functions().filter(|function| !function.is_intrinsic()).collect::<Vec<_>>() {
        let Some(signature) = widened(function.value_type(), function.is_kernel()) else { continue };
        let successor = wrapper::look_alike(module, function, signature);
        for call in function.calls() {
            call_as(module, call, signature);
        }
        let body = (!function.is_declaration()).then(|| wrapper::take_body(module, function));
        function.replace_with(*successor);
        if let Some(body) = body {
            wrapper::forward(module, successor, body);
            has_wrappers = true;
        }
    }
    let calls = ir::instructions(module).filter_map(|instruction| instruction.as_call());
    for call in calls.filter(|call| call.is_indirect()).collect::<Vec<_>>() {
        if let Some(signature) = widened(call.signature(), false) {
            call_as(module, call, signature);
        }
    }
    has_wrappers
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
