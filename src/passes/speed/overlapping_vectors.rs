//! LLVM's vectoriser may read a stack slot in other pairs than it was written in. SROA does not take vector
//! accesses apart, so the slot would stay in memory.
//!
//! ```llvm
//! ; before
//! store <2 x float> %xy, ptr %slot
//! store float %z, ptr %slot_plus_8
//! %yz = load <2 x float>, ptr %slot_plus_4
//! ; after, an access for each lane, of which SROA leaves
//! %yz = shufflevector <2 x float> %xy, <2 x float> %with_z, <2 x i32> <i32 1, i32 2>
//! ```

use super::pipelines;
use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::llvm::{Builder, Instruction, Module, Opcode, Type};
use crate::passes::PassContext;

/// With more lanes in one access, the registers would be dearer than the memory.
const MOST_LANES: u32 = 16;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let entries = module.definitions().filter(|&function| pipelines::is_open(function));
    let first_blocks = entries.filter_map(|function| function.entry_block());
    let slots =
        first_blocks.flat_map(|block| block.instructions()).filter(|one| one.opcode() == Opcode::Alloca);
    for slot in slots.collect::<Vec<_>>() {
        let uses = pointer_uses::of(*slot, &[Opcode::GetElementPtr, Opcode::AddrSpaceCast]);
        if !uses.iter().all(can_be_split) {
            continue;
        }
        for used in uses.iter().filter(|used| accessed_type(used).is_some_and(|ty| ty.lanes().is_some())) {
            split(module, used);
            context.needs_cleanup.set(true);
        }
    }
    Ok(())
}

fn accessed_type<'m>(used: &PointerUse<'m>) -> Option<Type<'m>> {
    match used.access {
        Access::Load => Some(used.instruction.ty()),
        Access::Store => Some(used.instruction.operand(0).ty()),
        _ => None,
    }
}

fn can_be_split(used: &PointerUse) -> bool {
    let has_whole_lanes = |ty: Type| {
        ty.lanes().is_none_or(|lanes| {
            lanes <= MOST_LANES && [8, 16, 32, 64].contains(&ty.scalar().primitive_bits())
        })
    };
    let is_at_fixed_place = used.offset.is_some() && used.is_simple();
    match used.access {
        Access::Lifetime => true,
        Access::CopyFrom | Access::CopyTo => {
            is_at_fixed_place && used.instruction.operand(2).as_integer().is_some()
        }
        _ => is_at_fixed_place && accessed_type(used).is_some_and(has_whole_lanes),
    }
}

fn split<'m>(module: &'m Module, used: &PointerUse<'m>) {
    let (access, ty): (Instruction, _) = (used.instruction, accessed_type(used).expect("it loads or stores"));
    let (builder, lane_bytes) = (Builder::before(module, access), ty.scalar().primitive_bits() / 8);
    let alignment = access.alignment().min(lane_bytes);
    let lanes = (0..ty.lanes().unwrap_or(0))
        .map(|lane| (lane, builder.offset(used.pointer, (lane * lane_bytes).into())));
    if used.access == Access::Load {
        access.replace_with(lanes.fold(ty.poison(), |vector, (lane, address)| {
            builder.insert_element(vector, *builder.load(ty.scalar(), address, alignment), lane)
        }));
    } else {
        for (lane, address) in lanes {
            builder.store(builder.extract_element(access.operand(0), lane), address, alignment);
        }
        access.erase();
    }
}
