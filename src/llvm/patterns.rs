//! Queries that workarounds use to recognise the patterns that a back end matches.

use super::call::{FromRaw, array};
use super::{Instruction, Type, TypeKind, Value};

impl<'m> Type<'m> {
    /// The size of an integer, a float, or a vector of those. It is 0 for any other type.
    pub fn primitive_bits(self) -> u32 {
        match self.kind() {
            TypeKind::Half | TypeKind::BFloat => 16,
            TypeKind::Float => 32,
            TypeKind::Double => 64,
            TypeKind::FP128 => 128,
            TypeKind::Vector => self.lanes().unwrap_or(0) * self.scalar().primitive_bits(),
            _ => self.integer_bits().unwrap_or(0),
        }
    }

    /// How such a type is written in the name of an overloaded intrinsic, such as `v2f32`.
    pub fn mangled(self) -> String {
        match (self.lanes(), self.kind()) {
            (Some(lanes), _) => format!("v{lanes}{}", self.scalar().mangled()),
            (None, TypeKind::BFloat) => "bf16".to_owned(),
            (None, TypeKind::Integer) => self.to_string(),
            (None, _) => format!("f{}", self.primitive_bits()),
        }
    }

    /// `scalar`, or a vector of it with as many lanes as this type has.
    pub fn with_scalar(self, scalar: Self) -> Self {
        self.lanes().map_or(scalar, |lanes| scalar.vector(lanes))
    }

    /// An integer constant, or a vector with it in each lane.
    pub fn splat(self, value: u64) -> Value<'m> {
        let lane = self.scalar().integer(value);
        let Some(count) = self.lanes() else { return lane };
        let lanes = vec![lane; count as usize];
        let (start, count) = array(&lanes);
        // SAFETY: the array is live for the call, and holds constants of one type.
        unsafe { Value::wrap(llvm!(LLVMConstVector(start, count))) }
    }
}

impl Value<'_> {
    /// The value of an integer constant of up to 64 bits, or of a vector with the same in each lane.
    pub fn splat_integer(self) -> Option<u64> {
        if self.ty().lanes().is_none() {
            return self.as_integer();
        }
        let first = self.elements().next()?;
        if self.elements().all(|lane| lane == first) { first.as_integer() } else { None }
    }
}

impl Instruction<'_> {
    /// Whether it calls an intrinsic whose name, after `llvm.`, starts with one of these.
    pub fn calls_intrinsic(self, prefixes: &[&str]) -> bool {
        let name = self.as_call().and_then(|call| call.intrinsic());
        name.is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }
}
