//! The bitcode that units are cut from.
//!
//! LLVM reads a function's body only when it is needed, but every initial value at once. So if the statics that
//! kernels see only as declarations are large, those units get bitcode without their values.

use super::plan::{Plan, Unit};
use crate::ir::graph::{Graph, NodeKind};
use crate::llvm::{Linkage, Module};

/// In bytes.
const LARGE_VALUES: u64 = 128 << 10;

pub struct Program {
    whole: Vec<u8>,
    without_values: Option<Vec<u8>>,
}

impl Program {
    /// The module loses those values.
    pub fn of(module: &Module, plan: &Plan) -> Self {
        let whole = module.to_bitcode();
        let hidden = module
            .globals()
            .enumerate()
            .filter(|&(node, _)| plan.is_common[node] && plan.sharing.is_opaque[node]);
        let hidden: Vec<_> = hidden.filter_map(|(_, global)| global.as_variable()).collect();
        let bytes = module.data_layout().map_or(0, |layout| {
            let with_values =
                hidden.iter().filter(|variable| variable.initializer().is_some_and(|value| !value.is_zero()));
            with_values.map(|variable| layout.size(variable.value_type())).sum()
        });
        let without_values = (bytes >= LARGE_VALUES).then(|| {
            for variable in hidden {
                variable.set_initializer(None);
                variable.set_linkage(Linkage::External);
            }
            module.to_bitcode()
        });
        Self { whole, without_values }
    }

    pub fn for_unit(&self, graph: &Graph, unit: &Unit) -> &[u8] {
        let has_only_kernels = unit.roots.iter().all(|&root| graph.nodes[root].kind == NodeKind::Kernel);
        self.without_values.as_ref().filter(|_| has_only_kernels).unwrap_or(&self.whole)
    }
}
