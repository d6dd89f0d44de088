//! The back ends make a -1 that has only 64 ones when they split `smin(x, -1)` of over 128 bits, and for
//! an `scmp` or `ucmp` whose result has over 64.
//!
//! ```llvm
//! ; before
//! %y = call i256 @llvm.smin.i256(i256 %x, i256 -1)
//! %order = call i128 @llvm.ucmp.i128.i32(i32 %a, i32 %b)
//! ; after, where %ones is an opaque copy of -1
//! %y = call i256 @llvm.smin.i256(i256 %x, i256 %ones)
//! %byte = call i8 @llvm.ucmp.i8.i32(i32 %a, i32 %b)
//! %order = sext i8 %byte to i128
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Builder, Instruction, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for wide in ir::instructions(module).filter(|one| one.ty().scalar().integer_bits() > Some(64)) {
        if let Some(name) = ["scmp.", "ucmp."].into_iter().find(|name| wide.calls_intrinsic(&[name])) {
            compare_to_byte(module, wide, name);
        } else if wide.opcode() == Opcode::Select || wide.calls_intrinsic(&["smin."]) {
            hide_minus_one(module, wide);
        }
    }
    Ok(())
}

fn compare_to_byte<'m>(module: &'m Module, call: Instruction<'m>, name: &str) {
    let (builder, operands) = (Builder::before(module, call), [call.operand(0), call.operand(1)]);
    let byte = call.ty().with_scalar(builder.context.integer_type(8));
    let name = format!("llvm.{name}{}.{}", byte.mangled(), operands[0].ty().mangled());
    call.replace_with(builder.int_cast(
        **builder.call_named(module, &name, byte, &operands),
        call.ty(),
        true,
    ));
}

/// The back ends find a minimum in a `select` too.
fn hide_minus_one<'m>(module: &'m Module, minimum: Instruction<'m>) {
    let lane = minimum.ty().scalar();
    let ones = Builder::for_constants(module).ones(lane);
    for (index, operand) in (0..).zip(minimum.operands()) {
        if lane.primitive_bits() > 128 && operand.elements().chain([operand]).any(|lane| lane == ones) {
            opaque::hide_operand(module, minimum, index);
        }
    }
}
