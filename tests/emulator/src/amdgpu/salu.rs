//! The scalar ALU.

use super::Result;
use super::integer::{self, Formula, Integers, Predicate, immediate16};
use super::number::{Type, ones};
use super::program::{Action, on_registers};
use super::syntax::Line;
use super::wave::{EXEC, M0, Place, Wave};

/// What an instruction leaves in SCC.
#[derive(Clone, Copy)]
enum Scc {
    Unchanged,
    NonZero,
    /// The result does not fit its type: a carry, a borrow or a signed overflow.
    Overflow,
    /// The first source was strictly the better one.
    FirstChosen,
}

fn scc_of(stem: &str) -> Option<Scc> {
    Some(match stem {
        "mov" | "sext" | "brev" | "ff1" | "ctz" | "flbit" | "clz" | "cls" | "bitreplicate" | "mul"
        | "mul_hi" | "bfm" | "cselect" => Scc::Unchanged,
        "not" | "abs" | "absdiff" | "bcnt0" | "bcnt1" | "and" | "or" | "xor" | "nand" | "nor" | "xnor"
        | "andn2" | "and_not1" | "orn2" | "or_not1" | "lshl" | "lshr" | "ashr" => Scc::NonZero,
        "add" | "addc" | "sub" | "subb" | "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
            Scc::Overflow
        }
        "min" | "max" => Scc::FirstChosen,
        _ => return None,
    })
}

#[derive(Clone, Copy)]
struct Source(Place, Type);

const UNUSED: Source = Source(Place::Constant(0), Type::U32);

impl Source {
    fn next(line: &mut Line, of: Type) -> Result<Self> {
        Ok(Self(line.place(of)?, of))
    }

    fn immediate(line: &mut Line, of: Type) -> Result<Self> {
        Ok(Self(Place::Constant(immediate16(line.immediate()?, of)), of))
    }

    fn read(self, wave: &Wave) -> i128 {
        self.1.integer(wave.scalar(self.0))
    }
}

/// The formula's third source is SCC.
fn compute(result: Source, [a, b]: [Source; 2], of: Type, formula: Formula, scc: Scc) -> Action {
    on_registers(move |wave| {
        let sources = Integers { a: a.read(wave), b: b.read(wave), c: wave.scc.into(), of };
        let exact = formula(&sources);
        let bits = exact as u64 & ones(result.1.bits);
        wave.set_scalar(result.0, bits);
        wave.scc = match scc {
            Scc::Unchanged => wave.scc,
            Scc::NonZero => bits != 0,
            Scc::Overflow => result.1.integer(bits) != exact,
            Scc::FirstChosen => exact != sources.b,
        };
    })
}

pub fn decode(line: &mut Line) -> Result<Action> {
    let unknown = line.unknown_opcode();
    let (stem, result_type, of) = Type::split_opcode(&line.mnemonic[2..]).ok_or(&unknown)?;
    if of.is_float() || result_type.is_float() {
        return Err(unknown);
    }
    if let Some((kind @ ("cmp" | "cmpk"), name)) = stem.split_once('_') {
        let predicate = Predicate::named(name).ok_or(unknown)?;
        let a = Source::next(line, of)?;
        let b = if kind == "cmpk" { Source::immediate(line, of)? } else { Source::next(line, of)? };
        return Ok(on_registers(move |wave| wave.scc = predicate.holds(a.read(wave), b.read(wave))));
    }
    if let Some(stem) = stem.strip_suffix("exec") {
        let (stem, which) = stem.rsplit_once('_').ok_or(unknown.clone())?;
        let (_, formula) = integer::formula(stem).ok_or(unknown)?;
        return write_exec(line, of, formula, which == "save");
    }
    if let Some(halves) = stem.strip_prefix("pack_") {
        return pack(line, halves);
    }
    let result = Source::next(line, result_type)?;
    let (sources, formula, scc): (_, Formula, _) = match stem {
        "bitcmp0" | "bitcmp1" => {
            let (bit, wanted) = (Source::next(line, Type::U32)?, i128::from(stem == "bitcmp1"));
            return Ok(on_registers(move |wave| {
                wave.scc = result.read(wave) >> (bit.read(wave) as u32 % of.bits) & 1 == wanted;
            }));
        }
        "movrels" | "movreld" => return Ok(move_relative(result.0, line.place(of)?, stem == "movreld")),
        "movk" => ([Source::immediate(line, of)?, UNUSED], |s| s.a, Scc::Unchanged),
        "addk" => ([result, Source::immediate(line, of)?], |s| s.a + s.b, Scc::Overflow),
        "mulk" => ([result, Source::immediate(line, of)?], |s| s.a * s.b, Scc::Unchanged),
        "cmov" | "cmovk" => {
            let source = if stem == "cmov" { Source::next(line, of)? } else { Source::immediate(line, of)? };
            ([source, result], |s| if s.c == 0 { s.b } else { s.a }, Scc::Unchanged)
        }
        "bitset0" => (
            [result, Source::next(line, Type::U32)?],
            |s| s.a & !(1 << (s.b as u32 % s.of.bits)),
            Scc::Unchanged,
        ),
        "bitset1" => (
            [result, Source::next(line, Type::U32)?],
            |s| s.a | 1 << (s.b as u32 % s.of.bits),
            Scc::Unchanged,
        ),
        "bfe" => {
            let sources = [Source::next(line, of)?, Source::next(line, Type::U32)?];
            (sources, |s| s.extract(s.b, (s.b >> 16) as u32 & 0x7f), Scc::NonZero)
        }
        _ => {
            let ((count, formula), scc) = integer::formula(stem).zip(scc_of(stem)).ok_or(unknown)?;
            let a = Source::next(line, if stem == "bfm" { Type::U32 } else { of })?;
            let b = match stem {
                _ if count == 1 => UNUSED,
                "lshl" | "lshr" | "ashr" | "bfm" => Source::next(line, Type::U32)?,
                _ => Source::next(line, of)?,
            };
            ([a, b], formula, scc)
        }
    };
    Ok(compute(result, sources, of, formula, scc))
}

/// The destination of a `saveexec` gets the old mask, and that of a `wrexec` the new one.
fn write_exec(line: &mut Line, of: Type, formula: Formula, saves_old: bool) -> Result<Action> {
    let (saved, source) = (line.place(of)?, Source::next(line, of)?);
    let exec = if of.bits == 32 { Place::Sgpr(EXEC) } else { Place::SgprPair(EXEC) };
    Ok(on_registers(move |wave| {
        let old = wave.scalar(exec);
        let new = formula(&Integers { a: source.read(wave), b: old.into(), c: 0, of });
        wave.set_scalar(saved, if saves_old { old } else { new as u64 });
        wave.set_scalar(exec, new as u64);
        wave.scc = wave.scalar(exec) != 0;
    }))
}

fn pack(line: &mut Line, halves: &str) -> Result<Action> {
    let formula: Formula = match halves {
        "ll" => |s| s.a & 0xffff | s.b << 16,
        "lh" => |s| s.a & 0xffff | s.b & !0xffff,
        "hl" => |s| s.a >> 16 | s.b << 16,
        "hh" => |s| s.a >> 16 | s.b & !0xffff,
        _ => return Err(line.unknown_opcode()),
    };
    let mut next = || Source::next(line, Type::U32);
    Ok(compute(next()?, [next()?, next()?], Type::U32, formula, Scc::Unchanged))
}

fn move_relative(result: Place, source: Place, is_result_indexed: bool) -> Action {
    Box::new(move |wave, _| {
        let distance = wave.sgprs[M0] as usize;
        if is_result_indexed {
            wave.set_scalar(wave.indexed(result, distance)?, wave.scalar(source));
        } else {
            wave.set_scalar(result, wave.scalar(wave.indexed(source, distance)?));
        }
        Ok(())
    })
}
