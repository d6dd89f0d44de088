//! The back end widens `x << 31` as a signed product with 2³¹, which it takes for -2³¹.

use crate::ir;
use crate::llvm::{Module, Opcode};

/// It does that only where the shift promises not to overflow.
pub fn forget_promises(module: &Module) {
    for shift in ir::instructions(module).filter(|shift| shift.opcode() == Opcode::ShiftLeft) {
        let (count, sign) =
            (shift.operand(1), shift.ty().scalar().integer_bits().map(|bits| u64::from(bits) - 1));
        if count.elements().chain([count]).any(|count| count.as_integer() == sign) {
            shift.allow_signed_overflow();
        }
    }
}
