//! A chain: a list of IR operations, each of which uses earlier ones.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub is_float: bool,
    /// Tells `bfloat` from `half`.
    pub is_bfloat: bool,
    /// Of one lane.
    pub bits: u32,
    /// 1 for a scalar.
    pub lanes: usize,
}

pub const fn int(bits: u32) -> Type {
    Type { is_float: false, is_bfloat: false, bits, lanes: 1 }
}

pub const fn float(bits: u32) -> Type {
    Type { is_float: true, ..int(bits) }
}

pub const BFLOAT: Type = Type { is_bfloat: true, ..float(16) };

impl Type {
    pub fn vector(self, lanes: usize) -> Self {
        Self { lanes, ..self }
    }

    pub fn scalar(self) -> Self {
        self.vector(1)
    }

    /// An integer type with as many lanes.
    pub fn with_integers(self, bits: u32) -> Self {
        int(bits).vector(self.lanes)
    }

    pub fn total_bits(self) -> u32 {
        self.bits * self.lanes as u32
    }

    pub fn bytes(self) -> usize {
        self.total_bits().div_ceil(8) as usize
    }

    /// Whether a kernel may load and store it. Compilers do not put other vectors in memory.
    pub fn fits_memory(self) -> bool {
        self.lanes == 1 || (self.bits >= 8 && self.bits.is_power_of_two())
    }

    pub fn mask(self) -> u128 {
        u128::MAX >> (128 - self.bits)
    }

    pub fn sign_bit(self) -> u128 {
        1 << (self.bits - 1)
    }

    pub fn signed(self, lane: u128) -> i128 {
        (lane << (128 - self.bits)) as i128 >> (128 - self.bits)
    }

    /// The little-endian bytes of a value, which is also what `bitcast` keeps.
    pub fn pack(self, value: &[u128]) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes()];
        for bit in 0..self.total_bits() as usize {
            let (lane, place) = (bit / self.bits as usize, bit % self.bits as usize);
            bytes[bit / 8] |= ((value[lane] >> place & 1) as u8) << (bit % 8);
        }
        bytes
    }

    pub fn unpack(self, bytes: &[u8]) -> Value {
        let mut value = vec![0; self.lanes];
        for bit in 0..self.total_bits() as usize {
            let (lane, place) = (bit / self.bits as usize, bit % self.bits as usize);
            value[lane] |= u128::from(bytes[bit / 8] >> (bit % 8) & 1) << place;
        }
        value
    }

    /// As in the name of an intrinsic.
    pub fn suffix(self) -> String {
        let letter = if self.is_float { 'f' } else { 'i' };
        let scalar = format!("{}{letter}{}", if self.is_bfloat { "b" } else { "" }, self.bits);
        if self.lanes == 1 { scalar } else { format!("v{}{scalar}", self.lanes) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (1, ..) if self.is_bfloat => write!(f, "bfloat"),
            (1, true, 16) => write!(f, "half"),
            (1, true, 32) => write!(f, "float"),
            (1, true, _) => write!(f, "double"),
            (1, false, bits) => write!(f, "i{bits}"),
            (lanes, ..) => write!(f, "<{lanes} x {}>", self.scalar()),
        }
    }
}

/// The bits of each lane.
pub type Value = Vec<u128>;

/// Names are LLVM's.
#[derive(Clone, PartialEq)]
pub enum Operation {
    /// A load. A uniform one reads the same address in every thread of a block.
    Input {
        is_uniform: bool,
    },
    Constant(Value),
    /// The opcode may be followed by a flag, as in `add nsw`.
    Binary(&'static str),
    FNeg,
    Cast(&'static str),
    ICmp(&'static str),
    FCmp(&'static str),
    Select,
    /// An intrinsic that works on each lane by itself.
    Intrinsic(&'static str),
    /// One field of `llvm.NAME.with.overflow`: the flag if the step's type is `i1`, or else the result.
    WithOverflow(&'static str),
    /// One field of `llvm.frexp`: the fraction if the step's type is a float, or else the exponent.
    Frexp,
    /// `llvm.vector.reduce.NAME`.
    Reduce(&'static str),
    ExtractElement,
    InsertElement,
    ShuffleVector(Vec<usize>),
    /// Puts a vector's lanes in an array on the stack, and loads from it at an index. The result's type is
    /// the index's unit, and need not be the lanes'.
    LoadFromArray,
    /// Like `insertelement`, by way of such an array.
    StoreToArray,
    /// `select` as a branch and a phi.
    Branch,
    /// Applies a binary operator to the first operand and the second, as often as the third says, plus one.
    Loop(&'static str),
    /// Stores a value to the stack and loads it again, as unoptimised code does.
    Variable,
    /// Passes a value to a function that is not inlined, and which returns it.
    Call,
}

#[derive(Clone, PartialEq)]
pub struct Step {
    pub operation: Operation,
    pub ty: Type,
    /// Positions of earlier steps.
    pub operands: Vec<usize>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Chain {
    pub steps: Vec<Step>,
    /// The steps whose values are stored.
    pub outputs: Vec<usize>,
}

impl Chain {
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(|&index| matches!(self.steps[index].operation, Operation::Input { .. }))
    }

    /// Whether a step has the same value in every thread of a block.
    pub fn is_uniform(&self, index: usize) -> bool {
        let mut uniform: Vec<bool> = Vec::new();
        for step in &self.steps[..=index] {
            let is_per_thread = step.operation == Operation::Input { is_uniform: false };
            uniform.push(!is_per_thread && step.operands.iter().all(|&operand| uniform[operand]));
        }
        uniform[index]
    }

    /// Whether a step's NaNs have known bits, because no arithmetic lies between it and the inputs.
    pub fn keeps_nan_bits(&self, index: usize) -> bool {
        let step = &self.steps[index];
        let copies_bits = match step.operation {
            _ if !step.ty.is_float => return true,
            Operation::Cast(name) | Operation::Intrinsic(name) => {
                ["bitcast", "fabs", "copysign"].contains(&name)
            }
            Operation::Binary(_) | Operation::Loop(_) | Operation::Frexp => false,
            _ => true,
        };
        copies_bits && step.operands.iter().all(|&operand| self.keeps_nan_bits(operand))
    }

    /// Removes the steps that no output needs, and returns the old positions of the others.
    pub fn remove_dead_steps(&mut self) -> Vec<usize> {
        let mut is_live = vec![false; self.steps.len()];
        for index in (0..self.steps.len()).rev() {
            is_live[index] |= self.outputs.contains(&index);
            for &operand in &self.steps[index].operands {
                is_live[operand] |= is_live[index];
            }
        }
        let kept: Vec<_> = (0..self.steps.len()).filter(|&index| is_live[index]).collect();
        self.steps = kept.iter().map(|&index| self.steps[index].clone()).collect();
        for position in self.steps.iter_mut().flat_map(|step| &mut step.operands).chain(&mut self.outputs) {
            *position = kept.binary_search(position).unwrap();
        }
        kept
    }
}
