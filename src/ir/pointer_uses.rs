//! What a program does with a pointer, and with the pointers that it derives from it.

use super::walk;
use crate::llvm::{Instruction, Opcode, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Load,
    Store,
    /// An `atomicrmw` or a `cmpxchg`.
    Update,
    /// It is the source of an `llvm.memcpy` or `llvm.memmove`.
    CopyFrom,
    /// It is the destination of one of those, or of an `llvm.memset`.
    CopyTo,
    /// `llvm.lifetime.start` or `llvm.lifetime.end`.
    Lifetime,
    /// Anything else, which may let the pointer escape.
    Other,
}

impl Access {
    pub fn writes(self) -> bool {
        matches!(self, Self::Store | Self::Update | Self::CopyTo)
    }

    fn of<'m>(instruction: Instruction<'m>, pointer: Value<'m>) -> Self {
        let mut positions = (0..).zip(instruction.operands()).filter(|(_, operand)| *operand == pointer);
        let (Some((index, _)), None) = (positions.next(), positions.next()) else { return Self::Other };
        match (instruction.opcode(), index, instruction.as_call()) {
            (Opcode::Load, ..) => Self::Load,
            (Opcode::Store, 1, _) => Self::Store,
            (Opcode::AtomicRMW | Opcode::AtomicCmpXchg, 0, _) => Self::Update,
            (_, 0, Some(call)) if super::is_memory_intrinsic(call) => Self::CopyTo,
            (_, 1, Some(call)) if super::is_memory_intrinsic(call) => Self::CopyFrom,
            (.., Some(call)) if call.intrinsic().is_some_and(|name| name.starts_with("lifetime.")) => {
                Self::Lifetime
            }
            _ => Self::Other,
        }
    }
}

pub struct PointerUse<'m> {
    pub instruction: Instruction<'m>,
    /// The operand: the first pointer, or one derived from it.
    pub pointer: Value<'m>,
    pub access: Access,
    /// In bytes from the first pointer, if that is constant.
    pub offset: Option<u64>,
}

impl PointerUse<'_> {
    pub fn is_volatile(&self) -> bool {
        match self.access {
            Access::CopyFrom | Access::CopyTo => !self.instruction.operand(3).is_zero(),
            _ => self.instruction.is_volatile(),
        }
    }

    /// Whether it is neither volatile nor atomic.
    pub fn is_simple(&self) -> bool {
        !self.is_volatile() && !self.instruction.is_atomic()
    }
}

/// The instructions that use `root`, or a pointer derived from it by the operations in `through`.
pub fn of<'m>(root: Value<'m>, through: &[Opcode]) -> Vec<PointerUse<'m>> {
    let derives = |user: &Value| through.contains(&user.operation());
    let mut offsets = FxHashMap::<Value, Option<u64>>::default();
    let mut uses = Vec::new();
    for (pointer, base) in walk::breadth_first([root], |pointer| pointer.users().into_iter().filter(derives))
    {
        let offset = match (base, pointer.operation()) {
            (None, _) => Some(0),
            (Some(base), Opcode::AddrSpaceCast) => offsets[&base],
            (Some(base), _) => {
                offsets[&base].zip(pointer.byte_offset()).and_then(|(at, step)| at.checked_add(step))
            }
        };
        offsets.insert(pointer, offset);
        for instruction in
            pointer.users().into_iter().filter(|user| !derives(user)).filter_map(Value::as_instruction)
        {
            uses.push(PointerUse { instruction, pointer, access: Access::of(instruction, pointer), offset });
        }
    }
    uses
}

/// What a pointer may be computed from by offsets, casts between spaces, phis and selects.
pub fn origins(pointer: Value<'_>) -> Vec<Value<'_>> {
    walk::reachable([pointer], bases).filter(|&value| bases(value).is_empty()).collect()
}

/// One step of [`origins`].
pub fn bases(pointer: Value<'_>) -> Vec<Value<'_>> {
    match pointer.operation() {
        Opcode::GetElementPtr | Opcode::AddrSpaceCast => vec![pointer.operand(0)],
        Opcode::Select => vec![pointer.operand(1), pointer.operand(2)],
        Opcode::Phi => pointer.operands().collect(),
        _ => Vec::new(),
    }
}
