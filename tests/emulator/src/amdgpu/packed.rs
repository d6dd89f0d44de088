//! Decodes the instructions that work on several values in one register: VOP3P, dot products, and
//! the conversions that pack their results.

use super::number::{Kind, Type};
use super::operation::{Destination, Field, Function, Operation, Source, Unused};
use super::syntax::{Line, Value};
use super::valu::{Opcode, destination, half, source};
use super::wave::Place;
use super::{Result, float, integer};

pub fn decode(line: &mut Line, name: &str) -> Result<Option<Vec<Operation>>> {
    let copy = |of| Function::Integer(|s| s.a, of);
    let i16 = Type { kind: Kind::Signed, bits: 16 };
    Ok(Some(match name {
        "pack_b32_f16" => pack(line, Function::Float(|s| s.a), Type::F16, Type::F16)?,
        "cvt_pkrtz_f16_f32" | "cvt_pk_rtz_f16_f32" => {
            pack(line, Function::Float(float::truncate_to_half), Type::F16, Type::F32)?
        }
        "cvt_pk_f16_f32" => pack(line, Function::Float(|s| s.a), Type::F16, Type::F32)?,
        "cvt_pk_bf16_f32" => {
            let round = Function::Integer(|s| float::round_to_bfloat(s.a as u32).into(), Type::U32);
            pack(line, round, Type::U16, Type::F32)?
        }
        "cvt_pk_u16_u32" => pack(line, copy(Type::U32), Type::U16, Type::U32)?,
        "cvt_pk_i16_i32" => pack(line, copy(Type::I32), i16, Type::I32)?,
        "cvt_pk_u16_f32" => pack(line, Function::Float(|s| s.a), Type::U16, Type::F32)?,
        "cvt_pk_i16_f32" => pack(line, Function::Float(|s| s.a), i16, Type::F32)?,
        "fma_mix_f32" => vec![mix(line, Type::F32, false)?],
        "fma_mixlo_f16" => vec![mix(line, Type::F16, false)?],
        "fma_mixhi_f16" => vec![mix(line, Type::F16, true)?],
        "pk_mov_b32" => move_pair(line)?,
        _ if name.starts_with("pk_") => elementwise(line, &name[3..])?,
        _ if name.starts_with("dot") => vec![dot_product(line, name)?],
        _ => return Ok(None),
    }))
}

/// Converts each of two sources into one half of the result.
fn pack(line: &mut Line, function: Function, to: Type, from: Type) -> Result<Vec<Operation>> {
    let op_sel = if from.bits == 16 { line.switches("op_sel").unwrap_or_default() } else { [false; 4] };
    let place = line.place(Type::U32)?;
    let mut operations = Vec::new();
    for (number, &is_high) in op_sel[..2].iter().enumerate() {
        let result = Destination { place, of: to, field: half(number == 1), unused: Unused::Preserve };
        let operation = Operation::new(function, &[source(line, number, from, is_high)?], result);
        operations.push(Operation { clamp: !to.is_float(), ..operation });
    }
    Ok(operations)
}

/// An `f32` multiply-add, each of whose sources is an `f32` or either half of a register.
fn mix(line: &mut Line, result: Type, is_high: bool) -> Result<Operation> {
    let [op_sel, is_half] = ["op_sel", "op_sel_hi"].map(|name| line.switches(name).unwrap_or_default());
    let result = destination(line, result, is_high, Unused::Preserve)?;
    let mut sources = Vec::new();
    for number in 0..3 {
        let of = if is_half[number] { Type::F16 } else { Type::F32 };
        sources.push(source(line, number, of, is_half[number] && op_sel[number])?);
    }
    let function = Function::Float(|s| Type::F32.real(Type::F32.round(s.fma())));
    Ok(Operation { clamp: line.flag("clamp"), ..Operation::new(function, &sources, result) })
}

/// The next operand, which holds two values of this type.
fn pair(line: &mut Line, of: Type) -> Result<Place> {
    let operand = line.plain()?;
    let is_register = matches!(operand.value, Value::Sgprs { .. } | Value::Vgprs { .. });
    operand.place(if is_register && of.bits == 32 { Type::U64 } else { of })
}

fn element(of: Type, is_high: bool) -> Field {
    Field { first: if is_high { of.bits } else { 0 }, width: of.bits }
}

fn move_pair(line: &mut Line) -> Result<Vec<Operation>> {
    let (of, op_sel) = (Type::U32, line.switches("op_sel").unwrap_or_default());
    // Each half of the result has a source of its own, so `op_sel_hi` chooses nothing.
    line.switches("op_sel_hi");
    let place = pair(line, of)?;
    let mut operations = Vec::new();
    for (number, &is_high) in op_sel[..2].iter().enumerate() {
        let source = Source { field: element(of, is_high), ..Source::whole(pair(line, of)?, of) };
        let result = Destination { place, of, field: element(of, number == 1), unused: Unused::Preserve };
        operations.push(Operation::new(Function::Integer(|s| s.a, of), &[source], result));
    }
    Ok(operations)
}

fn elementwise(line: &mut Line, name: &str) -> Result<Vec<Operation>> {
    let opcode = Opcode::named(name).ok_or_else(|| line.unknown_opcode())?;
    let (of, clamp) = (opcode.result, opcode.can_clamp && line.flag("clamp"));
    let place = pair(line, of)?;
    let mut places = Vec::new();
    for number in 0..opcode.sources.len() {
        places.push(if name == "fmac_f16" && number == 2 { place } else { pair(line, of)? });
    }
    let mut operations = Vec::new();
    for (is_high, op_sel, neg) in [(false, "op_sel", "neg_lo"), (true, "op_sel_hi", "neg_hi")] {
        let op_sel = line.switches(op_sel).unwrap_or([is_high; 4]);
        let neg = if of.is_float() { line.switches(neg).unwrap_or_default() } else { [false; 4] };
        let mut sources = Vec::new();
        for (number, &place) in places.iter().enumerate() {
            sources.push(Source {
                field: element(of, op_sel[number]),
                neg: neg[number],
                ..Source::whole(place, of)
            });
        }
        opcode.reorder(&mut sources);
        let result = Destination { place, of, field: element(of, is_high), unused: Unused::Preserve };
        operations.push(Operation { clamp, ..Operation::new(opcode.function, &sources, result) });
    }
    Ok(operations)
}

fn dot_product(line: &mut Line, name: &str) -> Result<Operation> {
    let unknown = line.unknown_opcode();
    let unsigned_name = name.replace("_iu", "_u");
    let (stem, result_type, of) = Type::split_opcode(&unsigned_name).ok_or(&unknown)?;
    let function = if result_type == Type::F32 && of == Type::F16 {
        Function::HalfDot
    } else if of.is_float() {
        return Err(unknown);
    } else if name.contains("_iu") {
        // Here `neg_lo` says which sources are signed.
        let [a, b, ..] = line.switches("neg_lo").unwrap_or_default();
        Function::Integer(integer::dot_formula([a, b]), of)
    } else {
        Function::Integer(integer::dot_formula([of.kind == Kind::Signed; 2]), of)
    };
    let result = destination(line, result_type, false, Unused::Pad)?;
    let constants_as = if of.is_float() { of } else { Type::U32 };
    let [a, b] =
        [line.place(constants_as)?, line.place(constants_as)?].map(|place| Source::whole(place, Type::U32));
    let accumulates = stem.ends_with('c');
    let c = Source::whole(if accumulates { result.place } else { line.place(result_type)? }, result_type);
    Ok(Operation { clamp: line.flag("clamp"), ..Operation::new(function, &[a, b, c], result) })
}
