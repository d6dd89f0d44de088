//! The back end saturates a float to 32 bits on its way to other widths, and gets two of those wrong.
//! For a narrow signed integer it zero-extends the lower bound, so that every result is the greatest.
//! From `half` or `bfloat` to a wide integer, it stops at the greatest value of 32 bits.
//!
//! ```llvm
//! ; before
//! %y = call i16 @llvm.fptosi.sat.i16.f32(float %x)
//! %z = call i64 @llvm.fptoui.sat.i64.f16(half %h)
//! ; after
//! %wide = call i32 @llvm.fptosi.sat.i32.f32(float %x)
//! %below = call i32 @llvm.smin.i32(i32 %wide, i32 32767)
//! %within = call i32 @llvm.smax.i32(i32 %below, i32 -32768)
//! %y = trunc i32 %within to i16
//! %single = fpext half %h to float
//! %z = call i64 @llvm.fptoui.sat.i64.f32(float %single)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Cast, Instruction, Module, Type, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module) {
        let Some(name) = ["fptosi.sat", "fptoui.sat"].into_iter().find(|name| call.calls_intrinsic(&[name]))
        else {
            continue;
        };
        let (real, bits) = (call.operand(0), call.ty().scalar().primitive_bits());
        if bits < 32 && name == "fptosi.sat" {
            clamp_word(module, call);
        } else if bits > 32 && real.ty().scalar().primitive_bits() == 16 {
            let builder = Builder::before(module, call);
            let single = builder.cast(Cast::FPExt, real, real.ty().with_scalar(builder.context.float_type()));
            call.replace_with(convert(module, &builder, name, single, call.ty()));
        }
    }
    Ok(())
}

fn convert<'m>(
    module: &'m Module,
    builder: &Builder<'m>,
    name: &str,
    real: Value<'m>,
    to: Type<'m>,
) -> Value<'m> {
    **builder.call_named(
        module,
        &format!("llvm.{name}.{}.{}", to.mangled(), real.ty().mangled()),
        to,
        &[real],
    )
}

fn clamp_word<'m>(module: &'m Module, call: Instruction<'m>) {
    let builder = Builder::before(module, call);
    let wide = call.ty().with_scalar(builder.context.integer_type(32));
    // The copy keeps the back end from joining the clamp and the conversion again.
    let mut result =
        opaque::copy(module, &builder, convert(module, &builder, "fptosi.sat", call.operand(0), wide));
    let greatest = (1u32 << (call.ty().scalar().primitive_bits() - 1)) - 1;
    for (limit, bound) in [("smin", greatest), ("smax", !greatest)] {
        let name = format!("llvm.{limit}.{}", wide.mangled());
        result = **builder.call_named(module, &name, wide, &[result, wide.splat(bound.into())]);
    }
    call.replace_with(builder.int_cast(result, call.ty(), true));
}
