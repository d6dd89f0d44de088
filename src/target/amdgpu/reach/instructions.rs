//! Reads a function's registers, frame and calls from its disassembly.

use super::{Frame, Registers};
use crate::target::amdgpu::gpu::Gpu;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const STACK_POINTER: &str = "s32";
const FRAME_AND_BASE_POINTERS: [&str; 2] = ["s33", "s34"];
const RETURN_ADDRESS: &str = "s[30:31]";
/// The most that one instruction loads or stores.
const WIDEST_ACCESS: u64 = 16;

pub struct Instruction<'a> {
    /// In bytes from the start of its function.
    place: Range<u64>,
    mnemonic: &'a str,
    /// Its operands, then its modifiers, without signs.
    words: Vec<&'a str>,
}

pub fn parse(disassembly: &[(Range<u64>, String)]) -> Vec<Instruction<'_>> {
    let instructions = disassembly.iter().map(|(place, text)| {
        let mut words = text.split([' ', '\t', ',', '|', '(', ')']).filter(|word| !word.is_empty());
        Instruction {
            place: place.clone(),
            mnemonic: words.next().unwrap_or_default(),
            words: words.collect(),
        }
    });
    instructions.collect()
}

/// The file and the numbers in `v7`, `-v7.h` or `s[4:5]`, also within a list such as `[v1, v2]`.
fn register(word: &str) -> Option<(&str, Range<u64>)> {
    let (file, numbers) = word.trim_start_matches(['-', '[']).split_at_checked(1)?;
    if !["v", "a", "s"].contains(&file) {
        return None;
    }
    let numbers = numbers.split('.').next()?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    Some((file, first.parse().ok()?..last.parse::<u64>().ok()? + 1))
}

fn integer(word: &str) -> Option<i64> {
    match word.strip_prefix("0x") {
        Some(digits) => Some(u64::from_str_radix(digits, 16).ok()? as i64),
        None => word.parse().ok(),
    }
}

impl Instruction<'_> {
    fn word(&self, index: usize) -> &str {
        self.words.get(index).copied().unwrap_or_default()
    }

    fn is(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.mnemonic.starts_with(prefix))
    }

    /// Its last operand, if that is a signed constant of 32 bits, or of 16 in the short encodings.
    fn constant(&self) -> Option<i64> {
        let bits = integer(self.words.last()?)?;
        let is_short = self.is(&["s_addk", "s_movk", "s_branch", "s_cbranch"]);
        Some(if is_short { (bits as i16).into() } else { (bits as i32).into() })
    }

    fn mentions(&self, sgprs: &Range<u64>) -> impl Iterator<Item = usize> {
        let overlaps = |word| {
            register(word)
                .is_some_and(|(file, own)| file == "s" && own.start < sgprs.end && sgprs.start < own.end)
        };
        (0..self.words.len()).filter(move |&index| overlaps(self.words[index]))
    }
}

pub fn registers(gpu: Gpu, code: &[Instruction]) -> Registers {
    let mut most = Registers::default();
    for instruction in code {
        for (file, numbers) in instruction.words.iter().filter_map(|word| register(word)) {
            match file {
                "v" => most.vgprs = most.vgprs.max(numbers.end),
                "s" => most.sgprs = most.sgprs.max(numbers.end),
                _ if gpu.has_agprs() => most.agprs = most.agprs.max(numbers.end),
                _ => {}
            }
        }
        // It gives each of four operands two more bits of register number.
        if let ("s_set_vgpr_msb", Some(fields)) = (instruction.mnemonic, instruction.constant()) {
            let highest = (0..4).map(|operand| fields >> (2 * operand) & 3).max().unwrap_or(0);
            most.vgprs = most.vgprs.max(if highest > 0 { 256 * (highest as u64 + 1) } else { 0 });
        }
    }
    most
}

/// A function that calls another moves the stack pointer past its frame.
pub fn stack_step(gpu: Gpu, code: &[Instruction], is_kernel: bool) -> Option<Frame> {
    // A kernel that makes no call may use the register for anything.
    if is_kernel && !code.iter().any(|instruction| instruction.is(&["s_swappc", "s_swap_pc"])) {
        return Some(Frame::default());
    }
    let (mut steps, mut is_dynamic) = (Vec::new(), false);
    for instruction in code.iter().filter(|instruction| instruction.word(0) == STACK_POINTER) {
        let is_copy = instruction.is(&["s_mov"]);
        let is_relative = instruction.is(&["s_addk"]) || instruction.word(1) == STACK_POINTER;
        match instruction.constant() {
            Some(bytes @ 0..) if is_copy && is_kernel => steps.push(bytes as u64),
            Some(bytes @ 0..) if is_relative && instruction.is(&["s_add"]) => steps.push(bytes as u64),
            Some(_) if is_relative && instruction.is(&["s_add", "s_sub"]) => {}
            _ => is_dynamic |= !is_copy || !FRAME_AND_BASE_POINTERS.contains(&instruction.word(1)),
        }
    }
    if steps.is_empty() && !is_dynamic {
        return None;
    }
    let counts_one_lane =
        gpu.has_architected_flat_scratch() || code.iter().any(|instruction| instruction.is(&["scratch_"]));
    let bytes = steps.iter().sum::<u64>().div_ceil(if counts_one_lane { 1 } else { gpu.wavefront_size });
    Some(Frame { bytes, may_be_larger: is_dynamic || steps.len() > 1 })
}

/// A function that makes no call leaves the stack pointer where it is. It shows only the slots that it
/// reaches by a constant offset.
pub fn leaf_frame(code: &[Instruction]) -> Frame {
    let mut frame = Frame::default();
    for instruction in code.iter().filter(|instruction| instruction.words.contains(&STACK_POINTER)) {
        if instruction.is(&["scratch_", "buffer_"]) && instruction.words.contains(&"off") {
            let offset = instruction.words.iter().find_map(|word| word.strip_prefix("offset:")?.parse().ok());
            frame.bytes = frame.bytes.max(offset.unwrap_or(0u64) + WIDEST_ACCESS);
        } else {
            frame.may_be_larger = true;
        }
    }
    frame
}

/// Whether it reads or writes LDS, or makes a generic pointer into it.
pub fn uses_lds(code: &[Instruction]) -> bool {
    code.iter().any(|instruction| {
        let only_moves_lanes = instruction.is(&["ds_bpermute", "ds_permute", "ds_swizzle", "ds_nop"]);
        (instruction.is(&["ds_"]) && !only_moves_lanes) || instruction.words.contains(&"src_shared_base")
    })
}

/// What a function does with the addresses that it computes.
pub struct AddressUses<Target> {
    pub called: Vec<Target>,
    pub taken: Vec<Target>,
    pub calls_pointer: bool,
}

/// An address in a pair of SGPRs.
struct Address<Target> {
    sgprs: Range<u64>,
    /// What `s_getpc` gave.
    base: u64,
    /// `None` until a relocation names it, and for a long branch, which has none.
    target: Option<Target>,
    /// No other path has joined since `s_getpc`.
    is_certain: bool,
    is_called: bool,
}

/// Follows each address from `s_getpc` to its uses. Wherever it loses track, the address counts as taken and
/// the call as one through a pointer.
///
/// `relocated` gives the target of the relocation within some bytes, if those are added to a base.
pub fn address_uses<Target: Clone>(
    code: &[Instruction],
    relocated: impl Fn(&Range<u64>, u64) -> Option<Target>,
) -> AddressUses<Target> {
    let branches = code.iter().filter(|instruction| instruction.is(&["s_branch", "s_cbranch"]));
    let joins: FxHashSet<_> =
        branches.filter_map(|branch| branch.place.end.checked_add_signed(4 * branch.constant()?)).collect();
    let mut uses = AddressUses { called: Vec::new(), taken: Vec::new(), calls_pointer: false };
    let (mut live, mut dead) = (FxHashMap::<&str, Address<Target>>::default(), Vec::new());
    for instruction in code {
        if joins.contains(&instruction.place.start) {
            live.values_mut().for_each(|address| address.is_certain = false);
        }
        if instruction.is(&["s_swappc", "s_swap_pc", "s_setpc", "s_set_pc"]) {
            let pair = instruction.words.last().copied().unwrap_or_default();
            match live.get_mut(pair).filter(|address| address.is_certain) {
                Some(address) => {
                    address.is_called = true;
                    uses.called.extend(address.target.clone());
                }
                None => uses.calls_pointer |= instruction.words != [RETURN_ADDRESS],
            }
            continue;
        }
        let mut overwritten = Vec::new();
        for (&pair, address) in &mut live {
            let positions: Vec<_> = instruction.mentions(&address.sgprs).collect();
            // The address is summed in place, and may then be loaded from the GOT.
            let is_in_place = positions == [0, 1] && instruction.is(&["s_add", "s_sext", "s_load"]);
            if is_in_place && !address.is_called {
                address.target =
                    address.target.take().or_else(|| relocated(&instruction.place, address.base));
                continue;
            }
            if positions.iter().any(|&position| position > 0) {
                uses.taken.extend(address.target.clone());
            }
            if positions.contains(&0) {
                overwritten.push(pair);
            }
        }
        dead.extend(overwritten.into_iter().filter_map(|pair| live.remove(pair)));
        if instruction.is(&["s_getpc", "s_get_pc"])
            && let Some((_, sgprs)) = register(instruction.word(0))
        {
            let base = instruction.place.end;
            live.insert(
                instruction.words[0],
                Address { sgprs, base, target: None, is_certain: true, is_called: false },
            );
        }
    }
    let uncalled = dead.into_iter().chain(live.into_values()).filter(|address| !address.is_called);
    uses.taken.extend(uncalled.filter_map(|address| address.target));
    uses
}
