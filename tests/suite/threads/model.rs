//! What a program must compute. It has no races, so all threads can take each statement together.

use super::program::{AtomicOperation, Condition, Pattern, Program, Statement};
use crate::support::cpu::RECORD_BYTES;

/// The words of a thread's record. The first three are as `fixtures/threads/gpu.rs` reads them.
const VALUE: usize = 0;
const LIMIT: usize = 1;
const CHOICES: usize = 2;
/// Guarded code stores here, so that it stays a branch.
pub const TRACE: usize = 3;
/// In the first record.
pub const TOTAL: usize = 4;
type Record = [u32; 5];

/// How far a thread looks for its partner in a tile.
pub const TILE_STRIDE: u32 = 37;
/// The first thread that is not in wave 0 on any GPU.
pub const SECOND_WAVE: u32 = 64;

/// The buffer before and after a launch.
pub struct Expectation {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
}

pub fn expectation(program: &Program) -> Expectation {
    let (mut random, threads) = (fastrand::Rng::with_seed(!program.seed), program.threads());
    let (limit, choices) = (random.u32(1..threads), random.u32(..));
    let mut records: Vec<_> =
        (0..program.blocks * threads).map(|_| [random.u32(..), limit, choices, 0, 0]).collect();
    let input = bytes(&records);
    let mut total = 0;
    for records in records.chunks_mut(threads as usize) {
        Block { records, total: &mut total }.run_all(&program.body);
    }
    records[0][TOTAL] = total;
    Expectation { input, output: bytes(&records) }
}

fn bytes(records: &[Record]) -> Vec<u8> {
    let mut bytes = vec![0; records.len() * RECORD_BYTES];
    for (to, record) in bytes.chunks_mut(RECORD_BYTES).zip(records) {
        to[..size_of::<Record>()].copy_from_slice(record.map(u32::to_le_bytes).as_flattened());
    }
    bytes
}

struct Block<'a> {
    records: &'a mut [Record],
    total: &'a mut u32,
}

impl Block<'_> {
    fn values(&self) -> Vec<u32> {
        self.records.iter().map(|record| record[VALUE]).collect()
    }

    fn holds(&self, condition: Condition) -> Vec<bool> {
        let holds = |(index, record): (u32, &Record)| match condition {
            Condition::BelowLimit => index < record[LIMIT],
            Condition::IndexBit(bit) => index >> bit & 1 == 1,
            Condition::ValueBit(bit) => record[VALUE] >> bit & 1 == 1,
            Condition::Rare => record[VALUE] >> 26 == 7,
        };
        (0..).zip(self.records.iter()).map(holds).collect()
    }

    fn mix(&mut self, thread: usize, other: u32) {
        let value = &mut self.records[thread][VALUE];
        *value = (value.rotate_left(5) ^ other).wrapping_mul(0x9e37_79b1);
    }

    fn mix_each(&mut self, other: impl Fn(usize) -> u32) {
        for thread in 0..self.records.len() {
            self.mix(thread, other(thread));
        }
    }

    fn run_all(&mut self, body: &[Statement]) {
        for statement in body {
            self.run(statement);
        }
    }

    fn run(&mut self, statement: &Statement) {
        let (values, choices) = (self.values(), self.records[0][CHOICES]);
        match statement {
            Statement::Barrier(_) => {}
            Statement::Shuffle(_, bits) => {
                self.mix_each(|thread| values[thread ^ bits.unwrap_or(values[thread] >> 27) as usize]);
            }
            Statement::Ballot(_, condition) => {
                let holds = self.holds(*condition);
                self.mix_each(|thread| {
                    (0..32).map(|lane| u32::from(holds[thread & !31 | lane]) << lane).sum()
                });
            }
            Statement::BetweenGuards(guard, inner) => {
                let holds = self.holds(guard.condition);
                self.trace(&holds);
                self.run(inner);
                self.trace(&holds);
            }
            Statement::Communicate(communication) => self.communicate(communication.pattern),
            Statement::AddToTotal => *self.total = values.into_iter().fold(*self.total, u32::wrapping_add),
            Statement::ReadConstructed { value, .. } => self.mix_each(|_| *value),
            Statement::Repeat(count, body) => {
                for _ in 0..count.unwrap_or(choices & 3) {
                    self.run_all(body);
                }
            }
            Statement::When(bit, body) if choices >> bit & 1 == 1 => self.run_all(body),
            Statement::When(..) => {}
            Statement::Call { body, .. } => self.run_all(body),
        }
    }

    fn trace(&mut self, holds: &[bool]) {
        for thread in (0..holds.len()).filter(|&thread| holds[thread]) {
            self.mix(thread, 1);
            self.records[thread][TRACE] = self.records[thread][VALUE];
        }
    }

    fn communicate(&mut self, pattern: Pattern) {
        let values = self.values();
        match pattern {
            Pattern::Exchange(guard) => {
                let holds = self.holds(guard.condition);
                for thread in (0..values.len()).filter(|&thread| holds[thread]) {
                    let partner = match guard.condition {
                        Condition::BelowLimit => self.records[0][LIMIT] as usize - 1 - thread,
                        _ => (thread + TILE_STRIDE as usize) % values.len(),
                    };
                    self.mix(thread, if holds[partner] { values[partner] } else { partner as u32 });
                }
            }
            Pattern::TreeSum => {
                let sum = values.into_iter().fold(0, u32::wrapping_add);
                self.mix_each(|_| sum);
            }
            Pattern::Flag(condition) => {
                let is_set = self.holds(condition).contains(&true);
                self.mix_each(|_| is_set.into());
            }
            Pattern::Broadcast { writer } => self.mix_each(|_| values[writer as usize]),
            Pattern::Atomic { operation, is_wide, .. } => {
                let terms = values.iter().map(|&value| u64::from(value) << if is_wide { 8 } else { 0 } | 1);
                let result = terms.fold(
                    1,
                    match operation {
                        AtomicOperation::Add => u64::wrapping_add,
                        AtomicOperation::Max => u64::max,
                        AtomicOperation::Xor => |a, b| a ^ b,
                        AtomicOperation::Multiply => u64::wrapping_mul,
                    },
                );
                self.mix_each(|_| if is_wide { result ^ result >> 32 } else { result } as u32);
            }
            Pattern::Converge => {
                let rounds =
                    values.iter().map(|value| (value & 0xff).trailing_ones().div_ceil(2)).max().unwrap();
                self.mix_each(|_| rounds);
            }
            Pattern::Handoff => {
                for thread in SECOND_WAVE as usize..values.len() {
                    self.mix(thread, values[0]);
                }
            }
        }
    }
}
