//! The back end widens `shl nsw i32 %x, 31` as a signed product with 2³¹, which it takes for -2³¹.
//!
//! ```llvm
//! ; before
//! %y = shl nsw i32 %x, 31
//! ; after
//! %y = shl i32 %x, 31
//! ```

use crate::diagnostics::Result;
use crate::ir;
use crate::llvm::{Module, Opcode};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for shift in ir::instructions(module).filter(|shift| shift.opcode() == Opcode::Shl) {
        let (count, sign) =
            (shift.operand(1), shift.ty().scalar().integer_bits().map(|bits| u64::from(bits) - 1));
        if count.elements().chain([count]).any(|count| count.as_integer() == sign) {
            shift.drop_nsw();
        }
    }
    Ok(())
}
