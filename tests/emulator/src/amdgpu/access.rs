//! Loads, stores and atomics: scalar, flat, global, scratch, buffer and LDS.

use super::addressing::{Addressing, Space};
use super::atomics::Atomic;
use super::memory::Address;
use super::number::{Kind, Type, from_le_bytes, sign_extend};
use super::program::Action;
use super::syntax::{Line, Value};
use super::wave::{Place, lanes_in};
use super::{Gpu, Result, Target, cross_lane};

/// How much an instruction moves, and which part of a register that is.
#[derive(Clone, Copy)]
struct Width {
    bytes: usize,
    is_signed: bool,
    /// For a D16 access, the first bit of the half that it uses.
    half: Option<u32>,
}

impl Width {
    /// Takes GFX9's names, such as `ubyte_d16_hi`, and GFX11's, such as `d16_hi_u8`.
    fn named(name: &str) -> Option<Self> {
        let mut width = Self { bytes: 0, is_signed: false, half: None };
        for word in name.split('_') {
            match word {
                "d16" => width.half = Some(0),
                "hi" => width.half = Some(16),
                "byte" | "ubyte" => width.bytes = 1,
                "short" | "ushort" => width.bytes = 2,
                "sbyte" => (width.bytes, width.is_signed) = (1, true),
                "sshort" => (width.bytes, width.is_signed) = (2, true),
                "dword" => width.bytes = 4,
                _ if word.starts_with("dwordx") => width.bytes = 4 * word[6..].parse::<usize>().ok()?,
                _ if word.starts_with('b') => width.bytes = word[1..].parse::<usize>().ok()? / 8,
                _ => {
                    let of = Type::named(word)?;
                    (width.bytes, width.is_signed) = (of.bits as usize / 8, of.kind == Kind::Signed);
                }
            }
        }
        Some(width)
    }

    fn dwords(self) -> usize {
        self.bytes.div_ceil(4)
    }
}

pub fn decode(line: &mut Line, target: Target) -> Result<Option<Action>> {
    let Some((prefix, name)) = line.mnemonic.split_once('_') else { return Ok(None) };
    let space = match prefix {
        "s" if name.starts_with("load_") => return scalar_load(line, &name[5..]).map(Some),
        "flat" => Space::Flat,
        "global" => Space::Global,
        "scratch" => Space::Scratch,
        "buffer" => Space::Buffer,
        "ds" => return lds(line, name, target).map(Some),
        _ => return Ok(None),
    };
    // The data of a buffer instruction comes before its address.
    let data_position = if prefix == "buffer" { 0 } else { 1 };
    let unknown = line.unknown_opcode();
    let action = match name.split_once('_').ok_or(&unknown)? {
        ("load", width) => {
            let width = Width::named(width).ok_or(unknown)?;
            let first = line.vgprs(width.dwords())?;
            load(vec![(first, Addressing::decode(line, space, target.gpu)?)], width)
        }
        ("store", width) => {
            let width = Width::named(width).ok_or(unknown)?;
            let first = data_at(line, data_position, width.dwords())?;
            store(vec![(first, Addressing::decode(line, space, target.gpu)?)], width)
        }
        ("atomic", name) if prefix != "buffer" => {
            let atomic = Atomic::named(name).ok_or(unknown)?;
            let returns = line.flag("glc") || line.flag("sc0");
            let result = if returns { line.place(atomic.of)? } else { Place::Constant(0) };
            let dwords = atomic.of.bits as usize / 32;
            let first = data_at(line, data_position, if atomic.has_second { 2 * dwords } else { dwords })?;
            let addressing = Addressing::decode(line, space, target.gpu)?;
            update(atomic, addressing, [first, first + dwords], result)
        }
        _ => return Err(unknown),
    };
    line.skip_cache_policy();
    Ok(Some(action))
}

/// Takes the VGPRs that are the operand at `position`.
fn data_at(line: &mut Line, position: usize, dwords: usize) -> Result<usize> {
    let data = line.operands.remove(position).ok_or("an operand is missing")?;
    line.operands.push_front(data);
    line.vgprs(dwords)
}

fn scalar_load(line: &mut Line, width: &str) -> Result<Action> {
    let width = Width::named(width).filter(|width| width.bytes >= 4).ok_or_else(|| line.unknown_opcode())?;
    let (first, base) = (line.sgprs(width.dwords())?, line.place(Type::U64)?);
    let operand = line.plain()?;
    let (register, mut offset) = match operand.value {
        Value::Integer(offset) => (Place::Constant(0), offset),
        _ => (operand.place(Type::U32)?, 0),
    };
    offset += line.number("offset").unwrap_or(0);
    line.skip_cache_policy();
    Ok(Box::new(move |wave, memory| {
        let address = wave.scalar(base).wrapping_add(wave.scalar(register)).wrapping_add_signed(offset);
        if address % 4 != 0 {
            return Err(format!("the address {address:#x} of a scalar load is not aligned"));
        }
        for (index, dword) in memory.global.bytes(address, width.bytes, false)?.chunks(4).enumerate() {
            wave.sgprs[first + index] = from_le_bytes(dword) as u32;
        }
        Ok(())
    }))
}

fn lds(line: &mut Line, name: &str, target: Target) -> Result<Action> {
    if name == "bpermute_b32" || name == "permute_b32" {
        return cross_lane::permute(line, if target.gpu == Gpu::Gfx11 { 32 } else { 64 });
    }
    let unknown = line.unknown_opcode();
    let name = name.replace("_2addr_stride64", "2st64").replace("_2addr", "2");
    let (verb, width) = name.split_once('_').ok_or(&unknown)?;
    // Two addresses are given in units of the width, or of 64 times that.
    let (verb, unit) = match verb.split_once('2') {
        Some((verb, "")) => (verb, Some(1)),
        Some((verb, "st64")) => (verb, Some(64)),
        _ => (verb, None),
    };
    let is_load = verb == "read" || verb == "load";
    if !is_load && verb != "write" && verb != "store" {
        let atomic = Atomic::named(&name.replace("_rtn", "")).ok_or(unknown)?;
        let result = if name.contains("_rtn") { line.place(atomic.of)? } else { Place::Constant(0) };
        let addressing = Addressing::decode(line, Space::Lds, target.gpu)?;
        let dwords = atomic.of.bits as usize / 32;
        let first = line.vgprs(dwords)?;
        let second = if atomic.has_second { line.vgprs(dwords)? } else { first };
        return Ok(update(atomic, addressing, [first, second], result));
    }
    let width = Width::named(width).ok_or(unknown)?;
    let offsets = match unit {
        Some(unit) => ["offset0", "offset1"]
            .map(|name| line.number(name).unwrap_or(0) * unit * width.bytes as i64)
            .to_vec(),
        None => vec![0],
    };
    let loaded = if is_load { line.vgprs(offsets.len() * width.dwords())? } else { 0 };
    let base = Addressing::decode(line, Space::Lds, target.gpu)?;
    let mut parts = Vec::new();
    for (index, offset) in offsets.into_iter().enumerate() {
        let mut addressing = base;
        addressing.offset += offset;
        parts.push((
            if is_load { loaded + index * width.dwords() } else { line.vgprs(width.dwords())? },
            addressing,
        ));
    }
    Ok(if is_load { load(parts, width) } else { store(parts, width) })
}

/// Each of one or two parts is the first VGPR, and where its contents come from.
fn load(parts: Vec<(usize, Addressing)>, width: Width) -> Action {
    Box::new(move |wave, memory| {
        for lane in lanes_in(wave.exec()) {
            // A result may overwrite the address, so every part is read first.
            let mut loaded = [[0; 16]; 2];
            for ((_, addressing), bytes) in parts.iter().zip(&mut loaded) {
                let address = addressing.address(wave, lane)?;
                bytes[..width.bytes].copy_from_slice(memory.bytes(
                    wave,
                    lane,
                    address,
                    width.bytes,
                    false,
                )?);
            }
            for (&(first, _), bytes) in parts.iter().zip(loaded) {
                for index in 0..width.dwords() {
                    let mut value = (u128::from_le_bytes(bytes) >> (32 * index)) as u32;
                    if width.is_signed {
                        value = sign_extend(value.into(), 8 * width.bytes as u32) as u32;
                    }
                    let register = &mut wave.vgprs[first + index][lane];
                    *register = match width.half {
                        Some(at) => *register & !(0xffff << at) | (value & 0xffff) << at,
                        None => value,
                    };
                }
            }
        }
        Ok(())
    })
}

fn store(parts: Vec<(usize, Addressing)>, width: Width) -> Action {
    Box::new(move |wave, memory| {
        for (first, addressing) in &parts {
            for lane in lanes_in(wave.exec()) {
                let mut value = 0;
                for index in 0..width.dwords() {
                    value |= u128::from(wave.vgprs[first + index][lane]) << (32 * index);
                }
                let bytes = (value >> width.half.unwrap_or(0)).to_le_bytes();
                let address = addressing.address(wave, lane)?;
                memory.bytes(wave, lane, address, width.bytes, true)?.copy_from_slice(&bytes[..width.bytes]);
            }
        }
        Ok(())
    })
}

fn update(atomic: Atomic, addressing: Addressing, data: [usize; 2], result: Place) -> Action {
    let size = atomic.of.bits as usize / 8;
    let [data, second] = data.map(if size == 8 { Place::VgprPair } else { Place::Vgpr });
    Box::new(move |wave, memory| {
        for lane in lanes_in(wave.exec()) {
            let address = addressing.address(wave, lane)?;
            let start = match address {
                Address::Global(start) => start,
                Address::Lds(start) => start.into(),
                Address::Private(start) if size == 4 => start.into(),
                Address::Private(_) => return Err("64-bit atomics do not work on the stack".into()),
            };
            if start % size as u64 != 0 {
                return Err(format!("the address {start:#x} of an atomic is not aligned"));
            }
            let (data, mode) = (wave.read(data, lane), wave.mode);
            let second = if atomic.has_second { wave.read(second, lane) } else { 0 };
            let bytes = memory.bytes(wave, lane, address, size, true)?;
            let old = from_le_bytes(bytes);
            bytes.copy_from_slice(&atomic.apply(old, data, second, mode).to_le_bytes()[..size]);
            wave.write(result, lane, old);
        }
        Ok(())
    })
}
