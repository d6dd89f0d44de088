//! Parses one line of LLVM's disassembly. A decoder takes what it understands from the line, and
//! whatever is left over is an error.

use super::Result;
use super::memory::{PRIVATE_BASE, SHARED_BASE};
use super::number::{Kind, Type, ones, sign_extend};
use super::wave::{EXEC, FIRST_AGPR, FLAT_SCRATCH, M0, Place, VCC};
use std::collections::VecDeque;

/// How many registers of each file a wave has, or an instruction needs.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub sgprs: usize,
    pub vgprs: usize,
    pub agprs: usize,
}

impl Registers {
    #[inline]
    pub fn check_against(self, limits: Self) -> Result<()> {
        for (file, letter, needed, limit) in [
            ("SGPR", 's', self.sgprs, limits.sgprs),
            ("VGPR", 'v', self.vgprs, limits.vgprs),
            ("AGPR", 'a', self.agprs, limits.agprs),
        ] {
            if needed > limit {
                let last = needed - 1;
                return Err(format!(
                    "{file} overrun: {letter}{last} is used, but the kernel has {limit} {file}s"
                ));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Sgprs {
        first: usize,
        count: usize,
    },
    Vgprs {
        first: usize,
        count: usize,
    },
    Integer(i64),
    Float(f64),
    Literal(u64),
    Aperture(u64),
    Scc,
    /// `null` or `off`.
    Absent,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub value: Value,
    /// The first bit of a true16 register: 0 for `.l`, and 16 for `.h`.
    pub half: Option<u32>,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
}

impl Operand {
    /// Where an operand of this type is. A constant's bits depend on the type.
    pub fn place(&self, of: Type) -> Result<Place> {
        let is_wide = of.bits == 64;
        Ok(match self.value {
            Value::Sgprs { first, count: 1 } if !is_wide => Place::Sgpr(first),
            Value::Sgprs { first, count: 2 } if is_wide => Place::SgprPair(first),
            Value::Vgprs { first, count: 1 } if !is_wide => Place::Vgpr(first),
            Value::Vgprs { first, count: 2 } if is_wide => Place::VgprPair(first),
            Value::Sgprs { .. } | Value::Vgprs { .. } => return Err("an operand has an unknown width".into()),
            Value::Integer(value) => Place::Constant(value as u64 & ones(of.bits.max(32))),
            Value::Float(value) if is_wide => Place::Constant(value.to_bits()),
            Value::Float(value) if of == Type::F16 => Place::Constant(of.round(value)),
            Value::Float(value) => Place::Constant(Type::F32.round(value)),
            Value::Literal(bits) if bits > ones(32) => Place::Constant(bits),
            Value::Literal(bits) if of == Type::F64 => Place::Constant(bits << 32),
            Value::Literal(bits) if is_wide && of.kind == Kind::Signed => {
                Place::Constant(sign_extend(bits, 32) as u64)
            }
            Value::Literal(bits) => Place::Constant(bits),
            Value::Aperture(address) => Place::Constant(address & ones(of.bits)),
            Value::Scc => Place::Scc,
            Value::Absent => Place::Constant(0),
        })
    }
}

pub struct Line<'a> {
    pub mnemonic: &'a str,
    pub operands: VecDeque<Operand>,
    modifiers: Vec<&'a str>,
}

pub fn parse_integer(word: &str) -> Option<i64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?,
        None => digits.parse().ok()?,
    };
    Some(sign * magnitude as i64)
}

/// What is inside `name(...)`.
pub fn call_of<'a>(name: &str, word: &'a str) -> Option<&'a str> {
    word.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

fn parse_register(word: &str, needed: &mut Registers) -> Option<Value> {
    let (file, numbers) = word.split_at_checked(1)?;
    let (first, last) = match numbers.strip_prefix('[') {
        Some(range) => range.strip_suffix(']')?.split_once(':')?,
        None => (numbers, numbers),
    };
    let (first, end) = (first.parse::<usize>().ok()?, last.parse::<usize>().ok()? + 1);
    let count = end - first;
    let (most, value) = match file {
        "s" => (&mut needed.sgprs, Value::Sgprs { first, count }),
        "v" => (&mut needed.vgprs, Value::Vgprs { first, count }),
        "a" => (&mut needed.agprs, Value::Vgprs { first: FIRST_AGPR + first, count }),
        _ => return None,
    };
    *most = end.max(*most);
    Some(value)
}

fn parse_value(word: &str, needed: &mut Registers) -> Option<Value> {
    if let Some(register) = parse_register(word, needed) {
        return Some(register);
    }
    for (name, first) in [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)] {
        match word.strip_prefix(name) {
            Some("") => return Some(Value::Sgprs { first, count: 2 }),
            Some("_lo") => return Some(Value::Sgprs { first, count: 1 }),
            Some("_hi") => return Some(Value::Sgprs { first: first + 1, count: 1 }),
            _ => {}
        }
    }
    Some(match word {
        "m0" => Value::Sgprs { first: M0, count: 1 },
        "null" | "off" => Value::Absent,
        "src_scc" => Value::Scc,
        "src_shared_base" => Value::Aperture(SHARED_BASE),
        "src_private_base" => Value::Aperture(PRIVATE_BASE),
        // 1/(2π), whose 64-bit form is not the nearest double.
        "0.15915494" | "0.15915494309189532" => Value::Float(f64::from_bits(0x3fc4_5f30_6dc9_c882)),
        _ if word.starts_with("0x") => Value::Literal(parse_integer(word)? as u64),
        _ if word.starts_with("lit(") => Value::Literal(parse_integer(call_of("lit", word)?)? as u64),
        _ if word.contains('.') => Value::Float(word.parse().ok()?),
        _ => Value::Integer(parse_integer(word)?),
    })
}

fn parse_operand(mut word: &str, needed: &mut Registers) -> Option<Operand> {
    let mut operand = Operand { value: Value::Absent, half: None, neg: false, abs: false, sext: false };
    if let Some(inner) = call_of("sext", word) {
        (operand.sext, word) = (true, inner);
    }
    let after_minus = word.strip_prefix('-').filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
    if let Some(inner) = after_minus.or(call_of("neg", word)) {
        (operand.neg, word) = (true, inner);
    }
    if let Some(inner) = word.strip_prefix('|') {
        (operand.abs, word) = (true, inner.strip_suffix('|')?);
    }
    for (suffix, first_bit) in [(".l", 0), (".h", 16)] {
        if let Some(register) = word.strip_suffix(suffix) {
            (operand.half, word) = (Some(first_bit), register);
        }
    }
    operand.value = parse_value(word, needed)?;
    Some(operand)
}

impl<'a> Line<'a> {
    /// Raises `needed` to cover the registers that the line names.
    pub fn parse(text: &'a str, needed: &mut Registers) -> Self {
        let mut depth = 0;
        let words = text.split(|character| {
            match character {
                '(' | '[' => depth += 1,
                ')' | ']' => depth -= 1,
                _ => {}
            }
            depth == 0 && (character == ' ' || character == ',')
        });
        let mut words = words.filter(|word| !word.is_empty());
        let mnemonic = words.next().unwrap_or_default();
        let mut line = Self { mnemonic, operands: VecDeque::new(), modifiers: Vec::new() };
        for word in words {
            match parse_operand(word, needed) {
                Some(operand) => line.operands.push_back(operand),
                None => line.modifiers.push(word),
            }
        }
        line
    }

    pub fn unknown_opcode(&self) -> String {
        format!("unknown instruction {}", self.mnemonic)
    }

    pub fn operand(&mut self) -> Result<Operand> {
        self.operands.pop_front().ok_or_else(|| match self.modifiers.first() {
            Some(word) => format!("unknown operand {word}"),
            None => "an operand is missing".into(),
        })
    }

    /// The next operand, which must have no source modifiers.
    pub fn plain(&mut self) -> Result<Operand> {
        let operand = self.operand()?;
        if operand.neg || operand.abs || operand.sext || operand.half.is_some() {
            return Err("unknown source modifier".into());
        }
        Ok(operand)
    }

    pub fn place(&mut self, of: Type) -> Result<Place> {
        self.plain()?.place(of)
    }

    /// An operand with one bit for each lane.
    pub fn lane_mask(&mut self, lanes: usize) -> Result<Place> {
        self.place(if lanes == 32 { Type::U32 } else { Type::U64 })
    }

    /// The first of exactly `dwords` vector registers.
    pub fn vgprs(&mut self, dwords: usize) -> Result<usize> {
        match self.plain()?.value {
            Value::Vgprs { first, count } if count == dwords => Ok(first),
            _ => Err(format!("an operand is not {dwords} VGPRs")),
        }
    }

    pub fn sgprs(&mut self, dwords: usize) -> Result<usize> {
        match self.plain()?.value {
            Value::Sgprs { first, count } if count == dwords => Ok(first),
            _ => Err(format!("an operand is not {dwords} SGPRs")),
        }
    }

    pub fn immediate(&mut self) -> Result<u64> {
        match self.place(Type::U32)? {
            Place::Constant(value) => Ok(value),
            _ => Err("an operand is not a constant".into()),
        }
    }

    /// Takes the first modifier that `read` understands.
    pub fn take<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        for (index, word) in self.modifiers.iter().enumerate() {
            if let Some(value) = read(word) {
                self.modifiers.remove(index);
                return Some(value);
            }
        }
        None
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take(|word| word.strip_prefix(name).filter(|rest| rest.is_empty())).is_some()
    }

    /// Takes `name:VALUE`, if `read` understands the value.
    pub fn setting<T>(&mut self, name: &str, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        self.take(|word| read(word.strip_prefix(name)?.strip_prefix(':')?))
    }

    pub fn number(&mut self, name: &str) -> Option<i64> {
        self.setting(name, parse_integer)
    }

    /// Takes `name:[1,0,2]`.
    pub fn list(&mut self, name: &str) -> Option<Vec<usize>> {
        self.setting(name, |list| {
            list.strip_prefix('[')?.strip_suffix(']')?.split(',').map(|item| item.parse().ok()).collect()
        })
    }

    /// Takes `name:[1,0,1]`, for up to three sources and a result.
    pub fn switches(&mut self, name: &str) -> Option<[bool; 4]> {
        let list = self.list(name)?;
        Some(std::array::from_fn(|index| list.get(index) == Some(&1)))
    }

    /// Takes the modifiers that only say how caches are used.
    pub fn skip_cache_policy(&mut self) {
        for name in ["glc", "slc", "dlc", "scc", "sc0", "sc1", "nt"] {
            self.flag(name);
        }
    }

    /// Takes all that is left, for an instruction that only affects timing.
    pub fn skip_rest(&mut self) {
        self.operands.clear();
        self.modifiers.clear();
    }

    pub fn finish(self) -> Result<()> {
        match (self.modifiers.first(), self.operands.len()) {
            (Some(word), _) => Err(format!("unknown modifier {word}")),
            (None, 0) => Ok(()),
            (None, _) => Err("unknown extra operand".into()),
        }
    }
}
