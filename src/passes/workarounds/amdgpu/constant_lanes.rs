//! When only some lanes of a vector are constant, the back end folds those wrongly: `fabs` leaves them negative, and
//! a negative exponent from `frexp` is not cut to 32 bits.
//!
//! ```llvm
//! ; before
//! %v = insertelement <2 x float> splat (float -1.0), float %x, i32 1
//! %sizes = call <2 x float> @llvm.fabs.v2f32(<2 x float> %v)
//! ; after, where %copy is an opaque copy of %v
//! %sizes = call <2 x float> @llvm.fabs.v2f32(<2 x float> %copy)
//! ```

use super::opaque;
use crate::diagnostics::Result;
use crate::ir::{self, walk};
use crate::llvm::{Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    for call in
        ir::instructions(module).filter(|call| call.calls_intrinsic(&["fabs.v", "copysign.v", "frexp.v"]))
    {
        if walk::reachable([call.operand(0)], lane_sources)
            .any(|source| source.is_constant() && !source.is_undef())
        {
            opaque::hide_operand(module, call, 0);
        }
    }
    Ok(())
}

fn lane_sources(vector: Value<'_>) -> Vec<Value<'_>> {
    match vector.operation() {
        Opcode::InsertElement | Opcode::ShuffleVector | Opcode::FNeg => vector.operands().take(2).collect(),
        _ => Vec::new(),
    }
}
