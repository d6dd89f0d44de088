//! Where one instruction passes several `half`s or `bfloat`s to a call, the back end prints a wrong number
//! for each that is constant.
//!
//! ```llvm
//! ; before
//! call void @f({ half, half } { half 1.0, half 2.0 })
//! ; after, where %pair is made of opaque copies of the fields
//! call void @f({ half, half } %pair)
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, lanes::per_lane};
use crate::llvm::{Builder, Module, Type, TypeKind, Value};
use crate::passes::PassContext;
use crate::passes::workarounds::opaque;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module).filter_map(|instruction| instruction.as_call()) {
        for (index, argument) in (0..).zip(call.arguments()) {
            if argument.ty().is_compound()
                && argument.ty().contains(&is_narrow_float)
                && call.intrinsic().is_none()
                && !call.callee().is_inline_assembly()
            {
                call.set_operand(index, hide(module, &Builder::before(module, *call), argument));
            }
        }
    }
    Ok(())
}

fn is_narrow_float(ty: Type<'_>) -> bool {
    matches!(ty.scalar().kind(), TypeKind::Half | TypeKind::BFloat)
}

fn hide<'m>(module: &'m Module, builder: &Builder<'m>, value: Value<'m>) -> Value<'m> {
    let ty = value.ty();
    if is_narrow_float(ty) {
        return per_lane(builder, ty, &[value], |lane| opaque::copy(module, builder, lane[0]));
    } else if !ty.contains(&is_narrow_float) {
        return value;
    }
    let count = ty.as_array().map_or(ty.fields().len() as u32, |(_, length)| length as u32);
    (0..count).fold(value, |whole, index| {
        builder.insert_value(whole, hide(module, builder, builder.extract_value(value, index)), index)
    })
}
