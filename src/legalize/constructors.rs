//! No GPU driver runs constructors. LLVM evaluates those that it can; the rest need a kernel.

use crate::diagnostics::{Result, demangle};
use crate::ir::fault::Fault;
use crate::llvm::{Builder, Linkage, Machine, Module, Visibility};
use crate::options::Symbols;
use crate::target::Target;

const LIST: &str = "llvm.global_ctors";

/// Names of functions, in the order in which they run.
pub struct Structors<'a> {
    pub constructors: &'a [String],
    pub destructors: &'a [String],
}

pub fn arrange(
    module: &mut Module,
    structors: &Structors,
    target: &dyn Target,
    machine: &Machine,
    options: &Symbols,
) -> Result<Vec<Fault>> {
    let remaining = fold(module, structors.constructors, machine)?;
    let mut faults = Vec::new();
    let groups = [
        ("constructor", &remaining[..], &options.init_kernel, "--init-kernel"),
        ("destructor", structors.destructors, &options.fini_kernel, "--fini-kernel"),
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
        module.global(name).inspect(|private| private.set_name(&format!("{name}.private")));
        let void = module.context().void_type();
        let kernel = module.add_function(name, void.function(&[]));
        kernel.set_calling_convention(target.kernel_convention());
        kernel.set_visibility(target.export_visibility());
        let builder = Builder::in_new_block(module, kernel);
        for function in names.iter().filter_map(|name| module.function(name)) {
            builder.call(
                function,
                function.content_type().result(),
                &function.parameters().map(|parameter| parameter.ty().zero()).collect::<Vec<_>>(),
            );
        }
        builder.finish(None);
        target.adopt_function(module, kernel)?;
    }
    // Those that cannot run stay visible, so that their messages can name their inputs.
    let all = structors
        .constructors
        .iter()
        .chain(structors.destructors)
        .filter(|name| !faults.iter().any(|fault| fault.symbol.as_ref() == Some(name)));
    for function in all
        .filter_map(|name| module.function(name))
        .filter(|function| !function.is_declaration() && function.visibility() == Visibility::Hidden)
    {
        function.set_linkage(Linkage::Internal);
    }
    Ok(faults)
}

/// Runs constructors at link time until one cannot be, and returns that one and those after it.
fn fold(module: &mut Module, constructors: &[String], machine: &Machine) -> Result<Vec<String>> {
    if constructors.is_empty() {
        return Ok(Vec::new());
    }
    let context = module.context();
    let functions = constructors.iter().filter_map(|name| module.function(name));
    // LLVM goes on past a failure within one priority, so each gets its own.
    let entries = functions.zip(0..).map(|(function, priority)| {
        context.constant_struct(
            &[context.integer_type(32).integer(priority), **function, context.pointer_type(0).zero()],
            false,
        )
    });
    let entries: Vec<_> = entries.collect();
    let Some(first) = entries.first() else { return Ok(Vec::new()) };
    let content = first.ty().constant_array(&entries);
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
