//! No GPU driver runs `llvm.global_ctors`. LLVM evaluates those that it can; the rest need a kernel.
//!
//! ```llvm
//! ; before
//! @llvm.global_ctors = [ @sets_seed_to_42, @reads_the_clock ]
//! ; after
//! @seed = global i32 42
//! define ptx_kernel void @init() { call void @reads_the_clock() }
//! ```

use crate::diagnostics::{Result, demangle};
use crate::ir::{fault::Fault, names};
use crate::llvm::{Builder, Linkage, Module, TargetMachine, Visibility};
use crate::passes::abi::retarget;
use crate::passes::{PassContext, ProgramState};

const LIST: &str = "llvm.global_ctors";

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let (options, facts) = (&context.options.symbols, context.target.facts());
    let ProgramState { constructors, destructors, exports, faults, .. } = state;
    let remaining = fold(module, constructors, context.machine)?;
    let groups = [
        ("constructor", &remaining[..], &options.init_kernel, "--init-kernel"),
        ("destructor", &destructors[..], &options.fini_kernel, "--fini-kernel"),
    ];
    for (what, names, kernel, flag) in groups {
        let Some(name) = kernel else {
            let fault = |name: &String| {
                Fault::new(format!("nothing would run the {what} `{}`", demangle(name))).of(name.clone())
            };
            faults.extend(names.iter().map(|name| {
                fault(name)
                    .help(format!("pass {flag} NAME, and have the host launch that kernel with one thread"))
            }));
            continue;
        };
        if module.global(name).is_some_and(|global| !global.is_local()) {
            return Err(format!("{flag} {name}: the inputs already have that symbol").into());
        }
        names::vacate(module, name);
        exports.push(name.clone());
        let void = module.context().void_type();
        let kernel = module.add_function(name, void.function(&[]));
        kernel.set_calling_convention(facts.kernel_convention);
        kernel.set_visibility(facts.export_visibility);
        let builder = Builder::in_new_block(module, kernel);
        for function in names.iter().filter_map(|name| module.function(name)) {
            builder.call(
                function,
                function.value_type().result(),
                &function.parameters().map(|parameter| parameter.ty().zero()).collect::<Vec<_>>(),
            );
        }
        builder.ret(None);
        retarget::apply(module, kernel, context.target.spec());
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
