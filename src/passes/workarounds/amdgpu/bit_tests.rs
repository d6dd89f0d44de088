//! If one bit of a uniform value is compared with both 0 and 1, the back end makes one `s_bitcmp` of the
//! two, and uses it for both. It makes such a pair itself for a lane of two that is chosen at run time.
//!
//! ```llvm
//! ; before
//! %index = and i32 %x, 1
//! %v = insertelement <2 x i64> %pair, i64 %y, i32 %index
//! ; after
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %index)
//! %v = insertelement <2 x i64> %pair, i64 %y, i32 %copy
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, space, walk};
use crate::llvm::{Instruction, Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for bit in ir::instructions(module).filter(|&one| is_one_bit(one) && may_be_tested_both_ways(*one)) {
        opaque::hide_result(module, bit);
    }
    Ok(())
}

fn is_one_bit(instruction: Instruction<'_>) -> bool {
    instruction.opcode() == Opcode::And
        && instruction.operand(1).as_integer().is_some_and(u64::is_power_of_two)
}

fn may_be_tested_both_ways(bit: Value<'_>) -> bool {
    let is_cast = |user: &Value| {
        matches!(user.operation(), Opcode::ZExt | Opcode::SExt | Opcode::Trunc | Opcode::Freeze)
    };
    let mut compared_with = Vec::new();
    for value in walk::reachable([bit], |value| value.users().into_iter().filter(is_cast)) {
        for user in value.users() {
            match user.operation() {
                Opcode::InsertElement if user.operand(2) == value => return true,
                // A small array becomes a vector.
                Opcode::GetElementPtr if user.ty().address_space() == Some(space::STACK) => return true,
                Opcode::ICmp => compared_with.push(user.operand(1).is_zero()),
                _ => {}
            }
        }
    }
    compared_with.contains(&true) && compared_with.contains(&false)
}
