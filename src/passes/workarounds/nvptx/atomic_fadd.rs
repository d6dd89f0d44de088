//! `atom.add.f32` flushes denormals in global memory. That shows only if the addend is tiny: to any
//! other, a denormal adds nothing, and no sum with it is denormal. Tiny addends take a slower way.
//!
//! ```llvm
//! ; before
//! %old = atomicrmw fadd ptr %p, float %x monotonic
//! ; after
//! br i1 %x_is_tiny, label %loop_on_cmpxchg, label %atomicrmw
//! ```

use crate::diagnostics::Result;
use crate::ir::{self, blocks, float_mode, space};
use crate::llvm::{BinaryOp, Builder, Cast, Instruction, IntPredicate, Module, Ordering, TypeKind, Value};
use crate::passes::PassContext;
use crate::passes::abi::cuda_atomics;

/// The bits of 2^-100. Its neighbours are 2^-124 away, and denormals are below 2^-126.
const SMALLEST_SAFE_ADDEND: u64 = (127 - 100) << 23;
const MAGNITUDE_BITS: u64 = 0x7fff_ffff;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    let additions =
        ir::instructions(module).filter(|&one| may_flush(one) && !cuda_atomics::is_tagged(module, one));
    for addition in additions.collect::<Vec<_>>() {
        let (builder, word) = (Builder::before(module, addition), module.context().integer_type(32));
        let bits = builder.cast(Cast::BitCast, addition.operand(1), word);
        let magnitude = builder.binary(BinaryOp::And, bits, word.integer(MAGNITUDE_BITS));
        let is_tiny = builder.icmp(IntPredicate::Ult, magnitude, word.integer(SMALLEST_SAFE_ADDEND));
        if !is_tiny.is_zero() {
            blocks::add_alternative(module, addition, is_tiny, |start| add_in_loop(module, &start, addition));
        }
    }
    Ok(())
}

fn may_flush(instruction: Instruction<'_>) -> bool {
    let is_shared = || instruction.operand(0).underlying_object().ty().address_space() == Some(space::SHARED);
    instruction.is_atomic_fadd()
        && instruction.ty().kind() == TypeKind::Float
        && !is_shared()
        && !float_mode::flushes(instruction.function())
}

/// Returns the old value.
fn add_in_loop<'m>(
    module: &'m Module,
    start: &Builder<'m>,
    addition: Instruction<'m>,
) -> (Builder<'m>, Value<'m>) {
    let (address, word) = (addition.operand(0), module.context().integer_type(32));
    let [add, exchange, end] =
        [(); 3].map(|()| Builder::at_end(module, addition.block().insert_before(module)));
    let first = start.load(word, address, 4);
    first.set_ordering(Ordering::Monotonic);
    first.set_volatile(addition.is_volatile());
    start.br(add.block());

    let old_bits = add.phi(word);
    let old = add.cast(Cast::BitCast, *old_bits, addition.ty());
    let new_bits = add.cast(Cast::BitCast, add.binary(BinaryOp::FAdd, old, addition.operand(1)), word);
    if addition.ordering() == Ordering::Monotonic {
        // Adding zero is common, and then seldom has anything to store.
        add.cond_br(add.icmp(IntPredicate::Eq, new_bits, *old_bits), end.block(), exchange.block());
    } else {
        add.br(exchange.block());
    }

    let outcome = exchange.cmpxchg(address, *old_bits, new_bits, addition.ordering());
    old_bits.add_incoming(*first, start.block());
    old_bits.add_incoming(exchange.extract_value(outcome, 0), exchange.block());
    exchange.cond_br(exchange.extract_value(outcome, 1), end.block(), add.block());
    (end, old)
}
