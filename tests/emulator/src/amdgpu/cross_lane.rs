//! Instructions through which a lane sees the registers of another.

use super::Result;
use super::number::{Type, bit_field, ones};
use super::program::{Action, on_registers};
use super::syntax::{Line, call_of};
use super::wave::{Place, Wave, lanes_in};

/// Which lane each lane takes its first source from.
#[derive(Clone)]
pub struct Dpp {
    sources: [Option<usize>; 64],
    /// The lanes that `row_mask` and `bank_mask` leave.
    enabled: u64,
    /// A lane with no source reads zero, and is not disabled.
    bound_ctrl: bool,
    fetches_inactive: bool,
}

/// The lane that a DPP control with a number makes `lane` read.
fn shifted_lane(control: &str, amount: usize, lane: usize) -> Option<usize> {
    let (row, column) = (lane & !15, lane & 15);
    match control {
        "row_shl" if column + amount < 16 => Some(lane + amount),
        "row_shr" if column >= amount => Some(lane - amount),
        "row_ror" => Some(row + (column + 16 - amount) % 16),
        "row_share" | "row_newbcast" => Some(row + amount),
        "row_xmask" => Some(lane ^ amount),
        "row_bcast" if amount == 15 => row.checked_sub(1),
        "row_bcast" if lane >= 32 => Some(31),
        "wave_shl" if lane < 63 => Some(lane + 1),
        "wave_shr" => lane.checked_sub(1),
        "wave_rol" => Some((lane + 1) % 64),
        "wave_ror" => Some((lane + 63) % 64),
        _ => None,
    }
}

impl Dpp {
    fn sources(line: &mut Line) -> Result<[Option<usize>; 64]> {
        for (name, group) in [("quad_perm", 4), ("dpp8", 8)] {
            if let Some(choices) = line.list(name) {
                return Ok(std::array::from_fn(|lane| Some(lane - lane % group + choices[lane % group])));
            }
        }
        for (name, mask) in [("row_mirror", 15), ("row_half_mirror", 7)] {
            if line.flag(name) {
                return Ok(std::array::from_fn(|lane| Some(lane ^ mask)));
            }
        }
        let controls = "row_shl row_shr row_ror row_share row_newbcast row_xmask row_bcast wave_shl wave_shr wave_rol wave_ror";
        for control in controls.split(' ') {
            if let Some(amount) = line.number(control) {
                return Ok(std::array::from_fn(|lane| shifted_lane(control, amount as usize, lane)));
            }
        }
        Err("unknown DPP control".into())
    }

    pub fn decode(line: &mut Line) -> Result<Self> {
        let sources = Self::sources(line)?;
        let (rows, banks) = (line.number("row_mask"), line.number("bank_mask"));
        let mut enabled = 0;
        for lane in 0..64 {
            enabled |= ((rows.unwrap_or(15) >> (lane / 16) & banks.unwrap_or(15) >> (lane / 4 % 4) & 1)
                as u64)
                << lane;
        }
        // DPP8 has no masks, and always reads zero from an inactive lane.
        let bound_ctrl = line.number("bound_ctrl").is_some() || rows.is_none();
        Ok(Self { sources, enabled, bound_ctrl, fetches_inactive: line.number("fi") == Some(1) })
    }

    pub fn source_lane(&self, lane: usize, exec: u64) -> Option<usize> {
        self.sources[lane].filter(|source| self.fetches_inactive || exec >> source & 1 == 1)
    }

    pub fn written_lanes(&self, exec: u64) -> u64 {
        let writes = |&lane: &usize| self.bound_ctrl || self.source_lane(lane, exec).is_some();
        lanes_in(exec & self.enabled).filter(writes).map(|lane| 1 << lane).sum()
    }
}

pub fn decode(line: &mut Line) -> Result<Option<Action>> {
    let word = Type::U32;
    Ok(Some(match line.mnemonic {
        "v_readfirstlane_b32" => {
            let (result, source) = (line.place(word)?, line.place(word)?);
            on_registers(move |wave| {
                wave.set_scalar(result, wave.read(source, lanes_in(wave.exec()).next().unwrap_or(0)));
            })
        }
        "v_readlane_b32" => {
            let (result, source, lane) = (line.place(word)?, line.place(word)?, line.place(word)?);
            on_registers(move |wave| {
                wave.set_scalar(result, wave.read(source, wave.scalar(lane) as usize % wave.lanes));
            })
        }
        "v_writelane_b32" => {
            let (result, source, lane) = (line.place(word)?, line.place(word)?, line.place(word)?);
            on_registers(move |wave| {
                wave.write(result, wave.scalar(lane) as usize % wave.lanes, wave.scalar(source))
            })
        }
        "v_permlane16_b32" | "v_permlanex16_b32" => permute_rows(line)?,
        "v_permlane64_b32" => {
            let (result, source) = (line.place(word)?, line.place(word)?);
            on_registers(move |wave| {
                if wave.lanes == 64 {
                    gather(wave, result, |wave, lane| Some(wave.read(source, lane ^ 32)));
                }
            })
        }
        "ds_swizzle_b32" => {
            let (result, source) = (line.place(word)?, line.place(word)?);
            let sources = line.setting("offset", swizzle).ok_or("unknown swizzle")?;
            on_registers(move |wave| {
                gather(wave, result, |wave, lane| Some(read_if_active(wave, source, sources[lane])))
            })
        }
        _ => return Ok(None),
    }))
}

fn read_if_active(wave: &Wave, source: Place, lane: usize) -> u64 {
    if wave.exec() >> lane & 1 == 1 { wave.read(source, lane) } else { 0 }
}

/// Gives each active lane its value, if it has one. All are read before any is written.
fn gather(wave: &mut Wave, result: Place, value: impl Fn(&Wave, usize) -> Option<u64>) {
    let values: Vec<_> = lanes_in(wave.exec()).map(|lane| (lane, value(wave, lane))).collect();
    for (lane, value) in values {
        if let Some(value) = value {
            wave.write(result, lane, value);
        }
    }
}

fn permute_rows(line: &mut Line) -> Result<Action> {
    let other_row = if line.mnemonic == "v_permlanex16_b32" { 16 } else { 0 };
    let mut next = || line.place(Type::U32);
    let (result, source, low, high) = (next()?, next()?, next()?, next()?);
    let [fetches_inactive, bound_ctrl, ..] = line.switches("op_sel").unwrap_or_default();
    Ok(on_registers(move |wave| {
        let choices = wave.scalar(low) & ones(32) | wave.scalar(high) << 32;
        gather(wave, result, |wave, lane| {
            let from = (lane & !15 ^ other_row) + bit_field(choices, 4 * (lane as u32 % 16), 4) as usize;
            if fetches_inactive || wave.exec() >> from & 1 == 1 {
                Some(wave.read(source, from))
            } else if bound_ctrl {
                Some(0)
            } else {
                None
            }
        });
    }))
}

/// `ds_bpermute_b32` and `ds_permute_b32`, which move values within groups of `span` lanes.
pub fn permute(line: &mut Line, span: usize) -> Result<Action> {
    let is_backward = line.mnemonic == "ds_bpermute_b32";
    let mut next = || line.place(Type::U32);
    let (result, address, source) = (next()?, next()?, next()?);
    let offset = line.number("offset").unwrap_or(0) as u64;
    let partner = move |wave: &Wave, lane: usize| {
        lane - lane % span + (wave.read(address, lane) + offset) as usize / 4 % span
    };
    Ok(on_registers(move |wave| {
        gather(wave, result, |wave, lane| {
            if is_backward {
                return Some(read_if_active(wave, source, partner(wave, lane)));
            }
            let sender = lanes_in(wave.exec()).filter(|&sender| partner(wave, sender) == lane).last();
            Some(sender.map_or(0, |sender| wave.read(source, sender)))
        });
    }))
}

/// The lane that each lane reads, for a pattern such as `swizzle(SWAP,16)`.
fn swizzle(pattern: &str) -> Option<[usize; 64]> {
    let (kind, arguments) = call_of("swizzle", pattern)?.split_once(',')?;
    let numbers: Vec<usize> = arguments.split(',').filter_map(|number| number.parse().ok()).collect();
    let mut sources = [0; 64];
    for (lane, source) in sources.iter_mut().enumerate() {
        *source = match (kind, &numbers[..]) {
            ("QUAD_PERM", [_, _, _, _]) => lane - lane % 4 + numbers[lane % 4],
            ("SWAP", [size]) => lane ^ size,
            ("REVERSE", [size]) => lane ^ (size - 1),
            ("BROADCAST", [size, chosen]) => lane - lane % size + chosen,
            ("BITMASK_PERM", []) => {
                let mut source = lane;
                for (bit, rule) in arguments.trim_matches('"').chars().rev().enumerate() {
                    match rule {
                        '0' => source &= !(1 << bit),
                        '1' => source |= 1 << bit,
                        'i' => source ^= 1 << bit,
                        'p' => {}
                        _ => return None,
                    }
                }
                source
            }
            _ => return None,
        };
    }
    Some(sources)
}
