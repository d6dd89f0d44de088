//! Builds the loops that `memory_intrinsics.rs` calls to copy, move and fill memory.

use crate::llvm::{
    Attributed, BinaryOp, Builder, Cast, Function, IntPredicate, Linkage, Module, Position, Type, Value,
};
use std::cell::OnceCell;

/// The bytes in the GPU's widest access.
pub const WIDEST: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Copy,
    Move,
    Fill,
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub operation: Operation,
    /// The bytes in each access.
    pub width: u32,
    /// Of both pointers.
    pub alignment: u32,
    /// The address spaces of the destination and the source.
    pub spaces: [u32; 2],
    /// Whether it checks at run time for more alignment than that.
    pub probes_alignment: bool,
    /// Loops over the stack are short, and not worth unrolling.
    pub is_on_stack: bool,
    /// Whether it stays a function. If not, it is inlined.
    pub is_called: bool,
}

/// The type that an access of this many bytes has.
pub fn piece_type<'m>(builder: &Builder<'m>, width: u32) -> Type<'m> {
    if width == WIDEST {
        builder.context.integer_type(32).vector(4)
    } else {
        builder.context.integer_type(width * 8)
    }
}

/// The loops of one module. Each is built when it is first asked for.
pub struct Loops<'m> {
    module: &'m Module<'m>,
    no_unrolling: OnceCell<Value<'m>>,
}

impl<'m> Loops<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        Self { module, no_unrolling: OnceCell::new() }
    }

    /// It takes the destination, the source or the byte to fill with, and an `i64` length.
    pub fn function(&self, routine: Loop) -> Function<'m> {
        let (module, context, name) = (self.module, self.module.context(), format!("ptx-link.{routine:?}"));
        if let Some(function) = module.function(&name) {
            return function;
        }
        let [to, from] = routine.spaces.map(|space| context.pointer_type(space));
        let from = if routine.operation == Operation::Fill { context.integer_type(8) } else { from };
        let function =
            module.add_function(&name, context.void_type().function(&[to, from, context.integer_type(64)]));
        function.set_linkage(Linkage::Internal);
        for attribute in [if routine.is_called { "noinline" } else { "alwaysinline" }, "nounwind"] {
            function.add_attribute(Position::Function, context.attribute(attribute, 0));
        }
        let [to, from, length] = function.parameters().collect::<Vec<_>>()[..] else {
            unreachable!("it has three")
        };
        LoopBuilder { loops: self, routine, function, to, from, length }.build();
        function
    }
}

struct LoopBuilder<'a, 'm> {
    loops: &'a Loops<'m>,
    routine: Loop,
    function: Function<'m>,
    to: Value<'m>,
    from: Value<'m>,
    length: Value<'m>,
}

impl<'m> LoopBuilder<'_, 'm> {
    fn new_block(&self) -> Builder<'m> {
        Builder::in_new_block(self.loops.module, self.function)
    }

    fn offset(&self, bytes: i64) -> Value<'m> {
        self.length.ty().integer(bytes.cast_unsigned())
    }

    fn build(&self) {
        let entry = self.new_block();
        if self.routine.probes_alignment {
            return self.choose_width(&entry);
        }
        let up = self.new_block();
        let up_block = up.block();
        self.cover(up, false);
        if self.routine.operation == Operation::Move {
            let down = self.new_block();
            entry.cond_br(entry.icmp(IntPredicate::Ule, self.to, self.from), up_block, down.block());
            self.cover(down, true);
        } else {
            entry.br(up_block);
        }
    }

    /// Calls the widest loop if both pointers turn out to be aligned for it.
    fn choose_width(&self, entry: &Builder<'m>) {
        let word = entry.context.integer_type(32);
        let source = if self.routine.operation == Operation::Fill { self.to } else { self.from };
        let [to, from] = [self.to, source].map(|pointer| entry.cast(Cast::PtrToInt, pointer, word));
        let low_bits = entry.binary(
            BinaryOp::And,
            entry.binary(BinaryOp::Or, to, from),
            word.integer((WIDEST - 1).into()),
        );
        let [wide, narrow] = [WIDEST, self.routine.width].map(|width| {
            let callee = self.loops.function(Loop {
                width,
                alignment: width,
                probes_alignment: false,
                is_called: false,
                ..self.routine
            });
            let builder = self.new_block();
            builder.call(callee, builder.context.void_type(), &[self.to, self.from, self.length]);
            builder.ret(None);
            builder.block()
        });
        entry.cond_br(entry.icmp(IntPredicate::Eq, low_bits, word.zero()), wide, narrow);
    }

    /// Covers the bytes once, and returns: whole pieces in a loop, and then one piece for each lower bit
    /// of the length. Downwards it is the reverse.
    fn cover(&self, mut builder: Builder<'m>, is_downwards: bool) {
        let mut sizes: Vec<u32> = (0..=self.routine.width.ilog2()).map(|bit| 1 << bit).collect();
        if !is_downwards {
            sizes.reverse();
        }
        for size in sizes {
            builder = if size == self.routine.width {
                self.whole_pieces(&builder, is_downwards)
            } else {
                self.tail(&builder, size)
            };
        }
        builder.ret(None);
    }

    /// Returns a builder for what comes after the loop.
    fn whole_pieces(&self, before: &Builder<'m>, is_downwards: bool) -> Builder<'m> {
        let (width, zero) = (i64::from(self.routine.width), self.offset(0));
        let [start, body, done] = [(); 3].map(|()| self.new_block());
        before.br(start.block());
        let end = start.binary(BinaryOp::And, self.length, self.offset(-width));
        start.cond_br(start.icmp(IntPredicate::Eq, end, zero), done.block(), body.block());

        let (first, step, last) = if is_downwards { (end, -width, zero) } else { (zero, width, end) };
        let at = body.phi(zero.ty());
        let next = body.binary(BinaryOp::Add, *at, self.offset(step));
        at.add_incoming(first, start.block());
        at.add_incoming(next, body.block());
        self.piece(&body, self.routine.width, if is_downwards { next } else { *at });
        let latch = body.cond_br(body.icmp(IntPredicate::Eq, next, last), done.block(), body.block());
        if self.routine.is_on_stack {
            let module = self.loops.module;
            module.set_loop_id(
                latch,
                *self.loops.no_unrolling.get_or_init(|| module.loop_id("llvm.loop.unroll.disable")),
            );
        }
        done
    }

    /// One piece, if the length has that bit. Returns a builder for what comes after.
    fn tail(&self, before: &Builder<'m>, size: u32) -> Builder<'m> {
        let [body, done] = [(); 2].map(|()| self.new_block());
        let bit = before.binary(BinaryOp::And, self.length, self.offset(size.into()));
        before.cond_br(before.icmp(IntPredicate::Eq, bit, self.offset(0)), done.block(), body.block());
        self.piece(&body, size, body.binary(BinaryOp::And, self.length, self.offset(-2 * i64::from(size))));
        body.br(done.block());
        done
    }

    fn piece(&self, builder: &Builder<'m>, size: u32, offset: Value<'m>) {
        let (ty, alignment) = (piece_type(builder, size), size.min(self.routine.alignment));
        let value = if self.routine.operation == Operation::Fill {
            let bytes = self.from.ty().vector(size).poison();
            let all_first = builder.context.integer_type(32).vector(size).zero();
            builder.cast(
                Cast::BitCast,
                builder.shuffle(builder.insert_element(bytes, self.from, 0), bytes, all_first),
                ty,
            )
        } else {
            *builder.load(ty, builder.inbounds_offset(self.from, offset), alignment)
        };
        builder.store(value, builder.inbounds_offset(self.to, offset), alignment);
    }
}
