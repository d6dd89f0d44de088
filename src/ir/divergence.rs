//! Whether the threads of a block may take a branch in different ways. LLVM's C API has no way to ask.

use super::cfg::Cfg;
use super::walk;
use crate::llvm::{Attributed, Block, Call, Function, Instruction, Opcode, Position, Value};
use rustc_hash::FxHashMap;

/// The intrinsics of either vendor that give the same to all threads of a block, by how their names begin.
const UNIFORM_INTRINSICS: &[&str] = &[
    "nvvm.read.ptx.sreg.ctaid",
    "nvvm.read.ptx.sreg.nctaid",
    "nvvm.read.ptx.sreg.ntid",
    "nvvm.read.ptx.sreg.warpsize",
    "nvvm.barrier0.",
    "nvvm.barrier.cta.red",
    "amdgcn.workgroup.id",
    "amdgcn.dispatch.",
    "amdgcn.implicitarg.ptr",
    "amdgcn.kernarg.segment.ptr",
    "amdgcn.wavefrontsize",
];

/// Keeps what it has worked out about each function, so it must not outlive an edit.
#[derive(Default)]
pub struct Divergence<'m> {
    graphs: FxHashMap<Function<'m>, (Cfg<'m>, Vec<Option<usize>>)>,
}

impl<'m> Divergence<'m> {
    /// Follows all that the branch depends on, in search of something that differs between threads.
    pub fn may_diverge(&mut self, branch: Instruction<'m>) -> bool {
        // `None` stands for such a thing.
        let inputs = |value: Option<Value<'m>>| match value.and_then(|value| self.inputs(value)) {
            Some(inputs) => inputs.into_iter().filter(|input| !input.is_constant()).map(Some).collect(),
            None => vec![None],
        };
        walk::reachable([Some(*branch)], inputs).any(|value| value.is_none())
    }

    /// What a value depends on. `None` if it may differ between threads even so.
    fn inputs(&mut self, value: Value<'m>) -> Option<Vec<Value<'m>>> {
        let Some(instruction) = value.as_instruction() else { return arguments_for(value) };
        let mut inputs: Vec<_> = instruction.operands().collect();
        match instruction.opcode() {
            Opcode::Alloca | Opcode::VAArg | Opcode::Invoke => return None,
            _ if instruction.is_atomic() || instruction.is_volatile() => return None,
            Opcode::Call => return self.inputs_of_call(instruction.as_call()?),
            Opcode::Phi => inputs.extend(self.branches_into(instruction.block())),
            _ => {}
        }
        Some(inputs)
    }

    fn inputs_of_call(&mut self, call: Call<'m>) -> Option<Vec<Value<'m>>> {
        if let Some(name) = call.intrinsic() {
            if UNIFORM_INTRINSICS.iter().any(|start| name.starts_with(start)) {
                return Some(Vec::new());
            }
            let is_generic = !["nvvm.", "amdgcn.", "read"].iter().any(|start| name.starts_with(start));
            return is_generic.then(|| call.arguments().collect());
        }
        let returns = call.callee().as_function()?.blocks().map(Block::terminator);
        match returns.filter(|last| last.opcode() == Opcode::Ret).collect::<Vec<_>>()[..] {
            [only] => Some(vec![*only]),
            _ => None,
        }
    }

    /// The branches that decide by which edge, or after how many rounds of a loop, `join` is reached.
    fn branches_into(&mut self, join: Block<'m>) -> Vec<Value<'m>> {
        let (cfg, post_dominators) = self.graphs.entry(join.function()).or_insert_with(|| {
            let has_call = |block: Block| block.instructions().any(|one| one.as_call().is_some());
            // A loop that never ends matters if it does any work.
            let matters = |block: Block| !block.successors().is_empty() && has_call(block);
            let cfg = Cfg::without_dead_ends(join.function(), matters);
            let post_dominators = cfg.post_dominators();
            (cfg, post_dominators)
        });
        let Some(join) = cfg.number(join) else { return Vec::new() };
        let top = cfg.dominators.parent(join);
        let between = cfg.blocks_before(cfg.predecessors[join].iter().copied(), top);
        let is_over_sooner =
            |block: usize| post_dominators[block].is_some_and(|end| end != join && between.contains(&end));
        let branches = between.iter().copied().chain([top]);
        let deciding = branches.filter(|&block| cfg.successors[block].len() > 1 && !is_over_sooner(block));
        deciding.map(|block| *cfg.blocks[block].terminator()).collect()
    }
}

/// What is passed for a parameter, if all of that is known. Any other value, such as a label, has no inputs.
fn arguments_for(value: Value<'_>) -> Option<Vec<Value<'_>>> {
    let Some(function) = value.parameter_of() else { return Some(Vec::new()) };
    let index = function.parameters().position(|parameter| parameter == value)? as u32;
    // Each thread has its own copy of a struct, and may have changed that.
    let is_read_only = function.attribute(Position::Parameter(index), "readonly").is_some();
    if function.byval_type(index).is_some() && !is_read_only {
        return None;
    }
    if function.is_kernel() {
        return Some(Vec::new());
    }
    if !function.is_local() || super::is_address_taken(function) {
        return None;
    }
    function.calls().into_iter().map(|call| call.arguments().nth(index as usize)).collect()
}
