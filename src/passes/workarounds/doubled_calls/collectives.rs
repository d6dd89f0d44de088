//! The operations that threads must reach together, and the calls that lead to them.

use super::{amdgpu, nvptx};
use crate::ir::{self, walk};
use crate::llvm::{Attributed, Call, Function, Module, Position};
use crate::passes::PassContext;
use crate::target::nvptx::Nvptx;
use rustc_hash::{FxHashMap, FxHashSet};
use std::any::Any;
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Barriers,
    WarpOperations,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Barrier,
    /// A barrier at which threads may arrive by different instructions.
    UnalignedBarrier,
    /// It names the lanes that take part, or needs them all. Joining two of these never changes a result.
    NamedLanes,
    /// It reads another lane. Joining two changes only what is read from a lane that was not active.
    Permute,
    /// Its result depends on which lanes are active.
    ActiveLanes,
    /// It asks which lanes are active.
    ActiveMask,
}

/// A call of an intrinsic, or inline assembly.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leaf {
    /// All copies of an operation have the same.
    pub key: String,
    pub class: Class,
}

impl Leaf {
    /// The key is `name`, the operands that must be constants, and those at `identifying` if they are.
    pub fn new(class: Class, name: &str, call: Call<'_>, identifying: std::ops::Range<u32>) -> Self {
        let callee = call.callee();
        let takes_immediates = callee.assembly_constraints().is_some_and(|text| text.contains(['n', 'i']));
        let is_immarg = |index| {
            callee
                .as_function()
                .is_some_and(|callee| callee.attribute(Position::Parameter(index), "immarg").is_some())
        };
        let mut key = name.to_owned();
        for (index, argument) in (0..).zip(call.arguments()) {
            if argument.is_constant()
                && (takes_immediates || is_immarg(index) || identifying.contains(&index))
            {
                key = format!("{key}, {}", argument.to_text());
            }
        }
        Self { key, class }
    }

    fn group(&self) -> Group {
        if self.class <= Class::UnalignedBarrier { Group::Barriers } else { Group::WarpOperations }
    }
}

/// Those of one group.
pub struct Collectives<'a, 'm> {
    context: &'a PassContext<'a>,
    group: Group,
    /// What each function leads to, if anything.
    reached: FxHashMap<Function<'m>, BTreeSet<Leaf>>,
    /// Those of them whose address is taken.
    pointer_targets: Vec<Function<'m>>,
}

impl<'a, 'm> Collectives<'a, 'm> {
    pub fn of(module: &'m Module, context: &'a PassContext, group: Group) -> Self {
        let mut this = Self { context, group, reached: FxHashMap::default(), pointer_targets: Vec::new() };
        let (mut pending, mut indirect_calls) = (Vec::new(), Vec::new());
        // Names are slow to read, and most callees are no leaves.
        let mut other_callees = FxHashSet::default();
        for call in ir::instructions(module).filter_map(|instruction| instruction.as_call()) {
            if call.is_indirect() {
                indirect_calls.push(call);
            } else if !other_callees.contains(&call.callee()) {
                match this.leaf(call) {
                    Some(leaf) => pending.push((call.function(), leaf)),
                    None => _ = other_callees.insert(call.callee()),
                }
            }
        }
        while let Some((function, leaf)) = pending.pop() {
            // The vendors' routines for printing and allocating are written for any set of active lanes.
            let is_library = || !context.target.libraries_for(&function.name(), None).is_empty();
            if (group == Group::WarpOperations && is_library())
                || !this.reached.entry(function).or_default().insert(leaf.clone())
            {
                continue;
            }
            let mut calls = function.calls();
            if ir::is_address_taken(function) {
                calls.extend(indirect_calls.iter().filter(|call| call.signature() == function.value_type()));
                if !this.pointer_targets.contains(&function) {
                    this.pointer_targets.push(function);
                }
            }
            pending.extend(calls.into_iter().map(|call| (call.function(), leaf.clone())));
        }
        this
    }

    pub fn is_reached_from(&self, function: Function<'m>) -> bool {
        self.reached.contains_key(&function)
    }

    pub fn has_unaligned_barriers(&self) -> bool {
        self.group == Group::Barriers && self.sm().is_some_and(nvptx::has_independent_threads)
    }

    fn sm(&self) -> Option<u32> {
        (self.context.target as &dyn Any).downcast_ref::<Nvptx>().map(|target| target.sm)
    }

    /// What the call itself is.
    pub fn leaf(&self, call: Call<'m>) -> Option<Leaf> {
        let leaf = self.sm().map_or_else(|| amdgpu::classify(call), |sm| nvptx::classify(call, sm));
        leaf.filter(|leaf| leaf.group() == self.group)
    }

    /// What the call is, or may lead to.
    pub fn leaves(&self, call: Call<'m>) -> BTreeSet<Leaf> {
        match self.leaf(call) {
            Some(leaf) => [leaf].into(),
            None => {
                self.callees(call).into_iter().flat_map(|callee| &self.reached[&callee]).cloned().collect()
            }
        }
    }

    /// The leaves among these calls, and in the functions that they lead to.
    pub fn leaves_under(&self, calls: &[Call<'m>]) -> Vec<Call<'m>> {
        let inner = |call| {
            let instructions = self.callees(call).into_iter().flat_map(Function::instructions);
            instructions.filter_map(|instruction| instruction.as_call())
        };
        walk::reachable(calls.iter().copied(), inner).filter(|&call| self.leaf(call).is_some()).collect()
    }

    /// Those that lead to a leaf.
    fn callees(&self, call: Call<'m>) -> Vec<Function<'m>> {
        if call.is_indirect() {
            let targets = self.pointer_targets.iter().copied();
            return targets.filter(|target| target.value_type() == call.signature()).collect();
        }
        call.callee().as_function().filter(|&callee| self.is_reached_from(callee)).into_iter().collect()
    }
}
