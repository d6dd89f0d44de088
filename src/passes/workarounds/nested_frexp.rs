//! InstSimplify takes the `frexp` of a fraction from `frexp` for the first call, exponent and all. A value
//! that is its own fraction has the exponent 0, and saying so stays right after that fold.
//!
//! ```llvm
//! ; before
//! %exponent = extractvalue { float, i32 } %parts, 1
//! ; after, where the operands of the comparison are the bits of %x and of its fraction
//! %is_fraction = icmp eq i32 %x.bits, %fraction.bits
//! %folded = extractvalue { float, i32 } %parts, 1
//! %exponent = select i1 %is_fraction, i32 0, i32 %folded
//! ```

use crate::llvm::{Builder, Cast, IntPredicate, Value};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    for call in loaded.function.instructions() {
        if !call.ty().is_compound() || !call.calls_intrinsic(&["frexp."]) {
            continue;
        }
        let (builder, users, x) = (Builder::after(loaded.module, call), call.users(), call.operand(0));
        let [fraction, folded] = [0, 1].map(|field| builder.extract_value(*call, field));
        let [x, fraction] =
            [x, fraction].map(|real| builder.cast(Cast::BitCast, real, x.ty().as_integers(builder.context)));
        let exponent =
            builder.select(builder.icmp(IntPredicate::Eq, x, fraction), folded.ty().zero(), folded);
        let parts = builder.insert_value(*call, exponent, 1);
        for user in users.into_iter().filter_map(Value::as_instruction) {
            user.replace_operand(*call, parts);
        }
    }
}
