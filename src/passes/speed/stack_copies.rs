//! Rust moves a value by copying it, and LLVM removes the copy only between stack slots of one size whose
//! addresses are never compared. This puts a slot inside the one that it is copied to or from.
//!
//! ```llvm
//! ; before
//! %matrix = alloca [288 x i8]
//! %factors = alloca [392 x i8]
//! call void @llvm.memcpy(ptr %factors, ptr %matrix, i64 288)
//! ; after
//! %factors = alloca [392 x i8]
//! %matrix = getelementptr i8, ptr %factors, i64 0
//! ```

use super::pipelines;
use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::ir::{self, walk};
use crate::llvm::{
    Attributed, Block, Builder, DataLayout, Function, Instruction, Module, Opcode, Position, Value,
};
use crate::passes::PassContext;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// What these say of two slots is untrue of one.
const ALIASING_METADATA: [&str; 4] = ["noalias", "alias.scope", "tbaa", "tbaa.struct"];
/// Each copy takes a walk over the function.
const MOST_COPIES: usize = 64;

/// One side of a copy.
struct Side<'m> {
    slot: Instruction<'m>,
    is_whole: bool,
    /// To a function, which may rely on its alignment.
    is_passed: bool,
    offset: u64,
    /// The other instructions that may touch the copied bytes, and those among them that may write them.
    accesses: FxHashSet<Instruction<'m>>,
    writes: FxHashSet<Instruction<'m>>,
    /// Its lifetime markers.
    markers: FxHashSet<Instruction<'m>>,
}

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    for function in module.definitions().filter(|&function| pipelines::is_open(function)) {
        let is_on_stack = |pointer: Value| pointer.underlying_object().operation() == Opcode::Alloca;
        let copies = function.instructions().filter(|one| one.calls_intrinsic(&["memcpy.p"]));
        let copies = copies.filter(|copy| is_on_stack(copy.operand(0)) && is_on_stack(copy.operand(1)));
        for copy in copies.take(MOST_COPIES).collect::<Vec<_>>() {
            if let Some([to, from]) =
                sides(&layout, copy).filter(|[to, from]| can_share(function, copy, to, from))
            {
                context.needs_cleanup.set(merge(module, copy, &to, &from) | context.needs_cleanup.get());
            }
        }
    }
    Ok(())
}

fn sides<'m>(layout: &DataLayout, copy: Instruction<'m>) -> Option<[Side<'m>; 2]> {
    let length = copy.operand(2).as_integer().filter(|_| copy.operand(3).is_zero())?;
    let [to, from] = [0, 1].map(|operand| side(layout, copy, copy.operand(operand), length));
    Some([to?, from?]).filter(|[to, from]| to.slot != from.slot)
}

/// `None` if the slot's address escapes.
fn side<'m>(layout: &DataLayout, copy: Instruction<'m>, pointer: Value<'m>, length: u64) -> Option<Side<'m>> {
    let slot = pointer.underlying_object().as_instruction().filter(|&slot| !ir::is_dynamic_alloca(slot))?;
    let size = layout.size(slot.allocated_type()?) * slot.operand(0).as_integer()?;
    let uses =
        pointer_uses::of(*slot, &[Opcode::GetElementPtr, Opcode::AddrSpaceCast, Opcode::Phi, Opcode::Select]);
    let offset = uses
        .iter()
        .find(|used| used.pointer == pointer)?
        .offset
        .filter(|&at| at.saturating_add(length) <= size)?;
    let [accesses, writes, markers] = Default::default();
    let mut side =
        Side { slot, is_whole: length == size, is_passed: false, offset, accesses, writes, markers };
    for used in uses.iter().filter(|used| used.instruction != copy) {
        let writes = match used.access {
            Access::Lifetime => {
                side.markers.insert(used.instruction);
                continue;
            }
            Access::Other if compares_within(used.instruction, slot) => continue,
            Access::Other => {
                side.is_passed = true;
                !is_only_read_by_call(used)?
            }
            _ if !used.is_simple() => return None,
            access => access.writes(),
        };
        let touched = extent(layout, used).filter(|bytes| bytes.start < size).unwrap_or(0..size);
        if touched.start < offset + length && offset < touched.end {
            side.accesses.insert(used.instruction);
            side.writes.extend(writes.then_some(used.instruction));
        }
    }
    Some(side)
}

/// The bytes that an access touches, if that is known.
fn extent(layout: &DataLayout, used: &PointerUse) -> Option<Range<u64>> {
    let length = match used.access {
        Access::Load => layout.size(used.instruction.ty()),
        Access::Store => layout.size(used.instruction.operand(0).ty()),
        Access::CopyFrom | Access::CopyTo => used.instruction.operand(2).as_integer().unwrap_or(u64::MAX),
        _ => return None,
    };
    Some(used.offset?..used.offset?.saturating_add(length))
}

/// Whether it compares addresses in the slot with each other, or with null.
fn compares_within<'m>(instruction: Instruction<'m>, slot: Instruction<'m>) -> bool {
    let mut origins = instruction.operands().flat_map(pointer_uses::origins);
    instruction.opcode() == Opcode::ICmp
        && origins.all(|origin| origin == *slot || origin.is_zero() || origin.is_undef())
}

/// `None` unless the pointer is passed to a function that does not keep it, nor look at its value.
fn is_only_read_by_call(used: &PointerUse) -> Option<bool> {
    let call = used.instruction.as_call()?;
    let callee = call
        .callee()
        .as_function()
        .filter(|callee| !callee.is_intrinsic() && callee.value_type() == call.signature())?;
    let mut is_only_read = true;
    for (index, _) in (0..).zip(call.arguments()).filter(|&(_, argument)| argument == used.pointer) {
        let attribute = |name| callee.attribute(Position::Parameter(index), name);
        attribute("nocapture").or(attribute("captures").filter(|captured| captured.number() == Some(0)))?;
        is_only_read &= attribute("readonly").is_some();
    }
    Some(is_only_read)
}

/// Neither side may see a write to the other.
fn can_share<'m>(function: Function<'m>, copy: Instruction<'m>, to: &Side<'m>, from: &Side<'m>) -> bool {
    let is_in_both = |one: &Instruction<'m>| {
        (from.writes.contains(one) && to.accesses.contains(one))
            || (to.writes.contains(one) && from.accesses.contains(one))
    };
    let needs_source = |one| one == copy || from.accesses.contains(&one);
    (to.is_whole || from.is_whole)
        && !to.accesses.iter().any(is_in_both)
        && !leads_to(
            function,
            |one| from.writes.contains(&one),
            |one| to.accesses.contains(&one),
            |one| one == copy,
        )
        && !leads_to(
            function,
            |one| to.writes.contains(&one),
            needs_source,
            |one| from.markers.contains(&one),
        )
}

/// Whether a goal can run after a start, with no barrier between them.
fn leads_to<'m>(
    function: Function<'m>,
    is_start: impl Fn(Instruction<'m>) -> bool,
    is_goal: impl Fn(Instruction<'m>) -> bool,
    is_barrier: impl Fn(Instruction<'m>) -> bool,
) -> bool {
    // `None` if the block meets a goal. Otherwise, whether a start is still open at its end.
    let cross = |block: Block<'m>, is_open: bool| {
        block.instructions().try_fold(is_open, |is_open, one| match is_open && is_goal(one) {
            true => None,
            false => Some(is_start(one) || (is_open && !is_barrier(one))),
        })
    };
    let mut ends = FxHashMap::default();
    let onward = |(block, is_open): (Block<'m>, bool)| {
        let end = cross(block, is_open);
        ends.insert((block, is_open), end);
        let successors = if end == Some(true) { block.successors() } else { Vec::new() };
        successors.into_iter().map(|next| (next, true))
    };
    walk::reachable(function.blocks().map(|block| (block, false)), onward).for_each(drop);
    ends.values().any(Option::is_none)
}

/// Returns whether alignment allowed it.
fn merge<'m>(module: &'m Module, copy: Instruction<'m>, to: &Side<'m>, from: &Side<'m>) -> bool {
    let (inner, outer) = if from.is_whole { (from, to) } else { (to, from) };
    let alignment = 1 << (outer.offset | u64::from(inner.slot.alignment())).trailing_zeros();
    let is_misaligned = alignment < inner.slot.alignment();
    if inner.slot.ty() != outer.slot.ty() || (is_misaligned && (alignment < 4 || inner.is_passed)) {
        return false;
    }
    if is_misaligned {
        inner.accesses.iter().for_each(|&access| limit_alignment(module, access, alignment));
    }
    for &access in to.accesses.iter().chain(&from.accesses) {
        ALIASING_METADATA.iter().for_each(|kind| module.remove_tag(access, kind));
    }
    let mut upkeep = copy
        .function()
        .instructions()
        .filter(|one| to.markers.contains(one) || from.markers.contains(one))
        .collect::<Vec<_>>();
    upkeep.push(copy);
    upkeep.into_iter().for_each(Instruction::erase);
    let first = outer.slot.function().instructions().next().expect("a body is not empty");
    let slot = Builder::before(module, first).copy_of(outer.slot);
    slot.set_alignment(slot.alignment().max(inner.slot.alignment()));
    let part = Builder::after(module, slot)
        .inbounds_offset(*slot, module.context().integer_type(64).integer(outer.offset));
    outer.slot.replace_with(*slot);
    inner.slot.replace_with(part);
    true
}

fn limit_alignment<'m>(module: &'m Module, access: Instruction<'m>, most: u32) {
    let Some(call) = access.as_call() else { return access.set_alignment(access.alignment().min(most)) };
    for at in [0, 1].map(Position::Parameter) {
        if call.number(at, "align").is_some_and(|bytes| bytes > most.into()) {
            call.remove_attribute(at, "align");
            call.add_attribute(at, module.context().attribute("align", most.into()));
        }
    }
}
