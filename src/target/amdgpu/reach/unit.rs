//! Compiles a unit, and summarises it: its calls from the IR, and its frames and registers from the back end.

use super::{Frame, FunctionSummary, Reference, Summary, instructions};
use crate::diagnostics::demangle;
use crate::input::elf::ElfObject;
use crate::ir;
use crate::ir::graph::{Graph, NodeKind};
use crate::llvm::{
    Attributed, Disassembler, FileKind, Linkage, Module, Position, TargetMachine, Type, TypeKind,
};
use crate::target::amdgpu::Amdgpu;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// An attribute of a function that other objects can call. It names an LDS variable that the function leads to.
pub const LDS_TAG: &str = "ptx-link-lds";

#[derive(Serialize, Deserialize)]
pub struct UnitObject {
    pub object: ByteBuf,
    /// Empty if LLVM has seen all that the kernels reach, and nothing else can call into the unit.
    pub summary: Summary,
}

impl UnitObject {
    pub fn compile(target: &Amdgpu, machine: &TargetMachine, module: &mut Module) -> Result<Self, String> {
        let mut summary = Summary::of_module(module);
        if !summary.functions.is_empty() {
            // The C API has no other way to ask for the size of each frame.
            let report_frames = module.context().string_attribute("warn-stack-size", "0");
            for function in module.definitions() {
                function.add_attribute(Position::Function, report_frames);
                // A private function would have no symbol to find its code by.
                if function.linkage() == Linkage::Private {
                    function.set_linkage(Linkage::Internal);
                }
            }
        }
        let object = machine.emit(module, FileKind::Object)?;
        if !summary.functions.is_empty() {
            let mut frames = FxHashMap::default();
            module.context().retain_warnings(|warning| {
                let reported = reported_frame(warning);
                frames.extend(reported.map(|(name, bytes)| (name.to_owned(), bytes)));
                reported.is_none()
            });
            measure(target, &mut summary, &ElfObject::read(&object)?, &frames)?;
        }
        Ok(Self { object: object.into(), summary })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it has only strings, numbers and lists")
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        postcard::from_bytes(bytes).expect("`to_bytes` wrote it")
    }
}

/// A type without the names of structs, which differ from unit to unit.
fn shape(ty: Type<'_>) -> String {
    let list = |types: Vec<Type>| types.into_iter().map(shape).collect::<Vec<_>>().join(",");
    match (ty.kind(), ty.as_array()) {
        _ if ty.is_function() => format!("{}({})", shape(ty.result()), list(ty.parameters())),
        (TypeKind::Struct, _) => format!("{{{}}}", list(ty.fields())),
        (_, Some((element, length))) => format!("[{length} x {}]", shape(element)),
        _ => ty.to_string(),
    }
}

/// Reads `stack frame size (404) exceeds limit (0) in function 'leaf'`.
fn reported_frame(warning: &str) -> Option<(&str, u64)> {
    let (bytes, rest) = warning.split_once("stack frame size (")?.1.split_once(')')?;
    Some((rest.split_once('\'')?.1.strip_suffix('\'')?, bytes.parse().ok()?))
}

impl Summary {
    /// All but the frames' sizes and the registers.
    pub fn of_module(module: &Module) -> Self {
        // The graph has the functions first, in this order.
        let (graph, functions) = (Graph::of(module), module.functions().collect::<Vec<_>>());
        let reference = |node: usize| match graph.nodes[node].kind {
            NodeKind::Function | NodeKind::Kernel
                if functions[node].linkage() != Linkage::AvailableExternally =>
            {
                Some(Reference::Local(node))
            }
            _ if functions.get(node).is_some_and(|function| function.is_intrinsic()) => None,
            _ => Some(Reference::Global(graph.nodes[node].name.clone())),
        };
        let mut summary = Self::default();
        for (index, (&function, node)) in functions.iter().zip(&graph.nodes).enumerate() {
            let calls =
                function.instructions().take_while(|_| node.calls_indirectly).filter_map(|one| one.as_call());
            let pointer_calls = calls.filter(|call| call.is_indirect());
            summary.functions.push(FunctionSummary {
                name: node.name.clone(),
                is_kernel: node.kind == NodeKind::Kernel,
                is_panic: function.has("noreturn") && demangle(&node.name).starts_with("core::"),
                signature: node.is_address_taken.then(|| shape(function.value_type())),
                frame: Frame { bytes: 0, may_be_larger: function.instructions().any(ir::is_dynamic_alloca) },
                callees: node.calls.iter().filter_map(|&callee| reference(callee)).collect(),
                pointer_calls: pointer_calls.map(|call| Some(shape(call.signature()))).collect(),
                own_lds: function.text_attribute(LDS_TAG).map(|name| format!("`{name}`")),
                ..FunctionSummary::default()
            });
            if node.is_root && matches!(reference(index), Some(Reference::Local(_))) {
                summary.globals.push((node.name.clone(), index));
                // The unit that takes its address may be another.
                summary.functions[index].signature = Some(shape(function.value_type()));
            }
            summary.address_taken.extend(node.is_address_taken.then(|| reference(index)).flatten());
        }
        let is_closed = summary.address_taken.is_empty()
            && summary.globals.iter().all(|&(_, index)| summary.functions[index].is_kernel)
            && summary.functions.iter().all(FunctionSummary::is_sized_by_llvm)
            && graph.callees_first().cycle_entries.is_empty();
        if is_closed { Self::default() } else { summary }
    }
}

impl FunctionSummary {
    fn is_sized_by_llvm(&self) -> bool {
        !self.frame.may_be_larger
            && self.pointer_calls.is_empty()
            && self.callees.iter().all(|callee| matches!(callee, Reference::Local(_)))
    }
}

fn measure(
    target: &Amdgpu,
    summary: &mut Summary,
    object: &ElfObject,
    frames: &FxHashMap<String, u64>,
) -> Result<(), String> {
    let disassembler =
        target.gpu.can_be_disassembled().then(|| Disassembler::for_amdgpu(&target.spec)).transpose()?;
    let symbols = object.symbols.iter().filter(|symbol| symbol.is_function);
    let code: FxHashMap<_, _> = symbols
        .filter_map(|symbol| Some((symbol.name, object.bytes_at(symbol.location, symbol.size)?)))
        .collect();
    for function in &mut summary.functions {
        function.frame.bytes = frames.get(&function.name).copied().unwrap_or(0);
        if let (Some(disassembler), Some(code)) = (&disassembler, code.get(function.name.as_str())) {
            let disassembly = disassembler.instructions(code);
            let code = instructions::parse(&disassembly);
            function.registers = instructions::registers(target.gpu, &code);
            // The reported size leaves out the padding of a frame that is realigned.
            let seen = instructions::stack_step(target.gpu, &code, function.is_kernel);
            function.frame.bytes = function.frame.bytes.max(seen.map_or(0, |frame| frame.bytes));
        }
    }
    Ok(())
}
