//! Chooses the inputs that a chain is run on.

use super::chain::{Chain, Operation, Type, Value};
use super::evaluate::{Trace, evaluate};
use super::floats;
use fastrand::Rng;

pub const BLOCKS: usize = 6;
pub const THREADS: usize = 8;
const TRIES: usize = 6;

/// A chain, and what each thread of a launch must compute.
#[derive(Clone)]
pub struct Case {
    pub chain: Chain,
    pub threads: Vec<Trace>,
}

/// Gives up on a chain that few inputs have a defined result for.
pub fn with_inputs(chain: Chain, random: &mut Rng) -> Option<Case> {
    let mut threads: Vec<Trace> = Vec::new();
    for _ in 0..BLOCKS {
        let first = (0..4 * TRIES).find_map(|_| trace(&chain, None, random))?;
        threads.push(first.clone());
        for _ in 1..THREADS {
            let other = (0..TRIES).find_map(|_| trace(&chain, Some(&first), random));
            threads.push(other.unwrap_or_else(|| first.clone()));
        }
    }
    Some(Case { chain, threads })
}

/// `first` is the first thread of the block, which has chosen the uniform inputs.
fn trace(chain: &Chain, first: Option<&Trace>, random: &mut Rng) -> Option<Trace> {
    let mut previous = 0;
    evaluate(chain, |index| {
        let step = &chain.steps[index];
        if let (Some(first), Operation::Input { is_uniform: true }) = (first, &step.operation) {
            return first[index].clone();
        }
        let mut value = Value::new();
        for _ in 0..step.ty.lanes {
            // Comparisons are decided near the other inputs and the chain's own constants.
            let near = match &chain.steps[random.usize(..chain.steps.len())].operation {
                Operation::Constant(constant) => constant[0],
                _ => previous,
            };
            let lane = if random.u8(..6) == 0 { nudged(near, random) } else { lane(step.ty, random) };
            previous = lane & step.ty.mask();
            value.push(previous);
        }
        value
    })
}

fn nudged(lane: u128, random: &mut Rng) -> u128 {
    lane.wrapping_add_signed([0, 0, 1, -1][random.usize(..4)])
}

/// The bits of one lane, which are often at an edge of this type or of a narrower one.
pub fn lane(ty: Type, random: &mut Rng) -> u128 {
    if ty.is_float { real(ty, random) } else { integer(ty, random) & ty.mask() }
}

fn integer(ty: Type, random: &mut Rng) -> u128 {
    let width = [8, 16, 24, 32, 64, ty.bits][random.usize(..6)].min(ty.bits);
    match random.u8(..12) {
        0 => random.i128(-2..3) as u128,
        1 => random.u128(..20),
        2 => u128::MAX,
        3 => u128::MAX << (width - 1),
        4 => nudged(1 << (width - 1), random),
        5 => (u128::MAX >> (128 - width)).wrapping_sub(random.u128(..4) << random.u32(..width)),
        6 => nudged(1 << random.u32(..ty.bits), random),
        7 => u128::from_le_bytes([(); 16].map(|()| [0, 0, 1, 0x7f, 0x80, 0xff, 0xff][random.usize(..7)])),
        8 => (random.u128(..) & ty.mask()) >> random.u32(..ty.bits),
        _ => random.u128(..),
    }
}

fn real(ty: Type, random: &mut Rng) -> u128 {
    let sign = if random.bool() { ty.sign_bit() } else { 0 };
    let size = match random.u8(..12) {
        0 | 1 => 0,
        2 => floats::encode(ty, f64::NAN) | random.u128(..floats::quiet_bit(ty)),
        3 => floats::encode(ty, f64::INFINITY) - random.u128(..2),
        4 => random.u128(..4) << random.u32(..ty.bits / 2),
        5 => floats::encode(ty, [0.5, 1.0, 2.0, 4.0][random.usize(..4)]),
        6 => floats::encode(ty, f64::from(random.u16(..600)) / 2.0),
        7 => floats::encode(ty, 2f64.powi(random.i32(-2..66))) - random.u128(..2),
        8 | 9 => floats::encode(ty, random.f64() * 2f64.powi(random.i32(-8..12))),
        _ => floats::encode(ty, floats::decode(ty, random.u128(..) & ty.mask())),
    };
    size | sign
}
