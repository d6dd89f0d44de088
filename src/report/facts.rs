//! What the optimised IR tells about each kernel.

use crate::ir::graph::{Graph, NodeKind};
use crate::ir::kernel::{self, Parameter};
use crate::ir::launch_bounds::LaunchBounds;
use crate::ir::{space, walk};
use crate::llvm::{DataLayout, Function, Instruction, Module, Opcode, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// The functions named are ones that the kernel reaches.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub max_threads: Option<u32>,
    pub min_blocks: Option<u32>,
    pub shared_bytes: u64,
    pub constant_bytes: u64,
    /// The function with the most stack slots, and their bytes.
    pub largest_frame: Option<(u64, String)>,
    pub recursive_function: Option<String>,
    pub panicking_function: Option<String>,
    pub f64_function: Option<String>,
}

pub fn of_kernels(module: &Module) -> Vec<Facts> {
    let Some(layout) = module.data_layout() else { return Vec::new() };
    let graph = Graph::of(module);
    let functions: Vec<_> = module.functions().collect();
    let frames: Vec<_> = functions.iter().map(|&function| frame_bytes(&layout, function)).collect();
    let marked = |test: fn(Function) -> bool| {
        (0..functions.len()).filter(|&node| test(functions[node])).collect::<FxHashSet<_>>()
    };
    let (panicking, with_f64) = (marked(has_dead_end), marked(computes_in_f64));
    let mut recursive: FxHashSet<_> = graph.callees_first().cycle_entries.into_iter().collect();
    // A function that is called through a pointer, and leads to such a call, may come back to itself.
    let called_indirectly = (0..functions.len()).filter(|&node| graph.nodes[node].is_address_taken);
    recursive.extend(
        called_indirectly
            .filter(|&node| graph.reach(&[node]).any(|callee| graph.nodes[callee].calls_indirectly)),
    );
    let kernels =
        (0..functions.len()).filter(|&node| graph.nodes[node].kind == NodeKind::Kernel).map(|node| {
            let reached: Vec<_> = graph.reach(&[node]).collect();
            let name = |node: usize| graph.nodes[node].name.clone();
            let first_in = |set: &FxHashSet<usize>| {
                reached.iter().find(|node| set.contains(node)).map(|&node| name(node))
            };
            let bytes_in = |space| {
                kernel::bytes_in_space(&layout, kernel::variables(module, &graph, functions[node]), space)
            };
            let bounds = LaunchBounds::of(functions[node]);
            Facts {
                name: name(node),
                parameters: kernel::parameters(&layout, functions[node]),
                max_threads: bounds.map(|bounds| bounds.max_threads),
                min_blocks: bounds.and_then(|bounds| bounds.min_blocks),
                shared_bytes: bytes_in(space::SHARED),
                constant_bytes: bytes_in(space::CONSTANT),
                largest_frame: reached
                    .iter()
                    .filter_map(|&node| Some((*frames.get(node).filter(|&&bytes| bytes > 0)?, name(node))))
                    .max(),
                recursive_function: first_in(&recursive),
                panicking_function: first_in(&panicking),
                f64_function: first_in(&with_f64),
            }
        });
    kernels.collect()
}

pub fn frame_bytes(layout: &DataLayout, function: Function<'_>) -> u64 {
    let slots = function.instructions().filter_map(|slot| {
        Some(layout.size(slot.allocated_type()?) * slot.operand(0).as_integer().unwrap_or(1))
    });
    slots.sum()
}

pub fn computes_in_f64(function: Function<'_>) -> bool {
    use Opcode::*;
    let is_arithmetic = |instruction: &Instruction| match instruction.opcode() {
        FAdd | FSub | FMul | FDiv | FRem | FCmp | FPExt | FPTrunc => true,
        FPToSI | FPToUI | SIToFP | UIToFP => true,
        _ => instruction
            .as_call()
            .is_some_and(|call| call.callee().as_function().is_some_and(Function::is_intrinsic)),
    };
    let mut values = function
        .instructions()
        .filter(is_arithmetic)
        .flat_map(|instruction| instruction.operands().chain([*instruction]));
    values.any(|value| value.ty().scalar().kind() == TypeKind::Double)
}

/// Whether some block cannot lead to a return. That is what is left of a panic after inlining.
fn has_dead_end(function: Function<'_>) -> bool {
    let mut predecessors = FxHashMap::<_, Vec<_>>::default();
    for block in function.blocks() {
        block.successors().into_iter().for_each(|next| predecessors.entry(next).or_default().push(block));
    }
    let opcode = |instruction: Option<Instruction>| instruction.map(Instruction::opcode);
    let exits = function.blocks().filter(|block| opcode(block.last_instruction()) == Some(Opcode::Ret));
    let returning: FxHashSet<_> =
        walk::reachable(exits, |block| predecessors.remove(&block).unwrap_or_default()).collect();
    function.blocks().any(|block| {
        !returning.contains(&block) && opcode(block.first_instruction()) != Some(Opcode::Unreachable)
    })
}
