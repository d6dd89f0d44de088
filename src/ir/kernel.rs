//! The sizes of a kernel's parameters and statics.

use super::graph::{Graph, NodeKind};
use crate::llvm::{Attributed, DataLayout, Function, Module, Position, Value, Variable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Parameter {
    pub size: u64,
    pub alignment: u64,
}

pub fn parameters(layout: &DataLayout, kernel: Function<'_>) -> Vec<Parameter> {
    let described = (0..).zip(kernel.parameters()).map(|(index, parameter)| {
        let attribute = |name| kernel.attribute(Position::Parameter(index), name);
        let byval_type =
            attribute("byval").or_else(|| attribute("byref")).and_then(|attribute| attribute.ty());
        let ty = byval_type.unwrap_or(parameter.ty());
        let stated = byval_type.and(attribute("align")).and_then(|attribute| attribute.number());
        Parameter { size: layout.size(ty), alignment: stated.unwrap_or(1).max(layout.alignment(ty).into()) }
    });
    described.collect()
}

pub fn parameter_bytes(layout: &DataLayout, kernel: Function<'_>) -> u64 {
    parameters(layout, kernel)
        .iter()
        .fold(0, |end, parameter| end.next_multiple_of(parameter.alignment) + parameter.size)
}

/// The statics that a kernel reaches.
pub fn variables<'m>(
    module: &'m Module,
    graph: &Graph,
    kernel: Function<'m>,
) -> std::vec::IntoIter<Variable<'m>> {
    let start = graph.find(&kernel.name());
    let nodes = graph
        .reach(start.as_slice())
        .map(|node| &graph.nodes[node])
        .filter(|node| !matches!(node.kind, NodeKind::Function | NodeKind::Kernel));
    nodes.filter_map(|node| module.global(&node.name)?.as_variable()).collect::<Vec<_>>().into_iter()
}

pub fn bytes_in_space<'m>(
    layout: &DataLayout,
    variables: impl Iterator<Item = Variable<'m>>,
    space: u32,
) -> u64 {
    variables
        .filter(|variable| variable.address_space() == space)
        .map(|variable| layout.size(variable.value_type()))
        .sum()
}

/// Whether `pointer` is a parameter of a kernel, and not the address of a copy of one.
pub fn is_from_host<'m>(function: Function<'m>, pointer: Value<'m>) -> bool {
    function.is_kernel()
        && (0..)
            .zip(function.parameters())
            .any(|(index, parameter)| parameter == pointer && function.byval_type(index).is_none())
}
