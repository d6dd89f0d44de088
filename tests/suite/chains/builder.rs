//! Adds steps to a chain, and chooses types and operands for them.

use super::chain::{BFLOAT, Chain, Operation, Step, Type, float, int};
use super::samples;
use fastrand::Rng;

/// The position of a step.
pub type Id = usize;

pub struct Builder<'r> {
    pub random: &'r mut Rng,
    /// The major version, which limits the intrinsics.
    pub llvm: u32,
    chain: Chain,
    /// Of every 4 inputs, how many are uniform.
    uniform_share: u8,
    has_variables: bool,
    /// The result of the last shape, until the next one uses it.
    unused: Option<Id>,
}

pub type Shape = fn(&mut Builder) -> Id;

/// A chain of a few shapes, each of which uses the one before it.
pub fn generate(random: &mut Rng, llvm: u32, shapes: &[(usize, Shape)]) -> Chain {
    let uniform_share = [0, 0, 0, 1, 2, 4][random.usize(..6)];
    let has_variables = random.u8(..6) == 0;
    let mut builder =
        Builder { random, llvm, chain: Chain::default(), uniform_share, has_variables, unused: None };
    for _ in 0..builder.pick(&[1, 1, 2, 2, 3, 4]) {
        let mut draw = builder.random.usize(..shapes.iter().map(|(weight, _)| weight).sum::<usize>());
        let mut chosen = 0;
        while draw >= shapes[chosen].0 {
            draw -= shapes[chosen].0;
            chosen += 1;
        }
        let result = shapes[chosen].1(&mut builder);
        builder.unused = Some(result);
    }
    builder.output(builder.unused.unwrap());
    // Many folds depend on whether a value has another user.
    if builder.one_in(4) {
        let other = builder.random.usize(..builder.chain.steps.len());
        builder.output(other);
    }
    builder.chain.remove_dead_steps();
    builder.chain
}

impl Builder<'_> {
    pub fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn ty(&self, id: Id) -> Type {
        self.chain.steps[id].ty
    }

    pub fn push(&mut self, operation: Operation, ty: Type, operands: &[Id]) -> Id {
        // An intrinsic's integer operand may have to be a constant.
        let may_be_stored =
            ty.fits_memory() && operation != Operation::Variable && (ty.is_float || !operands.is_empty());
        self.chain.steps.push(Step { operation, ty, operands: operands.to_vec() });
        if self.has_variables && may_be_stored && self.random.bool() {
            return self.push(Operation::Variable, ty, &[self.chain.steps.len() - 1]);
        }
        self.chain.steps.len() - 1
    }

    pub fn output(&mut self, id: Id) {
        let ty = self.ty(id);
        let stored = if ty.fits_memory() { id } else { self.convert(id, ty.with_integers(32)) };
        self.chain.outputs.push(stored);
    }

    /// Most often the type that the chain has reached, so that shapes meet with no cast between them.
    fn reached_or(&mut self, other: Type) -> Type {
        match self.unused.map(|id| self.ty(id)) {
            Some(ty) if ty.is_float == other.is_float && ty.bits >= 8 && !self.one_in(3) => ty,
            _ => other,
        }
    }

    pub fn integer_type(&mut self) -> Type {
        let bits = self.pick(&[8, 8, 16, 16, 16, 32, 32, 32, 32, 32, 32, 64, 64, 64]);
        let ty = match self.random.u8(..30) {
            0 => int(self.pick(&[24, 48, 128, 128])),
            1 if self.random.bool() => int(self.pick(&[9, 17, 31, 33, 63, 65, 96, 100])),
            1 if self.one_in(3) => {
                let odd = int(self.pick(&[12, 24, 48]));
                self.vector_of(odd)
            }
            1..6 => self.vector_of(int(bits)),
            _ => int(bits),
        };
        self.reached_or(ty)
    }

    pub fn float_type(&mut self) -> Type {
        let scalar = if self.one_in(12) { BFLOAT } else { float(self.pick(&[16, 32, 32, 32, 64])) };
        let ty = if self.one_in(6) { self.vector_of(scalar) } else { scalar };
        self.reached_or(ty)
    }

    pub fn any_type(&mut self) -> Type {
        if self.one_in(4) { self.float_type() } else { self.integer_type() }
    }

    pub fn vector_of(&mut self, scalar: Type) -> Type {
        let lanes = self.pick(&[2, 2, 2, 3, 4, 4, 8]);
        scalar.vector(lanes.min(128 / scalar.bits as usize).max(2))
    }

    /// The same bits in each lane.
    pub fn splat(&mut self, ty: Type, lane: u128) -> Id {
        self.push(Operation::Constant(vec![lane & ty.mask(); ty.lanes]), ty, &[])
    }

    pub fn constant(&mut self, ty: Type) -> Id {
        let mut value: Vec<_> = (0..ty.lanes).map(|_| samples::lane(ty, self.random)).collect();
        if self.random.bool() {
            value = vec![value[0]; ty.lanes];
        }
        self.push(Operation::Constant(value), ty, &[])
    }

    pub fn input(&mut self, ty: Type) -> Id {
        // A narrow value is often part of a word, and not loaded by itself.
        let is_part = !ty.is_float && ty.lanes == 1 && ty.bits < 64 && self.one_in(3);
        let loaded = match ty {
            _ if is_part => int(self.pick(&[ty.bits.max(32).next_power_of_two(), 64])),
            _ if !ty.fits_memory() => ty.with_integers(ty.bits.next_power_of_two().max(8)),
            _ => ty,
        };
        let is_uniform = self.random.u8(..4) < self.uniform_share;
        let input = self.push(Operation::Input { is_uniform }, loaded, &[]);
        self.resize(input, ty, false)
    }

    /// A new input that all threads share.
    pub fn uniform(&mut self, ty: Type) -> Id {
        self.push(Operation::Input { is_uniform: true }, ty, &[])
    }

    /// The last shape's result if nothing has used it, or else an earlier value or a new input.
    pub fn value(&mut self, ty: Type) -> Id {
        if let Some(id) = self.unused.take() {
            return self.convert(id, ty);
        }
        let steps = self.chain.steps.iter().enumerate();
        let earlier: Vec<_> = steps
            .filter(|(_, step)| step.ty == ty && !matches!(step.operation, Operation::Constant(_)))
            .map(|(id, _)| id)
            .collect();
        if !earlier.is_empty() && self.one_in(3) { self.pick(&earlier) } else { self.input(ty) }
    }

    /// A value or a constant.
    pub fn operand(&mut self, ty: Type) -> Id {
        if self.unused.is_none() && self.one_in(3) { self.constant(ty) } else { self.value(ty) }
    }

    pub fn binary(&mut self, name: &'static str, left: Id, right: Id) -> Id {
        self.push(Operation::Binary(name), self.ty(left), &[left, right])
    }

    /// With the operands in either order.
    pub fn commuted(&mut self, name: &'static str, left: Id, right: Id) -> Id {
        if self.random.bool() { self.binary(name, left, right) } else { self.binary(name, right, left) }
    }

    pub fn with_constant(&mut self, name: &'static str, left: Id, right: impl Into<u128>) -> Id {
        let right = self.splat(self.ty(left), right.into());
        self.binary(name, left, right)
    }

    pub fn intrinsic(&mut self, name: &'static str, operands: &[Id]) -> Id {
        self.push(Operation::Intrinsic(name), self.ty(operands[0]), operands)
    }

    pub fn cast(&mut self, name: &'static str, id: Id, to: Type) -> Id {
        if self.ty(id) == to { id } else { self.push(Operation::Cast(name), to, &[id]) }
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.push(Operation::Select, self.ty(then), &[condition, then, otherwise])
    }

    pub fn icmp(&mut self, predicate: &'static str, left: Id, right: Id) -> Id {
        self.push(Operation::ICmp(predicate), self.ty(left).with_integers(1), &[left, right])
    }

    /// With any predicate.
    pub fn compare(&mut self, left: Id, right: Id) -> Id {
        let operation = if self.ty(left).is_float {
            Operation::FCmp(self.pick(&[
                "oeq", "one", "olt", "ole", "ogt", "oge", "ord", "ueq", "une", "ult", "ule", "ugt", "uge",
                "uno",
            ]))
        } else {
            Operation::ICmp(self.pick(&["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]))
        };
        self.push(operation, self.ty(left).with_integers(1), &[left, right])
    }

    /// A comparison with as many lanes as `ty`.
    pub fn condition(&mut self, ty: Type) -> Id {
        let compared = if self.random.bool() { ty } else { self.any_type().vector(ty.lanes) };
        let (left, right) = (self.value(compared), self.operand(compared));
        self.compare(left, right)
    }

    pub fn resize(&mut self, id: Id, to: Type, is_signed: bool) -> Id {
        if to.is_float && to.bits == self.ty(id).bits && to != self.ty(id) {
            let single = self.cast("fpext", id, float(32).vector(to.lanes));
            return self.cast("fptrunc", single, to);
        }
        let name = match (to.is_float, to.bits < self.ty(id).bits) {
            (true, true) => "fptrunc",
            (true, false) => "fpext",
            (false, true) => "trunc",
            (false, false) if is_signed => "sext",
            (false, false) => "zext",
        };
        self.cast(name, id, to)
    }

    pub fn extract(&mut self, vector: Id, lane: usize) -> Id {
        let index = self.splat(int(32), lane as u128);
        self.push(Operation::ExtractElement, self.ty(vector).scalar(), &[vector, index])
    }

    /// Makes any type from any other.
    pub fn convert(&mut self, id: Id, to: Type) -> Id {
        let (from, is_signed) = (self.ty(id), self.random.bool());
        if from == to || (from.total_bits() == to.total_bits() && !self.one_in(3)) {
            return self.cast("bitcast", id, to);
        }
        if from.lanes != to.lanes && from.lanes > 1 {
            let lane = self.random.usize(..from.lanes);
            let scalar = self.extract(id, lane);
            return self.convert(scalar, to);
        }
        if from.lanes != to.lanes {
            let (scalar, vector) = (self.convert(id, to.scalar()), self.operand(to));
            let lane = self.random.u128(..to.lanes as u128);
            let index = self.splat(int(32), lane);
            return self.push(Operation::InsertElement, to, &[vector, scalar, index]);
        }
        match (from.is_float, to.is_float) {
            (false, true) => self.cast(if is_signed { "sitofp" } else { "uitofp" }, id, to),
            (true, false) if self.one_in(3) => self.cast(if is_signed { "fptosi" } else { "fptoui" }, id, to),
            (true, false) => self.push(
                Operation::Intrinsic(if is_signed { "fptosi.sat" } else { "fptoui.sat" }),
                to,
                &[id],
            ),
            _ => self.resize(id, to, is_signed),
        }
    }

    /// A value that LLVM can tell is an extension of its low `bits`, spelled in one of the usual ways.
    pub fn narrow(&mut self, ty: Type, bits: u32, is_signed: bool) -> Id {
        if bits >= ty.bits {
            return self.value(ty);
        }
        if bits >= 8 && bits.is_power_of_two() && self.random.bool() {
            let part = self.value(ty.with_integers(bits));
            return self.resize(part, ty, is_signed);
        }
        let (whole, spare) = (self.value(ty), ty.bits - bits);
        let offset = self.pick(&[0, 0, spare, spare, 8, 16]).min(spare);
        self.field(whole, offset, bits, is_signed)
    }

    /// `bits` bits from `offset` up, extended to the same type.
    pub fn field(&mut self, whole: Id, offset: u32, bits: u32, is_signed: bool) -> Id {
        let ty = self.ty(whole);
        let above = ty.bits - bits - offset;
        if bits >= 8 && bits.is_power_of_two() && self.random.bool() {
            let low = self.shift("lshr", whole, offset);
            let part = self.resize(low, ty.with_integers(bits), false);
            self.resize(part, ty, is_signed)
        } else if is_signed {
            let high = self.shift("shl", whole, above);
            self.shift("ashr", high, ty.bits - bits)
        } else if above == 0 {
            self.shift("lshr", whole, offset)
        } else {
            let name = self.pick(&["lshr", "lshr", "ashr"]);
            let low = self.shift(name, whole, offset);
            self.with_constant("and", low, int(bits).mask())
        }
    }

    pub fn shift(&mut self, name: &'static str, id: Id, amount: u32) -> Id {
        if amount == 0 { id } else { self.with_constant(name, id, amount) }
    }
}
