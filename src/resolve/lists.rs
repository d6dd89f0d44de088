//! Reads and removes `llvm.used` and its kin, which would otherwise drag all that they list along.

use crate::llvm::{Global, Linkage, Module, Value};

const HOST_LIST: &str = "__clang_gpu_used_external";
const DEFAULT_PRIORITY: u64 = 65535;
/// What is marked as used in these sections is not data for the host.
const OTHER_SECTIONS: &[&str] = &["llvm.", ".llvm", ".init_array", ".fini_array", ".debug"];

/// A constructor or a destructor.
pub struct Structor<'m> {
    pub is_constructor: bool,
    pub priority: u64,
    pub function: Global<'m>,
    /// The variable that it is for.
    pub key: Option<Global<'m>>,
}

#[derive(Default)]
pub struct Lists<'m> {
    /// The variables that are marked as used.
    pub used: Vec<Global<'m>>,
    /// The kernels and variables that the host code of a CUDA or HIP file refers to.
    pub used_by_host: Vec<Global<'m>>,
    pub structors: Vec<Structor<'m>>,
}

fn pointee(pointer: Value<'_>) -> Option<Global<'_>> {
    pointer.underlying_object().as_global()
}

impl<'m> Lists<'m> {
    pub fn take(module: &'m Module) -> Self {
        let mut lists = Self::default();
        for list in module.variables() {
            let (name, section) = (list.name(), list.section());
            let entries = list.initializer().into_iter().flat_map(Value::elements);
            if name == "llvm.used" || name == "llvm.compiler.used" {
                let is_data = |global: &Global| {
                    !OTHER_SECTIONS.iter().any(|other| {
                        global.section().starts_with(other)
                            || global.name().starts_with("llvm.")
                            || global.name() == HOST_LIST
                    })
                };
                lists.used.extend(
                    entries
                        .filter_map(pointee)
                        .filter(|global| global.as_variable().is_some() && !global.is_declaration())
                        .filter(is_data),
                );
            } else if name == HOST_LIST {
                lists.used_by_host.extend(entries.filter_map(pointee));
            } else if name == "llvm.global_ctors" || name == "llvm.global_dtors" {
                lists.structors.extend(entries.filter_map(|entry| {
                    let mut fields = entry.elements();
                    let (priority, function) = (fields.next()?.as_integer()?, pointee(fields.next()?)?);
                    Some(Structor {
                        is_constructor: name.ends_with("ctors"),
                        priority,
                        function,
                        key: fields.next().and_then(pointee),
                    })
                }));
            } else if let Some(suffix) =
                section.strip_prefix(".init_array").or(section.strip_prefix(".fini_array"))
            {
                let (is_constructor, priority) = (
                    section.starts_with(".init"),
                    suffix.trim_start_matches('.').parse().unwrap_or(DEFAULT_PRIORITY),
                );
                let functions = list.references().addresses.into_iter();
                lists.structors.extend(functions.map(|function| Structor {
                    is_constructor,
                    priority,
                    function,
                    key: None,
                }));
            }
        }
        for list in module.variables().filter(|list| list.linkage() == Linkage::Appending) {
            list.set_initializer(Some(list.value_type().zero()));
            list.erase();
        }
        lists
    }
}
