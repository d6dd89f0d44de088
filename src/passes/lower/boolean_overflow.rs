//! Writes the signed overflow of `i1`s as logic. Up to LLVM 20, the back ends compare signed `i1`s for it.
//!
//! ```llvm
//! ; before
//! %pair = call { i1, i1 } @llvm.sadd.with.overflow.i1(i1 %a, i1 %b)
//! ; after, put together as %pair
//! %sum = xor i1 %a, %b
//! %overflows = and i1 %a, %b
//! ```

use crate::llvm::{BinaryOp, Builder};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    for call in loaded.function.instructions().filter(|call| call.ty().is_compound()) {
        let adds = call.calls_intrinsic(&["sadd.with.overflow."]);
        if !(adds || call.calls_intrinsic(&["ssub.with.overflow."]))
            || call.operand(0).ty().scalar().integer_bits() != Some(1)
        {
            continue;
        }
        let (builder, a, b) = (Builder::before(loaded.module, call), call.operand(0), call.operand(1));
        let result = builder.binary(BinaryOp::Xor, a, b);
        // Only -1 + -1 and 0 - -1 overflow.
        let overflows = builder.binary(BinaryOp::And, if adds { a } else { result }, b);
        let pair = builder.insert_value(call.ty().poison(), result, 0);
        call.replace_with(builder.insert_value(pair, overflows, 1));
    }
}
