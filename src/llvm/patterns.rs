//! Queries that workarounds use to recognise the patterns that a back end matches.

use super::call::{FromRaw, array};
use super::{Builder, Context, Instruction, Type, TypeKind, Value};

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

    /// Whether it is a vector of integers such as `i24`.
    pub fn has_odd_lanes(self) -> bool {
        self.lanes().is_some() && self.scalar().integer_bits().is_some_and(|bits| !bits.is_power_of_two())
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

    /// The integer type of the same shape.
    pub fn as_integers(self, context: &'m Context) -> Self {
        self.with_scalar(context.integer_type(self.scalar().primitive_bits()))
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

impl<'m> Builder<'m> {
    /// -1, in an integer type of any width.
    pub fn ones(&self, ty: Type<'m>) -> Value<'m> {
        self.int_cast(self.context.integer_type(1).integer(1), ty, true)
    }
}

impl<'m> Instruction<'m> {
    pub fn replace_operand(self, old: Value<'m>, new: Value<'m>) {
        for index in (0..self.operand_count()).filter(|&index| self.operand(index) == old) {
            self.set_operand(index, new);
        }
    }

    /// Whether it calls an intrinsic whose name, after `llvm.`, starts with one of these.
    pub fn calls_intrinsic(self, prefixes: &[&str]) -> bool {
        let name = self.as_call().and_then(|call| call.intrinsic());
        name.is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }
}
