//! Launch bounds on NVPTX. They are attributes from LLVM 21 on, and annotations before.

use super::{Spelling, Stated, numbers};
use crate::diagnostics::Result;
use crate::ir::launch_bounds::LaunchBounds;
use crate::llvm::{Attributed, Function, Module, Position};
use crate::passes::abi::kernel_annotations::{self, ANNOTATIONS, Annotations};
use crate::passes::{PassContext, ProgramState};

/// Each attribute, and its annotation for the first dimension.
const MAX_THREADS: (&str, &str) = ("nvvm.maxntid", "maxntidx");
const MIN_BLOCKS: (&str, &str) = ("nvvm.minctasm", "minctasm");

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    super::run(module, context, &kernel_annotations::of(module))
}

impl<'m> Spelling<'m> for Annotations<'m> {
    fn read(&self, kernel: Function<'m>) -> Option<Stated> {
        let annotations = self.get(&kernel).map_or(&[][..], Vec::as_slice);
        // A shape has a number for each dimension.
        let product = |name: &str| {
            let annotated = annotations.iter().filter(|(key, _)| key.starts_with(name));
            let sides = numbers(kernel, &format!("nvvm.{name}"))
                .unwrap_or_else(|| annotated.map(|&(_, number)| number as u32).collect());
            sides.into_iter().reduce(u32::saturating_mul)
        };
        let required = product("reqntid");
        let max_threads = required.or_else(|| product("maxntid"))?;
        // The back end would heed the old annotation, and not a new one.
        let is_fixed = annotations.iter().any(|(key, _)| key.starts_with("maxntid"));
        Some(Stated {
            bounds: LaunchBounds { max_threads, min_blocks: product("minctasm") },
            is_exact: required.is_some() || is_fixed,
        })
    }

    fn write(&self, module: &'m Module, kernel: Function<'m>, bounds: LaunchBounds) {
        for ((key, _), number) in [(MAX_THREADS, Some(bounds.max_threads)), (MIN_BLOCKS, bounds.min_blocks)] {
            if let Some(text) = number.map(|number| number.to_string()) {
                kernel.add_attribute(Position::Function, module.context().string_attribute(key, &text));
            }
        }
    }
}

/// Runs on each unit, since the program's annotations would be part of every unit's cache key.
pub fn annotate(module: &mut Module, _: &PassContext) -> Result<()> {
    let context = module.context();
    for kernel in module.definitions() {
        for (attribute, annotation) in [MAX_THREADS, MIN_BLOCKS] {
            if let Some(&[number]) = numbers(kernel, attribute).as_deref() {
                let number = context.integer_type(32).integer(number.into());
                module.add_named_node(ANNOTATIONS, &[**kernel, module.metadata_string(annotation), number]);
            }
        }
    }
    Ok(())
}
