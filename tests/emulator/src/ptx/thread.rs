//! One thread, and the instructions that it runs by itself.

use super::memory::{GARBAGE, GARBAGE_REGISTER, Memory, Space};
use super::program::{Action, Function, Instruction, Layout, Operand, Program, preset};
use super::special::Position;
use std::fmt;

/// A turn ends after this many instructions, even if none touches memory.
const LONGEST_TURN: u64 = 1 << 16;
const DEEPEST_CALL: usize = 1 << 14;

struct Frame<'p> {
    function: &'p Function,
    next: usize,
    registers: Vec<u64>,
    /// The generic addresses of its locals, its parameters, and each `alloca`.
    objects: Vec<u64>,
}

impl<'p> Frame<'p> {
    fn new(function: &'p Function, memory: &mut Memory) -> Self {
        let registers = vec![GARBAGE_REGISTER; function.register_count];
        let mut frame = Self { function, next: 0, registers, objects: Vec::new() };
        frame.registers[preset::ZERO] = 0;
        frame.registers[preset::LOCALS] = frame.allocate(Space::Local, function.locals, memory);
        frame.registers[preset::PARAMETERS] =
            frame.allocate(Space::CallParameter, function.call_parameters, memory);
        frame
    }

    /// Returns the address in `space`.
    fn allocate(&mut self, space: Space, layout: Layout, memory: &mut Memory) -> u64 {
        let address = memory.allocate(space, layout.alignment, vec![GARBAGE; layout.bytes]);
        self.objects.push(address);
        space.convert(address)
    }

    fn release_all_but(&mut self, kept: usize, memory: &mut Memory) {
        for address in self.objects.drain(kept..) {
            memory.release(address);
        }
    }

    fn value(&self, operand: &Operand) -> u64 {
        self.registers[operand.register].wrapping_add(operand.addend)
    }

    fn set(&mut self, results: &[Operand], values: &[u64]) {
        for (result, &value) in results.iter().zip(values) {
            self.registers[result.register] = value;
        }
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
            let [one, other] = [self.function, other.function].map(|function| &function.name);
            return Err(format!("`{one}` and `{other}` disagree on a signature"));
        }
        for (&from, &to) in from.iter().zip(to) {
            let bytes = self.variable(from, memory)?.to_vec();
            other.variable(to, memory)?.copy_from_slice(&bytes);
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    AtWarpOperation,
    /// It waits for the rest of its warp to reach a barrier.
    AtBarrier,
    /// Its warp waits at a barrier for other warps.
    Arrived,
    Ended,
}

pub struct Thread<'p> {
    pub state: State,
    position: Position<'p>,
    frame: Frame<'p>,
    callers: Vec<Frame<'p>>,
    carry: bool,
    steps: u64,
}

impl fmt::Display for Thread<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Instruction { opcode, line, .. }, function) = (self.instruction(), &self.frame.function.name);
        write!(out, "thread {} at {opcode} on line {line} in `{function}`", self.position.thread)?;
        if let Some(caller) = self.callers.last() {
            write!(out, ", called on line {}", caller.function.code[caller.next - 1].line)?;
        }
        Ok(())
    }
}

fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl<'p> Thread<'p> {
    /// `arguments` is the generic address of the kernel's parameters.
    pub fn new(kernel: &'p Function, position: Position<'p>, arguments: u64, memory: &mut Memory) -> Self {
        let mut frame = Frame::new(kernel, memory);
        frame.registers[preset::ARGUMENTS] = Space::Parameter.convert(arguments);
        Self { state: State::Ready, position, frame, callers: Vec::new(), carry: false, steps: 0 }
    }

    /// The one that it began last, which is where it waits.
    pub fn instruction(&self) -> &'p Instruction {
        &self.frame.function.code[self.frame.next.saturating_sub(1)]
    }

    /// An operand of that instruction, or zero if it has fewer.
    pub fn operand(&self, index: usize) -> u64 {
        self.instruction().operands.get(index).map_or(0, |operand| self.frame.value(operand))
    }

    pub fn set_results(&mut self, values: &[u64]) {
        self.frame.set(&self.instruction().results, values);
    }

    fn frames(&self) -> impl Iterator<Item = &Frame<'p>> {
        self.callers.iter().chain([&self.frame])
    }

    /// Its place in each function, from the kernel down.
    pub fn path(&self) -> Vec<usize> {
        self.frames().map(|frame| frame.next).collect()
    }

    /// Whether both are at one instruction, by way of the same calls. ptxas may inline any of those.
    pub fn is_with(&self, other: &Thread<'p>) -> bool {
        let place = |frame: &Frame| (std::ptr::from_ref(frame.function), frame.next);
        self.frames().map(place).eq(other.frames().map(place))
    }

    /// Runs until it waits or ends, or has made that many accesses to memory that other threads can reach.
    /// Returns the number of instructions.
    pub fn run(
        &mut self,
        program: &'p Program,
        memory: &mut Memory,
        mut accesses: u32,
    ) -> Result<u64, String> {
        let start = self.steps;
        while self.state == State::Ready && accesses > 0 && self.steps - start < LONGEST_TURN {
            let Some(instruction) = self.frame.function.code.get(self.frame.next) else {
                return Err(format!("{self} runs off the end of the function"));
            };
            self.frame.next += 1;
            self.steps += 1;
            if instruction.guard.is_none_or(|guard| self.frame.value(&guard) & 1 == 1) {
                accesses -= u32::from(instruction.may_race);
                self.step(instruction, program, memory).map_err(|why| format!("{self}: {why}"))?;
            }
        }
        memory.counts.instructions += self.steps - start;
        Ok(self.steps - start)
    }

    fn step(
        &mut self,
        instruction: &Instruction,
        program: &'p Program,
        memory: &mut Memory,
    ) -> Result<(), String> {
        let (Instruction { action, results, operands, .. }, frame) = (instruction, &mut self.frame);
        let values: [u64; 4] =
            std::array::from_fn(|index| operands.get(index).map_or(0, |one| frame.value(one)));
        match action {
            Action::Compute(operation) => {
                // Only `setp` has two results.
                let result = operation(values, &mut self.carry);
                frame.set(results, &[result, result >> 16]);
            }
            Action::ReadSpecial(read) => frame.set(results, &[read(&self.position, self.steps)]),
            Action::Repack(whole) => {
                let [from, to] = [operands.len(), results.len()].map(|count| whole / count as u32);
                let bits = values[..operands.len()]
                    .iter()
                    .rev()
                    .fold(0, |bits, &part| bits << from | u128::from(part & u64::MAX >> (64 - from)));
                for (index, result) in (0..).zip(results) {
                    frame.registers[result.register] = (bits >> (index * to)) as u64;
                }
            }
            Action::Load(space, ty) => {
                let bytes = memory.read(*space, values[0], ty.bytes() * results.len())?;
                for (result, bytes) in results.iter().zip(bytes.chunks(ty.bytes())) {
                    frame.registers[result.register] = ty.integer(from_bytes(bytes)) as u64;
                }
            }
            Action::Store(space, ty) => {
                let bytes = memory.write(*space, values[0], ty.bytes() * (operands.len() - 1))?;
                for (operand, bytes) in operands[1..].iter().zip(bytes.chunks_mut(ty.bytes())) {
                    bytes.copy_from_slice(&frame.value(operand).to_le_bytes()[..ty.bytes()]);
                }
            }
            Action::Atomic { space, size, on_global, on_shared } => {
                let (home, bytes) = memory.atomic(*space, values[0], *size)?;
                let operation = if home == Space::Shared { on_shared } else { on_global };
                let old = from_bytes(bytes);
                let new = operation([old, values[1], values[2], 0], &mut self.carry);
                bytes.copy_from_slice(&new.to_le_bytes()[..*size]);
                frame.set(results, &[old]);
            }
            Action::WideAtomic(space) => {
                let (_, bytes) = memory.atomic(*space, values[0], 16)?;
                let old = [from_bytes(&bytes[..8]), from_bytes(&bytes[8..])];
                let halves: Vec<_> = operands[1..].iter().map(|half| frame.value(half)).collect();
                let (expected, new) = halves.split_at(halves.len() - 2);
                if expected.is_empty() || expected == old {
                    bytes.copy_from_slice(&[new[0].to_le_bytes(), new[1].to_le_bytes()].concat());
                }
                frame.set(results, &old);
            }
            Action::IsIn(space) => frame.set(results, &[memory.is_in(*space, values[0]).into()]),
            Action::Alloca => {
                let layout =
                    Layout { bytes: values[0] as u32 as usize, alignment: values[1].max(8) as usize };
                let address = frame.allocate(Space::Local, layout, memory);
                frame.set(results, &[address]);
            }
            Action::StackSave => frame.set(results, &[frame.objects.len() as u64]),
            Action::StackRestore => frame.release_all_but(values[0] as usize, memory),
            Action::Branch => frame.next = frame.function.labels[values[0] as usize],
            Action::IndexedBranch => {
                let target =
                    operands[1..].get(values[0] as u32 as usize).ok_or("the index is out of range")?;
                frame.next = frame.function.labels[target.addend as usize];
            }
            Action::Call if self.callers.len() == DEEPEST_CALL => return Err("the stack overflows".into()),
            Action::Call => {
                let callee = Frame::new(program.function_at(values[0])?, memory);
                frame.pass(&operands[1..], &callee, &callee.function.parameters, memory)?;
                self.callers.push(std::mem::replace(frame, callee));
            }
            Action::Return if !self.callers.is_empty() => {
                let caller = self.callers.pop().expect("there is one");
                let call = &caller.function.code[caller.next - 1];
                frame.pass(frame.function.result.as_slice(), &caller, &call.results, memory)?;
                std::mem::replace(frame, caller).release_all_but(0, memory);
            }
            Action::Return | Action::Exit => {
                for frame in self.callers.iter_mut().chain([frame]) {
                    frame.release_all_but(0, memory);
                }
                self.state = State::Ended;
            }
            Action::Barrier(_) => self.state = State::AtBarrier,
            Action::Warp(_) => self.state = State::AtWarpOperation,
            Action::Nothing => {}
            Action::Fail(why) => return Err(why.clone()),
        }
        Ok(())
    }
}
