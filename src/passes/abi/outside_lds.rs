//! LLVM gives a kernel the LDS of the functions that it sees the kernel reach, and it cannot see through
//! machine code. If machine code may call back into a function that uses LDS, that function's address is
//! taken, and each call into machine code goes through a pointer. LLVM then connects the two.
//!
//! ```llvm
//! ; before
//! define hidden void @callback() { store i32 0, ptr addrspace(3) @tile }
//! call void @in_machine_code()
//! ; after
//! define hidden void @callback() "ptx-link-lds"="tile" { call void asm sideeffect "", "s"(ptr @callback) … }
//! %callee = call ptr asm "", "=s,0"(ptr @in_machine_code)
//! call void %callee()
//! ```

use crate::diagnostics::{Result, demangle};
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::space;
use crate::llvm::{Assembly, Attributed, Builder, Module, Position, Visibility};
use crate::passes::{PassContext, ProgramState};
use crate::target::amdgpu::LDS_TAG;

const TAKE_ADDRESS: Assembly = Assembly { text: "", constraints: "s", has_side_effects: true };
const HIDE_ADDRESS: Assembly = Assembly { text: "", constraints: "=s,0", has_side_effects: false };

pub fn run(module: &mut Module, _: &PassContext, state: &mut ProgramState) -> Result<()> {
    if state.objects.is_empty()
        || module.variables().all(|variable| variable.address_space() != space::SHARED)
    {
        return Ok(());
    }
    let (graph, globals) = (Graph::of(module), module.globals().collect::<Vec<_>>());
    let mut has_callback = false;
    for (number, function) in module.functions().enumerate() {
        let node = &graph.nodes[number];
        if node.kind != NodeKind::Function || !(node.is_root || node.is_address_taken) {
            continue;
        }
        let mut reached = graph.reach(&[number]).map(|node| globals[node]);
        let Some(variable) = reached.find(|global| global.address_space() == space::SHARED) else { continue };
        let tag = module.context().string_attribute(LDS_TAG, &demangle(&variable.name()));
        function.add_attribute(Position::Function, tag);
        if node.is_root {
            let first = function.instructions().next().expect("a body is not empty");
            Builder::before(module, first).assembly(
                TAKE_ADDRESS,
                module.context().void_type(),
                &[**function],
            );
        }
        has_callback = true;
    }
    if has_callback {
        let outside = module
            .functions()
            .filter(|function| function.is_declaration() && function.visibility() != Visibility::Default);
        for call in outside.flat_map(|function| function.calls()) {
            let callee = call.callee();
            call.set_callee(**Builder::before(module, *call).assembly(HIDE_ADDRESS, callee.ty(), &[callee]));
        }
    }
    Ok(())
}
