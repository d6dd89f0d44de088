//! Runs PTX on the CPU. Blocks run one after another, and a block's threads take turns in an order that
//! the launch's seed chooses. Memory is sequentially consistent.

mod arithmetic;
mod barrier;
mod block;
mod decode;
mod floats;
mod memory;
mod numbers;
mod opcode;
mod parse;
mod program;
mod special;
mod thread;
mod tokens;
mod warp;

use crate::{Argument, Counts, Device, Launch};
use memory::{GARBAGE, Memory, Space};
use program::{Function, Program};
use special::{Position, volume};
use thread::Thread;

/// As `cuMemAlloc` promises.
const ALLOCATION_ALIGNMENT: usize = 256;
const MOST_THREADS: u64 = 1024;

/// A loaded module, with its statics.
pub struct Module {
    program: Program,
    memory: Memory,
}

impl Module {
    /// Panics at a declaration that it cannot read. An unknown instruction fails only when it is run.
    pub fn load(ptx: &str) -> Self {
        let mut memory = Memory::default();
        Self { program: parse::parse(ptx, &mut memory), memory }
    }

    /// The size of each of a kernel's parameters.
    pub fn parameter_sizes(&self, kernel: &str) -> Option<Vec<usize>> {
        Some(self.program.kernel(kernel).ok()?.parameters.iter().map(|parameter| parameter.size).collect())
    }

    /// The first bytes of a module-level variable.
    pub fn variable(&mut self, name: &str, length: usize) -> Option<&mut [u8]> {
        self.memory.bytes(*self.program.addresses.get(name)?, length).ok()
    }

    pub fn has(&self, kernel: &str) -> bool {
        self.program.kernel(kernel).is_ok()
    }
}

impl Device for Module {
    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &mut [Argument]) -> Result<(), String> {
        let Self { program, memory } = self;
        let kernel = program.kernel(kernel)?;
        check_launch(kernel, launch, arguments)?;
        let mut buffers = Vec::new();
        let mut parameters = vec![GARBAGE; kernel.arguments.bytes];
        for (parameter, argument) in kernel.parameters.iter().zip(arguments) {
            let slot = &mut parameters[parameter.addend as usize..][..parameter.size];
            match argument {
                Argument::Value(bytes) => slot.copy_from_slice(bytes),
                Argument::Buffer(bytes) => {
                    let address = memory.allocate(Space::Global, ALLOCATION_ALIGNMENT, bytes.to_vec());
                    slot.copy_from_slice(&address.to_le_bytes());
                    buffers.push((address, bytes));
                }
            }
        }
        let parameters = memory.allocate(Space::Parameter, kernel.arguments.alignment, parameters);
        memory.protect(parameters);
        let outcome = run_grid(program, kernel, launch, parameters, memory);
        memory.release(parameters);
        for (address, bytes) in buffers {
            bytes.copy_from_slice(&memory.release(address));
        }
        outcome
    }

    fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.memory.counts)
    }
}

/// Refuses what the driver would.
fn check_launch(kernel: &Function, launch: &Launch, arguments: &[Argument]) -> Result<(), String> {
    let declared: Vec<_> = kernel.parameters.iter().map(|parameter| parameter.size).collect();
    let size = |argument: &Argument| match argument {
        Argument::Value(bytes) => bytes.len(),
        Argument::Buffer(_) => size_of::<u64>(),
    };
    let given: Vec<_> = arguments.iter().map(size).collect();
    if declared != given {
        return Err(format!("`{}` takes parameters of {declared:?} bytes, not {given:?}", kernel.name));
    }
    let most_threads = kernel.maxntid.map_or(MOST_THREADS, volume).min(MOST_THREADS);
    let is_required_shape = kernel.reqntid.is_none_or(|required| required == launch.block);
    if !(1..=most_threads).contains(&volume(launch.block)) || !is_required_shape {
        return Err(format!("`{}` cannot run in blocks of {:?} threads", kernel.name, launch.block));
    }
    Ok(())
}

fn run_grid(
    program: &Program,
    kernel: &Function,
    launch: &Launch,
    parameters: u64,
    memory: &mut Memory,
) -> Result<(), String> {
    let mut schedule = block::Schedule::new(launch.seed);
    for block in schedule.order_of_blocks(volume(launch.grid)) {
        for &variable in &program.shared_variables {
            memory.fill(variable, GARBAGE);
        }
        let garbage = vec![GARBAGE; launch.dynamic_shared_bytes as usize];
        let dynamic = memory.allocate(Space::Shared, program.dynamic_shared_alignment, garbage);
        let mut threads = Vec::new();
        for thread in 0..volume(launch.block) {
            let position = Position { launch, block, thread, dynamic_shared: Space::Shared.convert(dynamic) };
            threads.push(Thread::new(kernel, position, parameters, memory));
        }
        block::run(program, &mut threads, &mut schedule, memory)?;
        memory.release(dynamic);
    }
    Ok(())
}
