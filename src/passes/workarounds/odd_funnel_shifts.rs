//! For a funnel shift of an odd width over 64 bits, the back ends want a library routine for the
//! remainder of the amount. They expand a `urem` that is already in the IR. For a narrow one, AMDGPU's
//! makes a `urem` that it gets wrong, and that `hide-dividend-width` must see.
//!
//! ```llvm
//! ; before
//! %y = call i96 @llvm.fshl.i96(i96 %a, i96 %b, i96 %n)
//! ; after
//! %amount = urem i96 %n, 96
//! %high = shl i96 %a, %amount ; then `or` with %b, shifted right by 1 and by 95 - %amount
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{BinaryOp, Builder, Module};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in ir::instructions(module) {
        let (ty, bits) = (call.ty(), call.ty().scalar().integer_bits().unwrap_or(0));
        if bits.is_power_of_two()
            || !call.calls_intrinsic(&["fshl.", "fshr."])
            || (bits <= 64 && call.operand(2).is_constant())
        {
            continue;
        }
        let builder = Builder::before(module, call);
        let amount = builder.binary(BinaryOp::URem, call.operand(2), ty.splat(bits.into()));
        let rest = builder.binary(BinaryOp::Sub, ty.splat(u64::from(bits) - 1), amount);
        let sides = [(BinaryOp::Shl, call.operand(0)), (BinaryOp::LShr, call.operand(1))];
        let [(shift, main), (opposite, filler)] =
            if call.calls_intrinsic(&["fshl."]) { sides } else { [sides[1], sides[0]] };
        // In two steps, since a shift by the whole width is poison.
        let filling = builder.binary(opposite, builder.binary(opposite, filler, ty.splat(1)), rest);
        call.replace_with(builder.binary(BinaryOp::Or, builder.binary(shift, main, amount), filling));
    }
    Ok(())
}
