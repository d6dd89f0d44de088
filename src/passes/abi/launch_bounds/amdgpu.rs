//! Launch bounds on AMDGPU. The back end passes them on to the functions that a kernel calls.

use super::{Spelling, Stated, numbers};
use crate::diagnostics::Result;
use crate::ir::launch_bounds::{LaunchBounds, MOST_THREADS};
use crate::llvm::{Attributed, Function, Module, Position};
use crate::passes::{PassContext, ProgramState};
use crate::target::amdgpu::Amdgpu;

const WORKGROUP_SIZES: &str = "amdgpu-flat-work-group-size";
const WAVES_PER_SIMD: &str = "amdgpu-waves-per-eu";
/// In a compute unit, or from gfx10 on in a workgroup processor.
const SIMDS: u32 = 4;

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    super::run(module, context, context.vendor::<Amdgpu>())
}

impl<'m> Spelling<'m> for Amdgpu {
    fn read(&self, kernel: Function<'m>) -> Option<Stated> {
        match numbers(kernel, WORKGROUP_SIZES)?[..] {
            // HIP says this of every kernel that has no bounds.
            [1, MOST_THREADS] => None,
            [least, most] => Some(Stated {
                bounds: LaunchBounds { max_threads: most, min_blocks: None },
                is_exact: least == most,
            }),
            _ => None,
        }
    }

    fn write(&self, module: &'m Module, kernel: Function<'m>, bounds: LaunchBounds) {
        let set = |key, text: String| {
            kernel.add_attribute(Position::Function, module.context().string_attribute(key, &text));
        };
        set(WORKGROUP_SIZES, format!("1,{}", bounds.max_threads));
        if let Some(blocks) = bounds.min_blocks {
            let waves = blocks * bounds.max_threads.div_ceil(self.wavefront_size() as u32);
            set(WAVES_PER_SIMD, waves.div_ceil(SIMDS).to_string());
        }
    }
}
