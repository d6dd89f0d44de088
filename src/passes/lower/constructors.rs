//! No GPU driver runs `llvm.global_ctors`. LLVM evaluates those that it can; the rest need a kernel.
//! The host launches that, unless an input has asked for one that HIP launches as it loads the code.
//!
//! ```llvm
//! ; before
//! @llvm.global_ctors = [ @sets_seed_to_42, @reads_the_clock ]
//! ; after
//! @seed = global i32 42
//! define ptx_kernel void @init() { call void @reads_the_clock() }
//! ```

use crate::diagnostics::{Result, demangle};
use crate::ir::{fault::Fault, names, space};
use crate::llvm::{
    Attributed, Builder, CallingConvention, Function, Linkage, Module, Position, TargetMachine, Visibility,
};
use crate::passes::abi::retarget;
use crate::passes::{PassContext, ProgramState};

const LIST: &str = "llvm.global_ctors";

/// What differs between constructors and destructors.
struct Phase {
    what: &'static str,
    flag: &'static str,
    /// The attribute of a kernel that the runtime launches by itself.
    attribute: &'static str,
    /// What LLVM calls such a kernel.
    usual_name: &'static str,
}

const INIT: Phase = Phase {
    what: "constructor",
    flag: "--init-kernel",
    attribute: "device-init",
    usual_name: "amdgcn.device.init",
};
const FINI: Phase = Phase {
    what: "destructor",
    flag: "--fini-kernel",
    attribute: "device-fini",
    usual_name: "amdgcn.device.fini",
};

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let options = &context.options.symbols;
    let ProgramState { constructors, destructors, exports, faults, .. } = state;
    let is_init_automatic = demote_kernels(module, constructors, &INIT, exports);
    let is_fini_automatic = demote_kernels(module, destructors, &FINI, exports);
    let remaining = fold(module, constructors, context.machine)?;
    let phases = [
        (INIT, &remaining[..], &options.init_kernel, is_init_automatic),
        (FINI, &destructors[..], &options.fini_kernel, is_fini_automatic),
    ];
    for (Phase { what, flag, attribute, usual_name }, names, asked_name, is_automatic) in phases {
        let name = match asked_name {
            Some(name) => name.clone(),
            // An input in machine code may have such a kernel already.
            None if is_automatic && !names.is_empty() => {
                match exports.iter().any(|name| name == usual_name) {
                    true => format!("{usual_name}.bitcode"),
                    false => usual_name.to_owned(),
                }
            }
            None => {
                let help = format!("pass {flag} NAME, and have the host launch that kernel with one thread");
                faults.extend(names.iter().map(|name| {
                    Fault::new(format!("nothing would run the {what} `{}`", demangle(name)))
                        .of(name.clone())
                        .help(&help)
                }));
                continue;
            }
        };
        if module.global(&name).is_some_and(|global| !global.is_local()) {
            return Err(format!("{flag} {name}: the inputs already have that symbol").into());
        }
        names::vacate(module, &name);
        let kernel = module.add_function(&name, module.context().void_type().function(&[]));
        kernel.set_calling_convention(context.target.facts().kernel_convention);
        kernel.set_visibility(context.target.facts().export_visibility);
        retarget::apply(module, kernel, context.target.spec());
        exports.push(name);
        let mut builder = Builder::in_new_block(module, kernel);
        if is_automatic {
            kernel.add_attribute(Position::Function, module.context().string_attribute(attribute, ""));
        }
        if is_automatic && asked_name.is_some() {
            builder = only_once(module, kernel, &builder);
        }
        for function in names.iter().filter_map(|name| module.function(name)) {
            let arguments: Vec<_> = function.parameters().map(|parameter| parameter.ty().zero()).collect();
            builder.call(function, function.value_type().result(), &arguments);
        }
        builder.ret(None);
    }
    // Those that cannot run stay visible, so that their messages can name their inputs.
    let all = constructors
        .iter()
        .chain(&*destructors)
        .filter(|name| !faults.iter().any(|fault| fault.symbol.as_ref() == Some(name)));
    for function in all
        .filter_map(|name| module.function(name))
        .filter(|function| !function.is_declaration() && function.visibility() == Visibility::Hidden)
    {
        function.set_linkage(Linkage::Internal);
    }
    Ok(())
}

/// clang makes each file's constructor a kernel, and HIP would launch those in any order. This makes them
/// device functions, and returns whether the runtime was to launch any.
fn demote_kernels(module: &Module, names: &[String], phase: &Phase, exports: &mut Vec<String>) -> bool {
    let mut is_automatic = false;
    for kernel in
        names.iter().filter_map(|name| module.function(name)).filter(|function| function.is_kernel())
    {
        is_automatic |= kernel.has(phase.attribute);
        kernel.remove_attribute(Position::Function, phase.attribute);
        kernel.set_calling_convention(CallingConvention::C);
        kernel.set_visibility(Visibility::Hidden);
        exports.retain(|name| *name != kernel.name());
    }
    is_automatic
}

/// Both the runtime and the host may launch this kernel. Returns a builder for what only the first launch does.
fn only_once<'m>(module: &'m Module, kernel: Function<'m>, entry: &Builder<'m>) -> Builder<'m> {
    let boolean = module.context().integer_type(1);
    let has_run = module.add_variable("has_run", boolean, space::GLOBAL);
    has_run.set_initializer(Some(boolean.zero()));
    has_run.set_linkage(Linkage::Internal);
    let [first, again] = [(); 2].map(|()| Builder::in_new_block(module, kernel));
    entry.cond_br(*entry.load(boolean, **has_run, 1), again.block(), first.block());
    again.ret(None);
    first.store(boolean.integer(1), **has_run, 1);
    first
}

/// Runs constructors at link time until one cannot be, and returns that one and those after it.
fn fold(module: &mut Module, constructors: &[String], machine: &TargetMachine) -> Result<Vec<String>> {
    if constructors.is_empty() {
        return Ok(Vec::new());
    }
    let context = module.context();
    let functions = constructors.iter().filter_map(|name| module.function(name));
    // LLVM goes on past a failure within one priority, so each gets its own.
    let entries = functions.zip(0..).map(|(function, priority)| {
        module.constant_struct(
            &[context.integer_type(32).integer(priority), **function, context.pointer_type(0).zero()],
            false,
        )
    });
    let entries: Vec<_> = entries.collect();
    let Some(first) = entries.first() else { return Ok(Vec::new()) };
    let content = module.constant_array(first.ty(), &entries);
    let list = module.add_variable(LIST, content.ty(), 0);
    list.set_initializer(Some(content));
    list.set_linkage(Linkage::Appending);
    machine.run_passes(module, "globalopt")?;
    let Some(list) = module.global(LIST).and_then(|list| list.as_variable()) else { return Ok(Vec::new()) };
    let entries = list.initializer().into_iter().flat_map(|content| content.elements());
    let remaining =
        entries.filter_map(|entry| Some(entry.elements().nth(1)?.as_function()?.name())).collect();
    list.erase();
    Ok(remaining)
}
