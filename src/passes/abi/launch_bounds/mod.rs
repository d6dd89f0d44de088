//! Gives each kernel the launch bounds that an option or its section asks for. Rust has no other way to
//! state them, and without them a back end leaves room for 1,024 threads.
//!
//! ```llvm
//! ; before
//! define amdgpu_kernel void @k() section ".launch_bounds.256"
//! ; after
//! define amdgpu_kernel void @k() "amdgpu-flat-work-group-size"="1,256"
//! ```

pub mod amdgpu;
pub mod nvptx;

use crate::cli::options::KernelBounds;
use crate::diagnostics::{Diagnostic, Error, Result, demangle, nearest};
use crate::ir::launch_bounds::{LaunchBounds, TAG};
use crate::llvm::{Attributed, Function, Module, Position};
use crate::passes::{LoadedFunction, PassContext};

const SECTION: &str = ".launch_bounds";
/// An attribute with that section's name. Unlike a section, it stays with a kernel that is rebuilt.
const SECTION_TAG: &str = "ptx-link-launch-section";

/// Bounds that a kernel's compiler has seen. Its code may already depend on them.
struct Stated {
    bounds: LaunchBounds,
    /// Whether blocks must have just that many threads.
    is_exact: bool,
}

/// How a back end is told of bounds.
trait Spelling<'m> {
    fn read(&self, kernel: Function<'m>) -> Option<Stated>;
    fn write(&self, module: &'m Module, kernel: Function<'m>, bounds: LaunchBounds);
}

pub fn note_section(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    let section = function.section();
    if section.starts_with(SECTION) {
        function.add_attribute(Position::Function, module.context().string_attribute(SECTION_TAG, &section));
        function.set_section("");
    }
}

fn run<'m>(module: &'m Module, context: &PassContext, spelling: &dyn Spelling<'m>) -> Result<()> {
    let options = &context.options.code.launch_bounds;
    let kernels: Vec<_> = module.definitions().filter(|function| function.is_kernel()).collect();
    let mut refusals: Vec<_> = options.iter().filter_map(|option| unmatched(option, &kernels)).collect();
    for kernel in kernels {
        let stated = spelling.read(kernel);
        match choose(kernel, stated.as_ref(), options) {
            Ok(Some(bounds)) => {
                spelling.write(module, kernel, bounds);
                bounds.record(module, kernel);
            }
            Ok(None) => stated.into_iter().for_each(|stated| stated.bounds.record(module, kernel)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    for function in module.definitions() {
        function.remove_attribute(Position::Function, SECTION_TAG);
        if !function.is_kernel() {
            function.remove_attribute(Position::Function, TAG);
        }
    }
    Error::check(refusals)
}

/// A C++ kernel also goes by its source name, without its parameters.
fn is_named(kernel: Function<'_>, name: &str) -> bool {
    let symbol = kernel.name();
    symbol == name
        || (symbol.starts_with('_')
            && demangle(&symbol).trim_start_matches("void ").split('(').next() == Some(name))
}

fn unmatched(option: &KernelBounds, kernels: &[Function]) -> Option<Diagnostic> {
    let name = option.kernel.as_ref().filter(|name| !kernels.iter().any(|&kernel| is_named(kernel, name)))?;
    let refusal = Diagnostic::new(format!("--launch-bounds names `{name}`, but there is no such kernel"));
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.name()).collect();
    Some(match nearest(name, names.iter().map(String::as_str)).first() {
        Some(near) => refusal.help(format!("did you mean `{near}`?")),
        None => refusal,
    })
}

/// An option that names the kernel wins over the kernel's own bounds, and those over an option for all
/// kernels. `None` leaves the kernel as it is.
fn choose(
    kernel: Function<'_>,
    stated: Option<&Stated>,
    options: &[KernelBounds],
) -> std::result::Result<Option<LaunchBounds>, Diagnostic> {
    let name = || demangle(&kernel.name());
    let by_section = kernel.text_attribute(SECTION_TAG).map(|section| {
        let numbers = section[SECTION.len()..].strip_prefix('.').unwrap_or_default().replacen('.', ",", 1);
        numbers.parse::<LaunchBounds>().map_err(|why| {
            Diagnostic::new(format!("kernel `{}` has the section `{section}`: {why}", name()))
                .help(format!("write `{SECTION}.THREADS` or `{SECTION}.THREADS.BLOCKS`"))
        })
    });
    let by_name =
        options.iter().rfind(|option| option.kernel.as_ref().is_some_and(|name| is_named(kernel, name)));
    let own = by_name.map(|option| option.bounds).or(by_section.transpose()?);
    let Some(&Stated { bounds: LaunchBounds { max_threads: limit, .. }, is_exact }) = stated else {
        return Ok(own.or(options.iter().rfind(|option| option.kernel.is_none()).map(|option| option.bounds)));
    };
    match own {
        Some(LaunchBounds { max_threads, .. })
            if max_threads > limit || (is_exact && max_threads != limit) =>
        {
            let how_many = if is_exact { "exactly" } else { "at most" };
            let message = format!(
                "kernel `{}` was compiled for blocks of {how_many} {limit} threads, so it cannot be given launch \
                 bounds of {max_threads}",
                name()
            );
            Err(Diagnostic::new(message).help("change the bounds in its source"))
        }
        _ => Ok(own.filter(|_| !is_exact)),
    }
}

/// The numbers in an attribute such as `"1,256"`.
fn numbers(kernel: Function<'_>, key: &str) -> Option<Vec<u32>> {
    kernel.text_attribute(key)?.split(',').map(|number| number.trim().parse().ok()).collect()
}
