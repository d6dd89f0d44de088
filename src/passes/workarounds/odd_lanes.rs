//! The optimiser turns an access to one lane of a vector in memory into a `getelementptr`. It then steps
//! by the size that such a lane has in an array, which for `i48` is 8 bytes and not 6. The back ends, for their
//! part, store such a lane with an alignment that it does not have. A `bitcast` of a constant between vectors
//! whose lanes do not divide each other is folded wrongly too.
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
use crate::llvm::{BinaryOp, Builder, Cast, Instruction, Module, Opcode};
use crate::passes::{LoadedFunction, PassContext};

pub fn run(loaded: &LoadedFunction, _: &PassContext) {
    for access in loaded.function.instructions() {
        if access.opcode() == Opcode::BitCast {
            regroup_by_shifts(loaded.module, access);
        } else if matches!(access.opcode(), Opcode::ExtractElement | Opcode::InsertElement)
            && !access.operand(access.operand_count() - 1).is_constant()
            && access.operand(0).ty().has_odd_lanes()
        {
            lanes::access_by_shifts(loaded.module, access);
        }
    }
}

/// For a `bitcast` between vectors of which one has odd lanes.
fn regroup_by_shifts<'m>(module: &'m Module, cast: Instruction<'m>) {
    let (source, from, to) = (cast.operand(0), cast.operand(0).ty(), cast.ty());
    let (Some(from_lanes), Some(to_lanes)) = (from.lanes(), to.lanes()) else { return };
    if !from.has_odd_lanes() && !to.has_odd_lanes() {
        return;
    }
    let builder = Builder::before(module, cast);
    let whole = builder.context.integer_type(from.primitive_bits());
    let place = |lane: u32, lanes: u32| whole.integer((lane * from.primitive_bits() / lanes).into());
    let source = builder.freeze(builder.cast(Cast::BitCast, source, from.as_integers(builder.context)));
    let mut bits = whole.zero();
    for lane in 0..from_lanes {
        let part = builder.int_cast(builder.extract_element(source, lane), whole, false);
        bits =
            builder.binary(BinaryOp::Or, builder.binary(BinaryOp::Shl, part, place(lane, from_lanes)), bits);
    }
    let mut result = to.as_integers(builder.context).poison();
    for lane in 0..to_lanes {
        let part = builder.binary(BinaryOp::LShr, bits, place(lane, to_lanes));
        result = builder.insert_element(result, builder.int_cast(part, result.ty().scalar(), false), lane);
    }
    cast.replace_with(builder.cast(Cast::BitCast, result, to));
}
