//! Takes apart the vectors that PTX has no instructions for, where the back end would do that wrongly.
//!
//! ```llvm
//! ; before
//! %s = fadd <3 x half> %a, %b
//! ; after
//! %s0 = fadd half %a0, %b0 ; and two more
//! ```

use crate::diagnostics::Result;
use crate::llvm::{Instruction, Module, Opcode, TypeKind};
use crate::passes::PassContext;
use crate::passes::workarounds::chosen_functions;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    chosen_functions::scalarize(module, context, |instruction| {
        needs_scalars(instruction, context.llvm.version.major)
    })
}

fn needs_scalars(instruction: Instruction<'_>, llvm_major: u32) -> bool {
    let ty = instruction.ty();
    let takes_lanes = |bits| instruction.operands().any(|operand| operand.ty().lanes_of(bits).is_some());
    match instruction.opcode() {
        // See `byte_vectors.rs`.
        _ if llvm_major == 21 && (ty.lanes_of(8).is_some() || takes_lanes(8)) => true,
        // The back end fails on the rest.
        Opcode::ExtractElement if llvm_major == 21 && !instruction.operand(1).is_constant() => true,
        _ if ty.lanes() == Some(3) && matches!(ty.scalar().kind(), TypeKind::Half | TypeKind::BFloat) => true,
        Opcode::ICmp => llvm_major < 20 && takes_lanes(16),
        Opcode::Call => {
            let name = ty.lanes().and_then(|_| instruction.as_call()?.intrinsic());
            name.is_some_and(|name| name.starts_with("bswap."))
        }
        _ => false,
    }
}
