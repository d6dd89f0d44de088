//! A PTX module, ready to run.

use super::arithmetic::Operation;
use super::barrier::Barrier;
use super::memory::Space;
use super::numbers::Type;
use super::special::SpecialRegister;
use super::warp::WarpOperation;
use std::collections::HashMap;

/// The registers that every function starts with.
pub mod preset {
    pub const ZERO: usize = 0;
    /// These three hold the addresses of a function's layouts.
    pub const LOCALS: usize = 1;
    pub const PARAMETERS: usize = 2;
    pub const ARGUMENTS: usize = 3;
    /// For results that are not wanted.
    pub const SINK: usize = 4;
    pub const COUNT: usize = 5;
}

/// A function's address is this plus its number.
pub const FUNCTIONS: u64 = 1 << 56;

/// A register plus a constant, which covers numbers, names and addresses too. A predicate is the lowest
/// bit, so adding one negates it. A `.b128` register is two operands.
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub register: usize,
    pub addend: u64,
    /// Of the variable that it names.
    pub size: usize,
}

impl Operand {
    pub fn constant(addend: u64) -> Self {
        Self { addend, ..Self::default() }
    }

    pub fn register(register: usize) -> Self {
        Self { register, ..Self::default() }
    }
}

/// Where there is no space, the address is generic.
pub enum Action {
    Compute(Operation),
    ReadSpecial(SpecialRegister),
    /// A `mov` of this many bits, with a vector on either side.
    Repack(u32),
    Load(Option<Space>, Type),
    Store(Option<Space>, Type),
    Atomic {
        space: Option<Space>,
        size: usize,
        on_global: Operation,
        on_shared: Operation,
    },
    /// `atom.exch.b128`, or with one more operand `atom.cas.b128`.
    WideAtomic(Option<Space>),
    IsIn(Space),
    Alloca,
    StackSave,
    StackRestore,
    /// To the label in the operand.
    Branch,
    /// To the label that the first operand picks from the rest.
    IndexedBranch,
    Call,
    Return,
    Exit,
    Barrier(Barrier),
    Warp(WarpOperation),
    Nothing,
    /// A trap, or an instruction that is not known here.
    Fail(String),
}

pub struct Instruction {
    pub opcode: String,
    pub line: usize,
    pub guard: Option<Operand>,
    pub action: Action,
    pub results: Vec<Operand>,
    pub operands: Vec<Operand>,
    /// Whether it may touch memory that another thread writes.
    pub may_race: bool,
}

/// Variables that lie together in one object.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub bytes: usize,
    pub alignment: usize,
}

impl Layout {
    /// Returns the variable's offset.
    pub fn append(&mut self, bytes: usize, alignment: usize) -> usize {
        let start = self.bytes.next_multiple_of(alignment);
        self.cover(Self { bytes: start + bytes, alignment });
        start
    }

    pub fn cover(&mut self, other: Self) {
        *self = Self { bytes: self.bytes.max(other.bytes), alignment: self.alignment.max(other.alignment) };
    }
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub maxntid: Option<[u32; 3]>,
    pub reqntid: Option<[u32; 3]>,
    pub result: Option<Operand>,
    pub parameters: Vec<Operand>,
    /// Empty in a declaration.
    pub code: Vec<Instruction>,
    /// Each label's place in the code.
    pub labels: Vec<usize>,
    pub register_count: usize,
    pub locals: Layout,
    /// The `.param` variables of the calls that it makes, and of the one to it.
    pub call_parameters: Layout,
    /// A kernel's parameters, which all threads share and none may write.
    pub arguments: Layout,
}

#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    /// Each function's address, and each module-level variable's generic one.
    pub addresses: HashMap<String, u64>,
    /// The generic addresses of those with a size, in functions too.
    pub shared_variables: Vec<u64>,
    pub dynamic_shared_alignment: usize,
    /// From sm_70, the threads of a warp can wait for each other at different instructions.
    pub has_independent_threads: bool,
}

impl Program {
    pub fn function_at(&self, address: u64) -> Result<&Function, String> {
        match self.functions.get(address.wrapping_sub(FUNCTIONS) as usize) {
            Some(function) if function.code.is_empty() => Err(format!("`{}` has no body", function.name)),
            Some(function) if function.is_kernel => Err(format!("`{}` is a kernel", function.name)),
            found => found.ok_or_else(|| format!("{address:#x} is not a function")),
        }
    }

    pub fn kernel(&self, name: &str) -> Result<&Function, String> {
        let found = self.functions.iter().find(|function| function.is_kernel && function.name == name);
        found.ok_or_else(|| format!("there is no kernel `{name}`"))
    }
}
