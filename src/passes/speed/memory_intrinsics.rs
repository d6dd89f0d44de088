//! Copies, moves and fills memory with the widest accesses that alignment allows.
//!
//! The NVPTX back end goes a byte at a time from 128 bytes on. Short runs become straight-line code, in
//! which allocas can dissolve into registers; the rest become loops.
//!
//! ```llvm
//! ; before
//! call void @llvm.memcpy(ptr align 16 %to, ptr align 16 %from, i64 256, i1 false)
//! ; after
//! %0 = load <4 x i32>, ptr %from, align 16 ; 16 of each
//! store <4 x i32> %0, ptr %to, align 16
//! ```

use super::memory_loops::{Loop, Loops, Operation, WIDEST, piece_type};
use super::pipelines::is_open;
use crate::diagnostics::Result;
use crate::ir::{self, space};
use crate::llvm::{Attributed, BinaryOp, Builder, Call, Module, Opcode, Position, Type, Value};
use crate::passes::PassContext;
use rustc_hash::FxHashMap;

/// Longer runs, and runs that would take more accesses, become loops.
const LONGEST_STRAIGHT: u64 = 512;
const MOST_STRAIGHT_ACCESSES: u64 = 128;
/// A load cannot pass an earlier store, so this many are issued together to overlap their waits.
const LOADS_IN_FLIGHT: usize = 4;
/// A straight-line move holds all of its bytes in registers at once.
const LONGEST_STRAIGHT_MOVE: u64 = 128;
/// A function whose long runs would add more than this calls its loops instead, since the back end's time grows
/// faster than a function does.
const MOST_ADDED_ACCESSES: u64 = 4096;
/// The back end takes as long over an inlined loop as over this many accesses.
const ACCESSES_PER_LOOP: u64 = 64;
/// The back end itself writes shorter runs as straight-line code.
const SHORTEST_LONG: u64 = 128;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    expand_all(module, context, Some)
}

/// The AMDGPU back end's loops take 256 bytes at a time and then single bytes, which suits no stack slot.
/// It does well with a copy of known length, whose loads it issues together.
pub fn run_on_stack(module: &mut Module, context: &PassContext) -> Result<()> {
    expand_all(module, context, |call| {
        let gains = match call.operation {
            Operation::Fill => true,
            Operation::Copy => !call.length.is_constant(),
            // Its loop compares the two addresses.
            Operation::Move => !call.length.is_constant() && call.to.ty() == call.from.ty(),
        };
        (gains && call.is_on_stack() && is_open(call.call.function()))
            .then_some(MemoryCall { is_amdgpu: true, ..call })
    })
}

fn expand_all<'m>(
    module: &'m Module,
    context: &PassContext,
    choose: impl Fn(MemoryCall<'m>) -> Option<MemoryCall<'m>>,
) -> Result<()> {
    let loops = Loops::new(module);
    let operations = [
        ("llvm.memcpy.", Operation::Copy),
        ("llvm.memmove.", Operation::Move),
        ("llvm.memset.", Operation::Fill),
    ];
    let mut chosen = Vec::new();
    for (prefix, operation) in operations {
        let intrinsics = module
            .functions()
            .filter(|function| function.is_intrinsic() && function.name().starts_with(prefix));
        let calls =
            intrinsics.flat_map(|intrinsic| intrinsic.calls()).filter(|&call| ir::is_memory_intrinsic(call));
        let is_volatile = |call: &Call| !call.operand(3).is_zero();
        chosen.extend(
            calls
                .filter(|call| !is_volatile(call))
                .filter_map(|call| choose(MemoryCall::of(call, operation))),
        );
    }
    let mut growth = FxHashMap::<_, u64>::default();
    for long in chosen.iter().filter(|one| one.is_long()) {
        *growth.entry(long.call.function()).or_default() +=
            long.straight_accesses().unwrap_or(ACCESSES_PER_LOOP);
    }
    for one in chosen {
        let is_called = one.is_long() && growth[&one.call.function()] > MOST_ADDED_ACCESSES;
        // A new call would need what the AMDGPU optimiser has already noted that the kernel lacks.
        if !(is_called && one.is_amdgpu) {
            one.expand(module, &loops, is_called);
            one.call.erase();
            context.needs_cleanup.set(true);
        }
    }
    Ok(())
}

/// One call of a memory intrinsic.
struct MemoryCall<'m> {
    call: Call<'m>,
    operation: Operation,
    to: Value<'m>,
    /// A pointer, or the byte to fill with.
    from: Value<'m>,
    length: Value<'m>,
    to_alignment: u32,
    from_alignment: u32,
    /// Accesses then need no alignment. No pointer to the stack may be made generic, since the optimiser has
    /// already noted which kernels have none.
    is_amdgpu: bool,
}

impl<'m> MemoryCall<'m> {
    fn of(call: Call<'m>, operation: Operation) -> Self {
        let alignment = |index| {
            call.number(Position::Parameter(index), "align")
                .map_or(1, |bytes| bytes.min(WIDEST.into()) as u32)
        };
        let from_alignment = alignment(if operation == Operation::Fill { 0 } else { 1 });
        Self {
            call,
            operation,
            to: call.operand(0),
            from: call.operand(1),
            length: call.operand(2),
            to_alignment: alignment(0),
            from_alignment,
            is_amdgpu: false,
        }
    }

    fn least_width(&self) -> u32 {
        if self.is_amdgpu { WIDEST } else { 1 }
    }

    fn is_on_stack(&self) -> bool {
        [self.to, self.from].iter().any(|pointer| pointer.underlying_object().operation() == Opcode::Alloca)
    }

    fn is_long(&self) -> bool {
        self.length.as_integer().is_none_or(|length| length >= SHORTEST_LONG)
    }

    fn narrowest(&self) -> u32 {
        self.to_alignment.min(self.from_alignment).max(self.least_width())
    }

    /// `None` if it needs a loop.
    fn straight_accesses(&self) -> Option<u64> {
        let is_short = self.operation == Operation::Move || self.call.function().has("optsize");
        let longest = if is_short { LONGEST_STRAIGHT_MOVE } else { LONGEST_STRAIGHT };
        let length = self.length.as_integer().filter(|&length| length <= longest)?;
        Some(length / u64::from(self.narrowest())).filter(|&accesses| accesses <= MOST_STRAIGHT_ACCESSES)
    }

    fn expand(&self, module: &'m Module, loops: &Loops<'m>, is_called: bool) {
        let builder = Builder::before(module, *self.call);
        let context = module.context();
        let (alignment, narrowest) = (self.to_alignment.min(self.from_alignment), self.narrowest());
        let is_small = self.call.function().has("optsize");
        if let Some(length) =
            self.length.as_integer().filter(|_| !is_called && self.straight_accesses().is_some())
        {
            return self.straight(&builder, length);
        }
        let is_on_stack = self.is_on_stack();
        let generic = |value: Value<'m>| {
            if value.ty().address_space().is_some() && !self.is_amdgpu {
                builder.pointer_cast(value, context.pointer_type(space::GENERIC))
            } else {
                value
            }
        };
        let arguments = [
            generic(self.to),
            generic(self.from),
            builder.int_cast(self.length, context.integer_type(64), false),
        ];
        let routine = Loop {
            operation: self.operation,
            width: narrowest,
            alignment,
            spaces: [0, 1].map(|side| arguments[side].ty().address_space().unwrap_or(space::GENERIC)),
            probes_alignment: narrowest < 4 && !is_on_stack && !is_small,
            is_on_stack,
            is_called,
        };
        builder.call(loops.function(routine), context.void_type(), &arguments);
    }

    /// Each side is accessed as widely as its own alignment allows.
    fn straight(&self, builder: &Builder<'m>, length: u64) {
        let widest = u64::from(self.to_alignment.max(self.from_alignment).max(self.least_width()));
        let mut pending = Vec::new();
        let mut offset = 0;
        while offset < length {
            let width = 1 << (length - offset).min(widest).ilog2();
            let ty = piece_type(builder, width);
            let value = match self.operation {
                Operation::Fill => repeated(builder, self.from, ty),
                _ => *builder.load(ty, builder.offset(self.from, offset), self.from_alignment.min(width)),
            };
            pending.push((value, offset, width));
            offset += u64::from(width);
            if offset == length || (self.operation != Operation::Move && pending.len() == LOADS_IN_FLIGHT) {
                for (value, offset, width) in pending.drain(..) {
                    builder.store(value, builder.offset(self.to, offset), self.to_alignment.min(width));
                }
            }
        }
    }
}

/// A value of type `ty` whose every byte is `byte`.
fn repeated<'m>(builder: &Builder<'m>, byte: Value<'m>, ty: Type<'m>) -> Value<'m> {
    let lane_type = ty.scalar();
    let ones = lane_type.integer((u64::MAX / 0xff) >> (64 - lane_type.integer_bits().unwrap_or(64)));
    let lane = builder.binary(BinaryOp::Mul, builder.int_cast(byte, lane_type, false), ones);
    ty.lanes().map_or(lane, |lanes| {
        (0..lanes).fold(ty.poison(), |vector, index| builder.insert_element(vector, lane, index))
    })
}
