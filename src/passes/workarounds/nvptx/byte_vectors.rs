//! LLVM 21 is wrong about bytes in a vector: it takes what it knows of the first to hold for all
//! four, and compares two of them without their signs.
//!
//! ```llvm
//! ; before
//! %b = extractelement <4 x i8> %v, i32 2
//! ; after
//! %word = bitcast <4 x i8> %v to i32
//! %high = lshr i32 %word, 16
//! %b = trunc i32 %high to i8
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{BinaryOp, Builder, Instruction, Module, Opcode, Type, Value};
use crate::passes::PassContext;

fn is_byte(ty: Type<'_>) -> bool {
    ty.integer_bits() == Some(8)
}

/// `scalarize-vectors` has left only `extractelement` and `insertelement` on such vectors.
pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for instruction in ir::instructions(module) {
        let is_on_bytes = || is_byte(instruction.operand(0).ty().scalar());
        match instruction.opcode() {
            Opcode::ExtractElement | Opcode::InsertElement if is_on_bytes() => {
                ir::lanes::access_by_shifts(module, instruction)
            }
            Opcode::ICmp | Opcode::Call => compare_wider(module, instruction),
            _ => {}
        }
    }
    Ok(())
}

/// The back end makes vectors of neighbouring loads, so any two bytes may be lanes.
fn compare_wider<'m>(module: &'m Module, comparison: Instruction<'m>) {
    let mut operands = comparison.operands().take(2);
    if operands.len() < 2 || !operands.all(|operand| is_byte(operand.ty()) && !operand.is_constant()) {
        return;
    }
    let builder = Builder::before(module, comparison);
    let wide = builder.context.integer_type(16);
    let raised = |index| -> Value {
        builder.binary(
            BinaryOp::Shl,
            builder.int_cast(comparison.operand(index), wide, false),
            wide.integer(8),
        )
    };
    let result = comparison.ty();
    match comparison.as_call().map(|call| call.intrinsic()) {
        None if comparison.is_signed_icmp() => {
            (0..2).for_each(|index| comparison.set_operand(index, raised(index)))
        }
        Some(Some(name)) if name.starts_with("scmp.") => {
            let name = format!("llvm.scmp.{result}.{wide}");
            comparison.replace_with(**builder.call_named(module, &name, result, &[raised(0), raised(1)]));
        }
        _ => {}
    }
}
