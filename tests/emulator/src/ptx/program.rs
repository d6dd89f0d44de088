//! A PTX module, ready to run.

use super::arithmetic::{self, Opcode, Operation};
use super::memory::Space;
use super::numbers::Type;
use std::collections::HashMap;

/// The registers that every function starts with.
pub mod preset {
    pub const ZERO: usize = 0;
    pub const LOCALS: usize = 1;
    pub const PARAMETERS: usize = 2;
    /// For results that are not wanted.
    pub const SINK: usize = 3;
    pub const COUNT: usize = 4;
}

/// A function's address is this plus its number.
pub const FUNCTIONS: u64 = 1 << 56;

/// A register plus a constant, which covers numbers, names and addresses too.
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub register: usize,
    pub addend: u64,
    /// Of the variable that it names.
    pub size: usize,
}

pub enum Action {
    Compute(Operation),
    ReadSpecial(super::special::SpecialRegister),
    /// A `mov` between a register and a vector. Each part has this type.
    Pack(Type),
    Unpack(Type),
    Load(Option<Space>, Type),
    Store(Option<Space>, Type),
    Atomic(Option<Space>, Type, Operation),
    IsIn(Space),
    /// To the label in the operand.
    Jump,
    /// To the label that the first operand picks from the rest.
    Choose,
    Call,
    Return,
    Barrier,
    Exit,
    Nothing,
    /// A trap, or an instruction that is not known here.
    Fail,
}

pub struct Instruction {
    pub opcode: String,
    /// A predicate, and the value that it must have.
    pub guard: Option<(usize, bool)>,
    pub action: Action,
    pub results: Vec<Operand>,
    pub operands: Vec<Operand>,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub result: Option<Operand>,
    pub parameters: Vec<Operand>,
    /// Empty in a declaration.
    pub code: Vec<Instruction>,
    /// Each label's place in the code.
    pub labels: Vec<usize>,
    pub register_count: usize,
    pub local_bytes: usize,
    pub local_alignment: usize,
    pub parameter_bytes: usize,
}

#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    /// Each function's address, and each variable's generic one.
    pub addresses: HashMap<String, u64>,
}

impl Instruction {
    /// `groups` are the operands as commas part them, each a single one or a list.
    pub fn new(text: &str, guard: Option<(usize, bool)>, mut groups: Vec<Vec<Operand>>) -> Self {
        let opcode = Opcode(text.split('.').collect());
        let action = action(&opcode, &groups).unwrap_or(Action::Fail);
        let has_results = match action {
            Action::Store(..) | Action::Jump | Action::Choose | Action::Barrier => false,
            _ => !groups.is_empty() && opcode.0[0] != "red",
        };
        let results = if has_results { groups.remove(0) } else { Vec::new() };
        Self { opcode: text.to_owned(), guard, action, results, operands: groups.concat() }
    }
}

fn action(opcode: &Opcode, groups: &[Vec<Operand>]) -> Option<Action> {
    let (space, ty) = (opcode.find(Space::named), opcode.find(Type::named));
    let part = |group: &[Operand]| ty.map(|ty| Type { bits: ty.bits / group.len() as u32, ..ty });
    Some(match opcode.0[0] {
        "mov" if groups[0].len() > 1 => Action::Unpack(part(&groups[0])?),
        "mov" if groups[1].len() > 1 => Action::Pack(part(&groups[1])?),
        "ld" => Action::Load(space, ty?),
        "st" => Action::Store(space, ty?),
        "atom" | "red" => Action::Atomic(space, ty?, opcode.find(|name| arithmetic::decode(name, opcode))?),
        "cvta" => {
            let space = space?;
            Action::Compute(Box::new(move |[address, ..], _| space.convert(address)))
        }
        "isspacep" => Action::IsIn(space?),
        "bra" => Action::Jump,
        "brx" => Action::Choose,
        "call" => Action::Call,
        "ret" => Action::Return,
        "bar" | "barrier" if opcode.has("sync") => Action::Barrier,
        "exit" => Action::Exit,
        "fence" | "membar" => Action::Nothing,
        name => Action::Compute(arithmetic::decode(name, opcode)?),
    })
}
