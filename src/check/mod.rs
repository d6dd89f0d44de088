//! Finds what is left in the program that cannot run.

mod explain;

pub use explain::Explainer;

use crate::cli::options::SymbolOptions;
use crate::diagnostics::{Diagnostic, demangle};
use crate::ir::{self, fault::Fault, graph::Graph, space};
use crate::llvm::{Global, Instruction, Module, Opcode, Type, TypeKind, Value, Visibility};
use crate::target::{Target, VENDORS};

/// The faults that optimising would hide rather than cure.
pub fn program(module: &Module, exports: &[String], target: &dyn Target) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (name, objection) in exports.iter().filter_map(|name| Some((name, target.objection_to_name(name)?))) {
        let fault = Fault::new(format!("the host could not look up `{name}`: {objection}"));
        faults.push(
            fault
                .help(format!("rename it, to `{}` for example", ir::names::spellable(name)))
                .of(name.clone()),
        );
    }
    for variable in module.variables() {
        let is_shared = |global: &Global| global.address_space() == space::SHARED;
        let (what, help) = if variable.is_thread_local() {
            ("is thread-local, which no GPU target supports", "use a local variable")
        } else if is_shared(&variable) && variable.initializer().is_some_and(|content| !content.is_undef()) {
            (
                "is in shared memory, which cannot have an initial value",
                "leave it uninitialised (in Rust, `MaybeUninit::uninit()`), and fill it in the kernel",
            )
        } else if variable.references().addresses.iter().any(is_shared) {
            (
                "starts out pointing to shared memory, which has no address until a kernel runs",
                "take the address in the kernel",
            )
        } else {
            continue;
        };
        faults.push(
            Fault::new(format!("`{}` {what}", demangle(&variable.name()))).help(help).of(variable.name()),
        );
    }
    faults
}

pub fn nothing_exported() -> Diagnostic {
    Diagnostic::new("the output is empty: the inputs have no kernel").help(
        "mark a kernel (in Rust, `#[unsafe(no_mangle)] pub extern \"gpu-kernel\" fn`), or pass --export-symbol",
    )
}

/// The faults in an optimised unit.
pub fn unit(module: &Module, target: &dyn Target, options: &SymbolOptions) -> Vec<Fault> {
    let mut faults = target.faults(module);
    for global in module.globals().filter(|global| global.is_declaration() && global.is_used()) {
        let Some(fault) = declaration_fault(global, target, options) else { continue };
        faults.push(first_use(*global).into_iter().fold(fault, Fault::at));
    }
    for instruction in ir::instructions(module) {
        let is_fp128 = |ty: Type| ty.scalar().kind() == TypeKind::FP128;
        let is_fp128_math =
            || is_fp128(instruction.ty()) || instruction.operands().any(|operand| is_fp128(operand.ty()));
        let message = match instruction.opcode() {
            Opcode::Invoke => {
                "a GPU cannot unwind; compile with exceptions off, or with `panic = \"abort\"`".into()
            }
            Opcode::Call if is_fp128_math() => {
                match instruction.as_call().and_then(|call| call.intrinsic()) {
                    Some(name)
                        if !["fabs", "copysign", "is.fpclass"]
                            .iter()
                            .any(|exact| name.starts_with(exact)) =>
                    {
                        format!("`llvm.{name}` on `f128` has no routine to call")
                    }
                    _ => continue,
                }
            }
            _ => continue,
        };
        faults.push(Fault::new(message).at(instruction));
    }
    if !faults.is_empty() {
        let graph = Graph::of(module);
        for fault in &mut faults {
            let place = fault.user.as_ref().or(fault.symbol.as_ref()).and_then(|name| graph.find(name));
            let chain = graph.chain(&graph.roots(), |node| Some(node) == place);
            fault.root = chain.map(|chain| graph.nodes[chain[0]].name.clone());
        }
    }
    faults
}

/// A likely cause, should the back end fail: it seldom says which intrinsic it could not take.
pub fn doubtful_intrinsics(module: &Module, target: &dyn Target) -> Option<String> {
    const MOST_NAMED: usize = 12;
    let (facts, cpu) = (target.facts(), &target.spec().cpu);
    let used = module.functions().filter(|function| function.is_intrinsic() && function.is_used());
    let names = used.map(|function| function.name()).filter(|name| {
        name.starts_with(facts.intrinsic_prefix)
            && !facts.universal_intrinsics.iter().any(|part| name.contains(part))
    });
    let names: Vec<_> = names.take(MOST_NAMED).map(|name| format!("`{name}`")).collect();
    (!names.is_empty()).then(|| format!("check that {cpu} has {}", names.join(", ")))
}

fn declaration_fault(global: Global<'_>, target: &dyn Target, options: &SymbolOptions) -> Option<Fault> {
    let name = global.name();
    let own = target.facts().name;
    let foreign =
        VENDORS.iter().find(|vendor| vendor.name != own && name.starts_with(vendor.intrinsic_prefix));
    let fault = match (global.as_function(), foreign) {
        (_, Some(vendor)) => Fault::new(format!(
            "`{name}` is an intrinsic for {} GPUs, but the target is an {own} one",
            vendor.name
        )),
        (Some(function), _) if function.is_intrinsic() => return None,
        (Some(_), _) if name.starts_with("llvm.") => {
            Fault::new(format!("`{name}` is not an intrinsic that this LLVM knows"))
        }
        _ if global.visibility() != Visibility::Default
            || target.supplies(&name)
            || options.allow_undefined.contains(&name) =>
        {
            return None;
        }
        (Some(function), _) => Fault::planted(function).unwrap_or_default(),
        // Shared memory of no size gets its size at launch.
        (None, _)
            if global.address_space() == space::SHARED
                && global.value_type().as_array().is_some_and(|(_, length)| length == 0) =>
        {
            return None;
        }
        (None, _) => Fault::default(),
    };
    Some(fault.of(name))
}

/// An instruction that uses `value`, directly or through constants.
fn first_use(value: Value<'_>) -> Option<Instruction<'_>> {
    let mut users = value.users().into_iter().rev().filter(|user| user.as_global().is_none());
    users.find_map(|user| user.as_instruction().or_else(|| first_use(user)))
}
