//! The limits on memory that the driver would enforce only when it loads the PTX.

use crate::diagnostics::demangle;
use crate::ir::{fault::Fault, graph::Graph, kernel, space};
use crate::llvm::{Module, Type};

const CONSTANT_BYTES: u64 = 64 << 10;
const PARAMETER_BYTES: u64 = 32764;
/// ptxas has this limit for every GPU. More must be launch-sized.
const STATIC_SHARED_BYTES: u64 = 48 << 10;

/// This limit is the whole file's, so it is checked for each unit and again when they are joined.
pub fn constant_memory(bytes: u64) -> Result<(), String> {
    match bytes > CONSTANT_BYTES {
        true => {
            Err(format!("the statics in constant memory take {bytes} bytes, but a GPU has {CONSTANT_BYTES}"))
        }
        false => Ok(()),
    }
}

pub fn exceeded(module: &Module, cpu: &str) -> Vec<Fault> {
    let Some(layout) = module.data_layout() else { return Vec::new() };
    let total = |space| kernel::bytes_in_space(&layout, module.variables(), space);
    let mut faults = Vec::new();
    let constants = module.variables().filter(|variable| variable.address_space() == space::CONSTANT);
    let largest = constants.max_by_key(|variable| layout.size(variable.value_type()));
    faults.extend(constant_memory(total(space::CONSTANT)).err().map(|message| Fault {
        symbol: largest.map(|variable| variable.name()),
        ..Fault::new(message).help("keep large tables in global memory")
    }));
    let graph = (total(space::SHARED) > STATIC_SHARED_BYTES).then(|| Graph::of(module));
    for function in module.definitions().filter(|function| function.is_kernel()) {
        let shared = graph.as_ref().map_or(0, |graph| {
            kernel::bytes_in_space(&layout, kernel::variables(module, graph, function), space::SHARED)
        });
        let limits = [
            (
                "parameters",
                kernel::parameter_bytes(&layout, function),
                PARAMETER_BYTES,
                "pass a pointer instead",
            ),
            ("static shared memory", shared, STATIC_SHARED_BYTES, "use launch-sized shared memory for more"),
        ];
        for (what, used, limit, help) in limits.into_iter().filter(|(_, used, limit, _)| used > limit) {
            let message = format!(
                "kernel `{}` has {used} bytes of {what}, but {cpu} allows {limit}",
                demangle(&function.name())
            );
            faults.push(Fault::new(message).help(help).of(function.name()));
        }
    }
    faults.extend(module.aliases().map(|alias| {
        Fault::new(format!("`{}` is a second name for a static, which PTX cannot express", alias.name()))
            .of(alias.name())
    }));
    faults
}

/// The functions with a vector in their signature that the back end gives too little room.
pub fn badly_passed(module: &Module, llvm_major: u32) -> Vec<Fault> {
    let is_bad = |ty: Type| ty.lanes_of(1).is_some() || (llvm_major < 20 && ty.lanes_of(8) == Some(2));
    let faults = module.functions().filter(|function| !function.is_intrinsic()).filter_map(|function| {
        let signature = function.value_type();
        let bad =
            signature.parameters().into_iter().chain([signature.result()]).find(|ty| ty.contains(&is_bad))?;
        let message = format!(
            "`{}` passes a `{bad}`, which LLVM {llvm_major} lays out wrongly",
            demangle(&function.name())
        );
        Some(
            Fault::new(message)
                .help("pass it as an integer, or have the function inlined")
                .of(function.name()),
        )
    });
    faults.collect()
}
