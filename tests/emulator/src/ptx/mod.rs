//! Runs PTX on the CPU. A block's threads take turns from barrier to barrier, so races do not show.

mod arithmetic;
mod memory;
mod numbers;
mod parse;
mod program;
mod special;

use crate::{Argument, Device, Launch};
use memory::{GARBAGE, Memory, Space};
use program::{Action, FUNCTIONS, Function, Instruction, Operand, Program, preset};
use special::Position;

/// As `cuMemAlloc` promises. Parameters get it too.
const ALLOCATION_ALIGNMENT: usize = 256;

/// A loaded module, with its statics.
pub struct Module {
    program: Program,
    memory: Memory,
}

impl Module {
    pub fn load(ptx: &str) -> Self {
        let mut memory = Memory::default();
        Self { program: parse::parse(ptx, &mut memory), memory }
    }

    pub fn has(&self, kernel: &str) -> bool {
        self.program.addresses.contains_key(kernel)
    }
}

impl Device for Module {
    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &mut [Argument]) -> Result<(), String> {
        let Self { program, memory } = self;
        let address =
            program.addresses.get(kernel).ok_or_else(|| format!("there is no kernel `{kernel}`"))?;
        let kernel = program.function_at(*address)?;
        let values: Vec<Vec<u8>> = arguments
            .iter()
            .map(|argument| match argument {
                Argument::Value(bytes) => bytes.to_vec(),
                Argument::Buffer(bytes) => memory
                    .allocate(Space::Global, ALLOCATION_ALIGNMENT, bytes.to_vec())
                    .to_le_bytes()
                    .to_vec(),
            })
            .collect();
        let declared: Vec<_> = kernel.parameters.iter().map(|parameter| parameter.size).collect();
        if !values.iter().map(Vec::len).eq(declared.iter().copied()) {
            return Err(format!("`{}` takes parameters of {declared:?} bytes", kernel.name));
        }
        for block in 0..special::volume(launch.grid) {
            let mut waiting = Vec::new();
            for thread in 0..special::volume(launch.block) {
                let frame = Frame::new(kernel, memory);
                for (&parameter, value) in kernel.parameters.iter().zip(&values) {
                    frame.variable(parameter, memory)?.copy_from_slice(value);
                }
                let position = Position { launch, block, thread };
                waiting.push(Thread { frame, callers: Vec::new(), carry: false, position });
            }
            while !waiting.is_empty() {
                for mut thread in std::mem::take(&mut waiting) {
                    if thread.run(program, memory)? == Stop::Barrier {
                        waiting.push(thread);
                    }
                }
            }
        }
        for (argument, value) in arguments.iter_mut().zip(&values) {
            if let Argument::Buffer(bytes) = argument {
                bytes.copy_from_slice(&memory.release(from_bytes(value)));
            }
        }
        Ok(())
    }
}

impl Program {
    fn function_at(&self, address: u64) -> Result<&Function, String> {
        match self.functions.get(address.wrapping_sub(FUNCTIONS) as usize) {
            Some(function) if function.code.is_empty() => Err(format!("`{}` has no body", function.name)),
            found => found.ok_or_else(|| format!("{address:#x} is not a function")),
        }
    }
}

struct Frame<'p> {
    function: &'p Function,
    next: usize,
    registers: Vec<u64>,
}

impl<'p> Frame<'p> {
    fn new(function: &'p Function, memory: &mut Memory) -> Self {
        let mut allocate = |space: Space, alignment, size| {
            space.convert(memory.allocate(space, alignment, vec![GARBAGE; size]))
        };
        let mut registers = vec![u64::from_le_bytes([GARBAGE; 8]); function.register_count];
        registers[preset::ZERO] = 0;
        registers[preset::LOCALS] = allocate(Space::Local, function.local_alignment, function.local_bytes);
        registers[preset::PARAMETERS] =
            allocate(Space::Parameter, ALLOCATION_ALIGNMENT, function.parameter_bytes);
        Self { function, next: 0, registers }
    }

    fn release(&self, memory: &mut Memory) {
        memory.release(Space::Local.convert(self.registers[preset::LOCALS]));
        memory.release(Space::Parameter.convert(self.registers[preset::PARAMETERS]));
    }

    fn value(&self, operand: &Operand) -> u64 {
        self.registers[operand.register].wrapping_add(operand.addend)
    }

    fn variable<'m>(&self, parameter: Operand, memory: &'m mut Memory) -> Result<&'m mut [u8], String> {
        memory.bytes(Space::Parameter.convert(self.value(&parameter)), parameter.size)
    }

    /// Copies this frame's parameters `from` to the other's parameters `to`.
    fn pass(
        &self,
        from: &[Operand],
        other: &Frame,
        to: &[Operand],
        memory: &mut Memory,
    ) -> Result<(), String> {
        if !from.iter().map(|one| one.size).eq(to.iter().map(|one| one.size)) {
            return Err(format!(
                "`{}` and `{}` disagree on a signature",
                self.function.name, other.function.name
            ));
        }
        for (&from, &to) in from.iter().zip(to) {
            let bytes = self.variable(from, memory)?.to_vec();
            other.variable(to, memory)?.copy_from_slice(&bytes);
        }
        Ok(())
    }
}

#[derive(PartialEq)]
enum Stop {
    Barrier,
    End,
}

struct Thread<'p> {
    frame: Frame<'p>,
    callers: Vec<Frame<'p>>,
    carry: bool,
    position: Position<'p>,
}

fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl<'p> Thread<'p> {
    fn run(&mut self, program: &'p Program, memory: &mut Memory) -> Result<Stop, String> {
        loop {
            let (Frame { function, next, .. }, registers) = (&self.frame, &self.frame.registers);
            let (function, instruction) = (*function, &function.code[*next]);
            let is_skipped =
                instruction.guard.is_some_and(|(guard, wanted)| (registers[guard] & 1 == 1) != wanted);
            self.frame.next += 1;
            let stop = if is_skipped { Ok(None) } else { self.step(instruction, program, memory) };
            if let Some(stop) =
                stop.map_err(|why| format!("{} in `{}`: {why}", instruction.opcode, function.name))?
            {
                return Ok(stop);
            }
        }
    }

    fn step(
        &mut self,
        instruction: &Instruction,
        program: &'p Program,
        memory: &mut Memory,
    ) -> Result<Option<Stop>, String> {
        let (Instruction { action, results, operands, .. }, frame) = (instruction, &mut self.frame);
        let values: [u64; 4] =
            std::array::from_fn(|index| operands.get(index).map_or(0, |one| frame.value(one)));
        let home = |space: Option<Space>, memory: &Memory| space.or(memory.space_of(values[0]));
        match action {
            Action::Compute(operation) => {
                // Only a comparison of pairs has two results.
                let result = operation(values, &mut self.carry);
                results
                    .iter()
                    .zip([result, result >> 16])
                    .for_each(|(to, value)| frame.registers[to.register] = value);
            }
            Action::ReadSpecial(read) => frame.registers[results[0].register] = read(&self.position, 0),
            Action::Pack(part) => {
                let parts = values[..operands.len()].iter().rev();
                frame.registers[results[0].register] =
                    parts.fold(0, |whole, &next| whole << part.bits | part.unsigned(next));
            }
            Action::Unpack(part) => {
                for (index, result) in (0..).zip(results) {
                    frame.registers[result.register] = values[0] >> (index * part.bits);
                }
            }
            Action::Load(space, ty) => {
                let bytes = memory.access(*space, values[0], ty.bytes() * results.len())?;
                for (result, bytes) in results.iter().zip(bytes.chunks(ty.bytes())) {
                    frame.registers[result.register] = ty.integer(from_bytes(bytes)) as u64;
                }
            }
            Action::Store(space, _) if home(*space, memory) == Some(Space::Constant) => {
                return Err("it is constant".into());
            }
            Action::Store(space, ty) => {
                let bytes = memory.access(*space, values[0], ty.bytes() * (operands.len() - 1))?;
                for (operand, bytes) in operands[1..].iter().zip(bytes.chunks_mut(ty.bytes())) {
                    bytes.copy_from_slice(&frame.value(operand).to_le_bytes()[..ty.bytes()]);
                }
            }
            Action::Atomic(space, ..)
                if !matches!(home(*space, memory), Some(Space::Global | Space::Shared)) =>
            {
                return Err("that memory has no atomics".into());
            }
            Action::Atomic(space, ty, operation) => {
                let bytes = memory.access(*space, values[0], ty.bytes())?;
                let old = from_bytes(bytes);
                let new = operation([old, values[1], values[2], 0], &mut self.carry);
                bytes.copy_from_slice(&new.to_le_bytes()[..ty.bytes()]);
                results.iter().for_each(|result| frame.registers[result.register] = old);
            }
            Action::IsIn(space) => {
                frame.registers[results[0].register] = (home(None, memory) == Some(*space)).into()
            }
            Action::Jump => frame.next = frame.function.labels[values[0] as usize],
            Action::Choose => {
                frame.next = frame.function.labels[operands[1 + values[0] as u32 as usize].addend as usize]
            }
            Action::Call => {
                let callee = Frame::new(program.function_at(values[0])?, memory);
                frame.pass(&operands[1..], &callee, &callee.function.parameters, memory)?;
                self.callers.push(std::mem::replace(frame, callee));
            }
            Action::Return if !self.callers.is_empty() => {
                let caller = self.callers.pop().expect("there is one");
                let call = &caller.function.code[caller.next - 1];
                frame.pass(frame.function.result.as_slice(), &caller, &call.results, memory)?;
                std::mem::replace(frame, caller).release(memory);
            }
            Action::Return | Action::Exit => {
                self.callers.iter().chain([&*frame]).for_each(|frame| frame.release(memory));
                return Ok(Some(Stop::End));
            }
            Action::Barrier => return Ok(Some(Stop::Barrier)),
            Action::Nothing => {}
            Action::Fail => return Err("it traps, or is not emulated".into()),
        }
        Ok(None)
    }
}
