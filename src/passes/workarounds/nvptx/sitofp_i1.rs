//! As a signed number, `i1 true` is -1. The back end converts it to 1.
//!
//! ```llvm
//! ; before
//! %x = sitofp i1 %b to float
//! ; after
//! %x = select i1 %b, float -1.0, float 0.0
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, lanes::per_lane};
use crate::llvm::{Builder, Cast, Instruction, Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for conversion in ir::instructions(module).filter(|instruction| instruction.opcode() == Opcode::SIToFP) {
        convert_boolean(module, conversion);
    }
    Ok(())
}

fn convert_boolean<'m>(module: &'m Module, conversion: Instruction<'m>) {
    let (from, to) = (conversion.operand(0), conversion.ty());
    if from.ty().scalar().integer_bits() == Some(1) {
        let builder = Builder::before(module, conversion);
        let minus_one = builder.cast(Cast::SIToFP, from.ty().scalar().integer(1), to.scalar());
        let choose = |lane: &[_]| builder.select(lane[0], minus_one, to.scalar().zero());
        conversion.replace_with(per_lane(&builder, to, &[from], choose));
    }
}
