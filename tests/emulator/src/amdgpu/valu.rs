//! Decodes the vector ALU's instructions: VOP1, VOP2, VOP3, VOPC, VOPD, SDWA and DPP.

use super::cross_lane::Dpp;
use super::integer::{self, Predicate};
use super::number::{Kind, Type};
use super::operation::{Destination, Field, Function, Operation, Source, Unused};
use super::syntax::Line;
use super::wave::{EXEC, Place, VCC};
use super::{Gpu, Result, Target, float, packed};

const ENCODINGS: [&str; 5] = ["_e64_dpp", "_e32", "_e64", "_sdwa", "_dpp"];

const REVERSED: [&str; 5] = ["subrev", "subbrev", "lshlrev", "lshrrev", "ashrrev"];

/// Those whose integer result `clamp` saturates.
const SATURATING: &[&str] = &["add", "add_nc", "sub", "sub_nc", "mad", "mul", "sad"];

/// What an opcode does, and how its operands are written.
pub struct Opcode {
    pub function: Function,
    pub result: Type,
    pub sources: Vec<Type>,
    pub can_clamp: bool,
    always_flushes: bool,
    /// The first two sources change places, as in `v_subrev` and `v_lshlrev`.
    is_reversed: bool,
    /// The result is also the third source, as in `v_fmac`.
    accumulates: bool,
    /// The second operand is a lane mask that gets a carry.
    writes_flag: bool,
    /// The third source is a lane mask.
    reads_flag: bool,
}

impl Opcode {
    pub fn named(name: &str) -> Option<Self> {
        let (written, result, of) = Type::split_opcode(name)?;
        let byte_pair = integer::byte_pair_formula(name);
        let (result, of) = if byte_pair.is_some() { (Type::U16, Type::I32) } else { (result, of) };
        let is_reversed = REVERSED.iter().any(|stem| written.starts_with(stem));
        let unreversed = if is_reversed { written.replace("rev", "") } else { written.to_owned() };
        let stem = match unreversed.as_str() {
            "fmac" | "fmaak" | "fmamk" => "fma",
            "fma_legacy" if of.bits == 16 => "fma",
            "mac" | "madak" | "madmk" => "mad",
            "mad_legacy" if of.bits == 16 => "mad",
            "div_fixup_legacy" => "div_fixup",
            "add_co" => "add",
            "sub_co" => "sub",
            "addc_co" => "addc",
            "subb_co" => "subb",
            other => other,
        };
        let (count, function) = match stem {
            "div_scale" => (3, Function::DivScale),
            "div_fmas" => (3, Function::DivFmas),
            "bitop3" => (3, Function::Bitop3(0)),
            "mbcnt_lo" => (2, Function::Mbcnt(0)),
            "mbcnt_hi" => (2, Function::Mbcnt(32)),
            _ if result.is_float() || of.is_float() || stem == "cvt" => {
                float::formula(stem).map(|(count, formula)| (count, Function::Float(formula)))?
            }
            _ => byte_pair
                .or(integer::formula(stem))
                .map(|(count, formula)| (count, Function::Integer(formula, of)))?,
        };
        let result = if stem == "sad" || stem == "lerp" { Type::U32 } else { result };
        // A widening multiply-add's third source is as wide as its result, which for `u24` has 32 bits.
        let mut sources = [of, of, result][..count].to_vec();
        match stem {
            "ldexp" => sources[1] = Type { kind: Kind::Signed, bits: of.bits.min(32) },
            "ashr_pk" => sources[2] = of,
            "trig_preop" => sources[1] = Type::U32,
            "lshl" | "lshr" | "ashr" | "lshl_add" if of.bits == 64 => sources[1] = Type::U32,
            "sad" | "lerp" => sources.fill(Type::U32),
            _ => {}
        }
        Some(Self {
            function,
            result,
            sources,
            can_clamp: result.is_float() || of.is_float() || SATURATING.contains(&stem),
            always_flushes: of == Type::F32 && float::always_flushes(stem),
            is_reversed,
            accumulates: written == "fmac" || written == "mac",
            writes_flag: written.contains("_co") || stem == "div_scale" || stem == "mad" && result.bits == 64,
            reads_flag: ["addc", "subb", "add_co_ci", "sub_co_ci", "cndmask"].contains(&stem),
        })
    }

    /// Puts the types in the order in which the operands are written, or the operands in the formula's.
    pub fn reorder<T>(&self, sources: &mut [T]) {
        if self.is_reversed {
            sources.swap(0, 1);
        }
    }
}

fn sdwa_field(name: &str) -> Option<Field> {
    match name.split_once('_') {
        Some(("BYTE", index)) => Some(Field { first: 8 * index.parse::<u32>().ok()?, width: 8 }),
        Some(("WORD", index)) => Some(Field { first: 16 * index.parse::<u32>().ok()?, width: 16 }),
        None if name == "DWORD" => Some(Field { first: 0, width: 32 }),
        _ => None,
    }
}

pub fn half(is_high: bool) -> Field {
    Field { first: if is_high { 16 } else { 0 }, width: 16 }
}

/// The next operand, as the source with this number. `op_sel` chooses a 16-bit source's high half.
pub fn source(line: &mut Line, number: usize, of: Type, op_sel: bool) -> Result<Source> {
    let operand = line.operand()?;
    let mut source = Source::whole(operand.place(of)?, of);
    (source.abs, source.neg, source.sext) = (operand.abs, operand.neg, operand.sext);
    if let Some(field) = line.setting(["src0_sel", "src1_sel", "src2_sel"][number], sdwa_field) {
        source.field = field;
    } else if op_sel || operand.half.is_some() {
        source.field = half(op_sel || operand.half == Some(16));
    }
    // These select bits, so their float modifiers work on any type.
    let takes_float_modifiers =
        of.is_float() || line.mnemonic.contains("cndmask") || line.mnemonic.contains("mov");
    if (source.abs || source.neg) && !takes_float_modifiers {
        return Err("unknown float modifier on an integer".into());
    }
    Ok(source)
}

/// The next operand, as a result. A 16-bit one leaves the rest of its register as `unused` says.
pub fn destination(line: &mut Line, of: Type, op_sel: bool, unused: Unused) -> Result<Destination> {
    let operand = line.operand()?;
    let place = operand.place(of)?;
    if let Some(field) = line.setting("dst_sel", sdwa_field) {
        let unused = line.setting("dst_unused", |name| match name {
            "UNUSED_PAD" => Some(Unused::Pad),
            "UNUSED_SEXT" => Some(Unused::Sext),
            "UNUSED_PRESERVE" => Some(Unused::Preserve),
            _ => None,
        });
        return Ok(Destination { place, of, field, unused: unused.ok_or("unknown dst_unused")? });
    }
    if of.bits == 16 {
        return Ok(Destination { place, of, field: half(op_sel || operand.half == Some(16)), unused });
    }
    if op_sel {
        return Err("unknown op_sel on a wide result".into());
    }
    Ok(Destination { place, of, field: Field { first: 0, width: 64 }, unused: Unused::Pad })
}

pub fn decode(line: &mut Line, target: Target) -> Result<Vec<Operation>> {
    let name = line.mnemonic.strip_prefix("v_").ok_or_else(|| line.unknown_opcode())?;
    let name = name.strip_prefix("dual_").unwrap_or(name);
    let name = ENCODINGS.iter().find_map(|encoding| name.strip_suffix(encoding)).unwrap_or(name);
    let mut operations = if let Some(operations) = packed::decode(line, name)? {
        operations
    } else if let Some((kind @ ("cmp" | "cmpx"), rest)) = name.split_once('_') {
        vec![comparison(line, rest, kind == "cmpx", target)?]
    } else if let Some(index) = name.strip_prefix("cvt_f32_ubyte") {
        let mut operation = arithmetic(line, "cvt_f32_u32", target)?;
        operation.function = Function::Float(match index {
            "0" => |s| (s.a as u32 & 0xff).into(),
            "1" => |s| (s.a as u32 >> 8 & 0xff).into(),
            "2" => |s| (s.a as u32 >> 16 & 0xff).into(),
            "3" => |s| (s.a as u32 >> 24).into(),
            _ => return Err(line.unknown_opcode()),
        });
        vec![operation]
    } else {
        moves(line, name, target)?
    };
    if line.mnemonic.ends_with("_dpp") {
        let dpp = Dpp::decode(line)?;
        for operation in &mut operations {
            operation.dpp = Some(Box::new(dpp.clone()));
        }
    }
    Ok(operations)
}

/// The moves that have names of their own, and then everything else.
fn moves(line: &mut Line, name: &str, target: Target) -> Result<Vec<Operation>> {
    let (name, relative) = match name {
        "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => ("mov_b32", 0),
        "movrels_b32" => ("mov_b32", 0b0001),
        "movreld_b32" => ("mov_b32", 0b1000),
        "movrelsd_b32" => ("mov_b32", 0b1001),
        "swap_b32" | "swap_b16" => {
            let forth = arithmetic(line, &name.replace("swap", "mov"), target)?;
            let mut back = forth.clone();
            (back.result.place, back.result.field) = (forth.sources[0].place, forth.sources[0].field);
            (back.sources[0].place, back.sources[0].field) = (forth.result.place, forth.result.field);
            return Ok(vec![forth, back]);
        }
        _ => (name, 0),
    };
    Ok(vec![Operation { relative, ..arithmetic(line, name, target)? }])
}

fn arithmetic(line: &mut Line, name: &str, target: Target) -> Result<Operation> {
    let opcode = Opcode::named(name).ok_or_else(|| line.unknown_opcode())?;
    let written = opcode.sources.len() - usize::from(opcode.reads_flag || opcode.accumulates);
    let op_sel = line.list("op_sel").unwrap_or_default();
    // The result's bit comes last, even where a source is not written.
    let (result_is_high, source_is_high) =
        op_sel.split_last().map_or((false, &[][..]), |(last, rest)| (*last == 1, rest));

    // Before GFX10, only the 16-bit opcodes that came with `op_sel` keep the other half of the register.
    let has_op_sel =
        opcode.sources.len() == 3 && !name.contains("legacy") || ["add_i16", "sub_i16"].contains(&name);
    let unused = if target.gpu == Gpu::Gfx11 || has_op_sel { Unused::Preserve } else { Unused::Pad };
    let result = destination(line, opcode.result, result_is_high, unused)?;
    let mut flags = Vec::new();
    if opcode.writes_flag {
        flags.push(line.lane_mask(target.lanes)?);
    }

    let mut types = opcode.sources.clone();
    opcode.reorder(&mut types);
    let mut sources = Vec::new();
    for (number, &of) in types[..written].iter().enumerate() {
        sources.push(source(line, number, of, source_is_high.get(number) == Some(&1))?);
    }
    if opcode.accumulates {
        sources.push(Source { field: result.field, ..Source::whole(result.place, result.of) });
    }
    if opcode.reads_flag {
        let is_dual = line.mnemonic.starts_with("v_dual_");
        let mask = if is_dual { Place::Sgpr(VCC) } else { line.lane_mask(target.lanes)? };
        let field = Field { first: 0, width: 1 };
        sources.push(Source { field, is_lane_mask: true, ..Source::whole(mask, Type::U32) });
    }

    opcode.reorder(&mut sources);

    let mut operation = Operation::new(opcode.function, &sources, result);
    if let Function::Bitop3(table) = &mut operation.function {
        *table = line.number("bitop3").unwrap_or(0) as u8;
    }
    operation.first_written = opcode.is_reversed.into();
    operation.flags = flags;
    operation.always_flushes = opcode.always_flushes;
    operation.clamp = opcode.can_clamp && line.flag("clamp");
    if opcode.result.is_float() {
        for (modifier, factor) in [("mul:2", 2.0), ("mul:4", 4.0), ("div:2", 0.5)] {
            if line.flag(modifier) {
                operation.omod = factor;
            }
        }
    }
    Ok(operation)
}

fn comparison(line: &mut Line, name: &str, writes_exec: bool, target: Target) -> Result<Operation> {
    let (predicate, _, of) = Type::split_opcode(name).ok_or_else(|| line.unknown_opcode())?;
    let (function, second) = match Predicate::named(predicate) {
        Some(predicate) => (Function::Compare(predicate), of),
        None if predicate == "class" => (Function::Class, Type::U32),
        None => return Err(line.unknown_opcode()),
    };
    let mut flags = Vec::new();
    if !writes_exec || target.gpu != Gpu::Gfx11 {
        flags.push(line.lane_mask(target.lanes)?);
    }
    if writes_exec {
        flags.push(if target.lanes == 32 { Place::Sgpr(EXEC) } else { Place::SgprPair(EXEC) });
    }
    let op_sel = line.switches("op_sel").unwrap_or_default();
    let sources = [source(line, 0, of, op_sel[0])?, source(line, 1, second, op_sel[1])?];
    let nowhere = Destination { place: Place::Constant(0), of, field: half(false), unused: Unused::Pad };
    Ok(Operation { flags, ..Operation::new(function, &sources, nowhere) })
}
