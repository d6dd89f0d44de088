//! A code object's instructions. Each is decoded once, when a wave first reaches it.

use super::kernel::SPECIAL_SGPRS;
use super::memory::{IMAGE_BASE, Memory};
use super::syntax::{Line, Registers};
use super::wave::Wave;
use super::{Gpu, Result, Target, access, control, cross_lane, operation, salu, valu};
use std::cell::OnceCell;
use std::ops::Range;

/// What a decoded instruction does.
pub type Action = Box<dyn Fn(&mut Wave, &mut Memory) -> Result<()>>;

/// An action that needs only registers, and cannot fail.
pub fn on_registers(action: impl Fn(&mut Wave) + 'static) -> Action {
    Box::new(move |wave, _| {
        action(wave);
        Ok(())
    })
}

struct Instruction {
    address: u64,
    size: u64,
    /// Where in the disassembly its text is.
    text: Range<usize>,
    decoded: OnceCell<Result<(Action, Registers)>>,
}

pub struct Program {
    pub target: Target,
    disassembly: String,
    /// Sorted by address.
    instructions: Vec<Instruction>,
    /// Where in the disassembly each function's name is, by its address.
    functions: Vec<(u64, Range<usize>)>,
}

impl Program {
    pub fn disassemble(target: Target, objdump: impl Fn(&[&str]) -> String) -> Self {
        let mut options = vec!["--disassemble", "--disassemble-zeroes"];
        if target.gpu == Gpu::Gfx11 {
            options.push(match target.lanes {
                32 => "--mattr=+real-true16,+wavefrontsize32",
                _ => "--mattr=+real-true16,+wavefrontsize64",
            });
        }
        let disassembly = objdump(&options);
        let address_in = |digits: &str| Some(IMAGE_BASE + u64::from_str_radix(digits, 16).ok()?);
        let (mut instructions, mut functions, mut start) = (Vec::new(), Vec::new(), 0);
        for line in disassembly.split('\n') {
            // An instruction is `s_branch 5 // 000000001C78: BFA00005 <k+0x90>`.
            if let Some((text, comment)) = line.split_once("// ")
                && let Some((address, encoding)) = comment.split_once(": ")
                && let Some(address) = address_in(address)
            {
                let is_dword = |word: &&str| word.len() == 8 && !word.starts_with('<');
                let size = 4 * encoding.split(' ').take_while(is_dword).count() as u64;
                let text = start..start + text.len();
                instructions.push(Instruction { address, size, text, decoded: OnceCell::new() });
            } else if let Some((digits, _)) = line.split_once(" <")
                && let Some(address) = address_in(digits)
            {
                functions.push((address, start + digits.len() + 2..start + line.len() - 2));
            }
            start += line.len() + 1;
        }
        instructions.sort_by_key(|instruction| instruction.address);
        functions.sort_by_key(|(address, _)| *address);
        Self { target, disassembly, instructions, functions }
    }

    fn text(&self, instruction: &Instruction) -> &str {
        self.disassembly[instruction.text.clone()].trim()
    }

    /// The function that holds an address, and the address within the file.
    pub fn describe(&self, address: u64) -> String {
        let after = self.functions.partition_point(|(start, _)| *start <= address);
        let name = self.functions[..after].last().map_or("", |(_, name)| &self.disassembly[name.clone()]);
        format!("{:#x} in {name}", address.wrapping_sub(IMAGE_BASE))
    }

    /// Runs a wave's next instruction. `hint` remembers where in the list that is likely to be.
    pub fn step(&self, wave: &mut Wave, memory: &mut Memory, hint: &mut usize) -> Result<()> {
        if self.instructions.get(*hint).is_none_or(|instruction| instruction.address != wave.pc) {
            let found = self.instructions.binary_search_by_key(&wave.pc, |instruction| instruction.address);
            *hint = found.map_err(|_| format!("a jump to {:#x}, where there is no instruction", wave.pc))?;
        }
        let instruction = &self.instructions[*hint];
        *hint += 1;
        wave.pc += instruction.size;
        let outcome = match instruction.decoded.get_or_init(|| decode(self.text(instruction), self.target)) {
            Ok((action, needed)) => needed.check_against(wave.limits).and_then(|()| action(wave, memory)),
            Err(why) => Err(why.clone()),
        };
        outcome.map_err(|why| {
            format!("{why}: `{}` at {}", self.text(instruction), self.describe(instruction.address))
        })
    }

    pub fn unknown_instructions(&self) -> Vec<String> {
        let mut unknown = Vec::new();
        for instruction in &self.instructions {
            if let Err(why) = decode(self.text(instruction), self.target) {
                unknown.push(format!("{why}: `{}`", self.text(instruction)));
            }
        }
        unknown
    }
}

fn decode(text: &str, target: Target) -> Result<(Action, Registers)> {
    let mut needed = Registers::default();
    if text.starts_with("v_dual_") {
        let mut operations = Vec::new();
        for half in text.split(" :: ") {
            let mut line = Line::parse(half, &mut needed);
            operations.extend(valu::decode(&mut line, target)?);
            line.finish()?;
        }
        return Ok((operation::simultaneously(operations), needed));
    }
    let mut line = Line::parse(text, &mut needed);
    let action = if let Some(action) = control::decode(&mut line)? {
        action
    } else if let Some(action) = cross_lane::decode(&mut line)? {
        action
    } else if let Some(action) = access::decode(&mut line, target)? {
        action
    } else if line.mnemonic.starts_with("s_") {
        salu::decode(&mut line)?
    } else {
        operation::simultaneously(valu::decode(&mut line, target)?)
    };
    line.finish()?;
    if text.split_whitespace().nth(1) == Some("flat_scratch_lo,") {
        let set_up = move |wave: &mut Wave, memory: &mut Memory| {
            wave.limits.sgprs -= SPECIAL_SGPRS;
            action(wave, memory)
        };
        return Ok((Box::new(set_up), needed));
    }
    Ok((action, needed))
}
