//! The optimiser turns an access to one lane of a vector in memory into a `getelementptr`. It then steps
//! by the size that such a lane has in an array, which for `i48` is 8 bytes and not 6.
//!
//! ```llvm
//! ; before
//! %x = extractelement <4 x i48> %v, i32 %i
//! ; after, where %place is 48 times %i
//! %bits = bitcast <4 x i48> %v to i192
//! %lowered = lshr i192 %bits, %place
//! %x = trunc i192 %lowered to i48
//! ```

use crate::ir::lanes;
use crate::llvm::Opcode;
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    for access in loaded.function.instructions() {
        if matches!(access.opcode(), Opcode::ExtractElement | Opcode::InsertElement)
            && !access.operand(access.operand_count() - 1).is_constant()
            && access.operand(0).ty().scalar().integer_bits().is_some_and(|bits| !bits.is_power_of_two())
        {
            lanes::access_by_shifts(loaded.module, access);
        }
    }
}
