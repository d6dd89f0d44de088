//! Runs the vector ALU. Every encoding becomes one or two operations on bit fields of registers.

use super::cross_lane::Dpp;
use super::float::{self, Floats};
use super::integer::{self, Integers, Predicate};
use super::number::{Mode, Type, bit_field, ones, sign_extend};
use super::program::Action;
use super::wave::{M0, Place, VCC, Wave, lanes_in};
use super::{Result, division};

/// Some bits of an operand.
#[derive(Clone, Copy)]
pub struct Field {
    pub first: u32,
    pub width: u32,
}

#[derive(Clone, Copy)]
pub struct Source {
    pub place: Place,
    pub of: Type,
    pub field: Field,
    /// Each lane reads its own bit.
    pub is_lane_mask: bool,
    pub sext: bool,
    pub abs: bool,
    pub neg: bool,
}

impl Source {
    pub fn whole(place: Place, of: Type) -> Self {
        let field = Field { first: 0, width: 64 };
        Self { place, of, field, is_lane_mask: false, sext: false, abs: false, neg: false }
    }

    #[inline(always)]
    fn read(&self, wave: &Wave, lane: usize) -> u64 {
        let first = if self.is_lane_mask { lane as u32 } else { self.field.first };
        self.modify(bit_field(wave.read(self.place, lane), first, self.field.width))
    }

    #[inline(always)]
    fn modify(&self, mut bits: u64) -> u64 {
        if self.sext {
            bits = sign_extend(bits, self.field.width) as u64;
        }
        if self.abs {
            bits &= !self.of.sign_bit();
        }
        if self.neg {
            bits ^= self.of.sign_bit();
        }
        bits
    }

    #[inline(always)]
    fn real(&self, bits: u64, mode: Mode) -> f64 {
        self.of.real(if mode.flushes_inputs(self.of) { self.of.flush(bits) } else { bits })
    }
}

/// What becomes of the bits of a register that a result does not fill.
#[derive(Clone, Copy, PartialEq)]
pub enum Unused {
    Pad,
    Sext,
    Preserve,
}

#[derive(Clone, Copy)]
pub struct Destination {
    pub place: Place,
    pub of: Type,
    pub field: Field,
    pub unused: Unused,
}

impl Destination {
    #[inline(always)]
    pub fn write(&self, wave: &mut Wave, lane: usize, bits: u64) {
        let Field { first, width } = self.field;
        let bits = bits & ones(width.min(self.of.bits));
        let register = match self.unused {
            Unused::Pad => bits << first,
            Unused::Sext => (sign_extend(bits, width) as u64) << first,
            Unused::Preserve => wave.read(self.place, lane) & !(ones(width) << first) | bits << first,
        };
        wave.write(self.place, lane, register);
    }
}

#[derive(Clone, Copy)]
pub enum Function {
    /// The type is the one that ends the opcode. The flag is the carry.
    Integer(integer::Formula, Type),
    Float(float::Formula),
    Compare(Predicate),
    Class,
    DivScale,
    DivFmas,
    /// Counts the first source's bits for the lanes below this one, from the given lane.
    Mbcnt(usize),
    /// The dot product of two pairs of `f16`, plus an `f32`.
    HalfDot,
}

#[derive(Clone)]
pub struct Operation {
    pub function: Function,
    pub sources: [Source; 3],
    pub result: Destination,
    /// The lane masks that get each lane's flag: a carry, or the outcome of a comparison.
    pub flags: Vec<Place>,
    pub clamp: bool,
    /// The output modifier, as a factor.
    pub omod: f64,
    pub always_flushes: bool,
    pub dpp: Option<Box<Dpp>>,
    /// Which of the sources and the result are relative to M0, from bit 0.
    pub relative: u32,
}

struct Outcome {
    written: u64,
    flags: u64,
    values: [u64; 64],
}

impl Operation {
    pub fn new(function: Function, given: &[Source], result: Destination) -> Self {
        let mut sources = [Source::whole(Place::Constant(0), Type::U32); 3];
        sources[..given.len()].copy_from_slice(given);
        let flags = Vec::new();
        Self {
            function,
            sources,
            result,
            flags,
            clamp: false,
            omod: 1.0,
            always_flushes: false,
            dpp: None,
            relative: 0,
        }
    }

    #[inline(always)]
    fn floats(&self, [a, b, c]: [u64; 3], mode: Mode) -> Floats {
        let [first, second, third] = &self.sources;
        Floats {
            a: first.real(a, mode),
            b: second.real(b, mode),
            c: third.real(c, mode),
            of: self.result.of,
            mode,
        }
    }

    #[inline(always)]
    fn round(&self, mut value: f64, mode: Mode) -> u64 {
        let of = self.result.of;
        if self.omod != 1.0 {
            value = of.real(of.round(value)) * self.omod;
        }
        if self.clamp && of.is_float() {
            let is_zero = value <= 0.0 || value.is_nan() && mode.dx10_clamp();
            value = if is_zero { 0.0 } else { value.clamp(0.0, 1.0) };
        }
        let bits = of.round(value);
        if mode.flushes_results(of) { of.flush(bits) } else { bits }
    }

    /// One lane's result and flag.
    #[inline(always)]
    fn evaluate(&self, wave: &Wave, lane: usize, bits: [u64; 3], mode: Mode) -> (u64, bool) {
        let integer = |index: usize| self.sources[index].of.integer(bits[index]);
        match self.function {
            Function::Integer(formula, of) => {
                let exact = formula(&Integers { a: integer(0), b: integer(1), c: integer(2), of });
                let value = if self.clamp { self.result.of.saturate(exact) } else { exact };
                (value as u64, self.result.of.integer(exact as u64) != exact)
            }
            Function::Float(formula) => (self.round(formula(&self.floats(bits, mode)), mode), false),
            Function::Compare(predicate) if self.sources[0].of.is_float() => {
                let floats = self.floats(bits, mode);
                (0, predicate.holds(floats.a, floats.b))
            }
            Function::Compare(predicate) => (0, predicate.holds(integer(0), integer(1))),
            Function::Class => {
                let of = self.sources[0].of;
                (0, bits[1] >> float::class(of.real(bits[0]), of) & 1 == 1)
            }
            Function::DivScale => {
                let (value, is_scaled) = division::scale(&self.floats(bits, mode.keeping_denormals()));
                (self.round(value, mode.keeping_denormals()), is_scaled)
            }
            Function::DivFmas => {
                let floats = self.floats(bits, mode.keeping_denormals());
                let is_scaled = wave.scalar(Place::SgprPair(VCC)) >> lane & 1 == 1;
                (
                    self.round(if is_scaled { division::scaled_fma(&floats) } else { floats.fma() }, mode),
                    false,
                )
            }
            Function::Mbcnt(first_lane) => {
                let below = ones(lane.saturating_sub(first_lane).min(32) as u32);
                (u64::from((bits[0] & below).count_ones()) + bits[1], false)
            }
            Function::HalfDot => {
                let product = |at: u32| Type::F16.real(bits[0] >> at) * Type::F16.real(bits[1] >> at);
                (self.round(product(0) + product(16) + Type::F32.real(bits[2]), mode.flushing_f32()), false)
            }
        }
    }

    fn compute(&self, wave: &Wave) -> Outcome {
        let exec = wave.exec();
        let mode = if self.always_flushes { wave.mode.flushing_f32() } else { wave.mode };
        let written = self.dpp.as_ref().map_or(exec, |dpp| dpp.written_lanes(exec));
        let mut outcome = Outcome { written, flags: 0, values: [0; 64] };
        let [a, b, c] = &self.sources;
        for lane in lanes_in(written) {
            let first = match &self.dpp {
                None => a.read(wave, lane),
                Some(dpp) => dpp.source_lane(lane, exec).map_or(a.modify(0), |from| a.read(wave, from)),
            };
            let (value, flag) =
                self.evaluate(wave, lane, [first, b.read(wave, lane), c.read(wave, lane)], mode);
            outcome.values[lane] = value;
            outcome.flags |= u64::from(flag) << lane;
        }
        outcome
    }

    fn commit(&self, wave: &mut Wave, outcome: &Outcome) {
        if !matches!(self.result.place, Place::Constant(_)) {
            for lane in lanes_in(outcome.written) {
                self.result.write(wave, lane, outcome.values[lane]);
            }
        }
        for &mask in &self.flags {
            wave.set_scalar(mask, outcome.flags);
        }
    }

    /// The operation on the registers that M0 chooses, for `v_movrel*` and `s_set_gpr_idx_on`.
    fn indexed(&self, wave: &Wave) -> Result<Self> {
        let m0 = wave.sgprs[M0];
        let (operands, distance) = if wave.is_indexing { (m0 >> 12, m0 & 0xff) } else { (self.relative, m0) };
        let mut indexed = self.clone();
        let [a, b, c] = &mut indexed.sources;
        for (bit, place) in
            [&mut a.place, &mut b.place, &mut c.place, &mut indexed.result.place].into_iter().enumerate()
        {
            if operands >> bit & 1 == 1 && matches!(place, Place::Vgpr(_) | Place::VgprPair(_)) {
                *place = wave.indexed(*place, distance as usize)?;
            }
        }
        Ok(indexed)
    }
}

/// All of the operations read their sources before any writes its result.
fn run(operations: &[Operation], wave: &mut Wave) {
    if let [operation, others @ ..] = operations {
        let outcome = operation.compute(wave);
        run(others, wave);
        operation.commit(wave, &outcome);
    }
}

pub fn simultaneously(operations: Vec<Operation>) -> Action {
    Box::new(move |wave, _| {
        if wave.is_indexing || operations[0].relative != 0 {
            let indexed = operations.iter().map(|operation| operation.indexed(wave));
            run(&indexed.collect::<Result<Vec<_>>>()?, wave);
        } else {
            run(&operations, wave);
        }
        Ok(())
    })
}
