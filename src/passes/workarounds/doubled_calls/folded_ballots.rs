//! If rustc doubles an AMDGPU ballot of the branch's own condition, one copy becomes a ballot of `true`, and
//! the other is folded to 0. Nothing is left to join, so what remains of such a pair is refused.
//!
//! ```llvm
//! then: %lanes = call i64 @llvm.amdgcn.ballot.i64(i1 true)
//! end:  %result = phi i64 [ %lanes, %then ], [ 0, %else ]
//! ```

use super::amdgpu;
use crate::ir::cfg::Cfg;
use crate::ir::divergence::Divergence;
use crate::ir::fault::Fault;
use crate::ir::walk;
use crate::llvm::{Call, Function, Instruction, Module, Opcode, Value};
use crate::passes::abi::signatures::is_from_clang;

pub fn refuse(module: &Module) {
    let ballots = ["llvm.amdgcn.ballot.i32", "llvm.amdgcn.ballot.i64"].map(|name| module.function(name));
    let ballots = ballots.into_iter().flatten().flat_map(Function::calls);
    let suspects = ballots.filter(|&call| amdgpu::is_active_mask(call) && !is_from_clang(call.function()));
    for ballot in suspects.filter(|&ballot| has_folded_twin(ballot)).collect::<Vec<_>>() {
        Fault::new(
            "rustc seems to have doubled a ballot of a branch's own condition, and folded one copy to 0",
        )
        .help("take the ballot outside the branch, and compile with -Zmir-enable-passes=-JumpThreading")
        .plant(module, *ballot);
    }
}

/// Whether what is computed from the ballot alone meets a constant where a divergent branch ends.
fn has_folded_twin(ballot: Call<'_>) -> bool {
    let is_phi = |value: &Value| value.operation() == Opcode::Phi;
    let derived = walk::reachable([**ballot], |value| {
        let has_no_other_input = |user: &Value| user.operands().all(|one| one == value || one.is_constant());
        value.users().into_iter().filter(has_no_other_input).filter(|_| !is_phi(&value)).collect::<Vec<_>>()
    });
    let meets_constant = |phi: &Instruction| phi.operands().any(|one| one.is_constant() && !one.is_undef());
    derived.filter(is_phi).filter_map(Value::as_instruction).filter(meets_constant).any(|phi| {
        let cfg = Cfg::of(phi.function());
        let Some((arm, end)) = cfg.number(ballot.block()).zip(cfg.number(phi.block())) else { return false };
        let branch = cfg.dominators.parent(end);
        branch < arm && arm < end && Divergence::default().may_diverge(cfg.blocks[branch].terminator())
    })
}
