//! Runs the threads of one block in turns.

use super::barrier::Barriers;
use super::memory::Memory;
use super::program::Program;
use super::special::WARP_SIZE;
use super::thread::{State, Thread};
use super::warp;
use std::collections::VecDeque;

/// A block that runs this many instructions, and in which no thread ends, is taken to loop for ever.
const MOST_STEPS: u64 = 1 << 27;
/// A turn's length is counted in accesses to memory that other threads can reach.
const LONGEST_TURN: u32 = 1024;

/// Seed 0 takes blocks and threads in order, for long turns. Any other picks both at random.
pub struct Schedule {
    random: Option<fastrand::Rng>,
    longest_turn: u32,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let random = (seed != 0).then(|| fastrand::Rng::with_seed(seed));
        Self { random, longest_turn: [LONGEST_TURN, 1, 32, 4][seed as usize % 4] }
    }

    pub fn order_of_blocks(&mut self, count: u64) -> Vec<u64> {
        let mut blocks: Vec<_> = (0..count).collect();
        if let Some(random) = &mut self.random {
            random.shuffle(&mut blocks);
        }
        blocks
    }

    /// A thread, and the length of its turn.
    fn next_turn(&mut self, ready: &mut VecDeque<usize>) -> Option<(usize, u32)> {
        match &mut self.random {
            Some(random) if !ready.is_empty() => {
                let thread = ready.swap_remove_back(random.usize(..ready.len()))?;
                Some((thread, random.u32(1..=self.longest_turn)))
            }
            _ => Some((ready.pop_front()?, self.longest_turn)),
        }
    }
}

pub fn run<'p>(
    program: &'p Program,
    threads: &mut [Thread<'p>],
    schedule: &mut Schedule,
    memory: &mut Memory,
) -> Result<(), String> {
    let mut ready: VecDeque<_> = (0..threads.len()).collect();
    let mut barriers = Barriers::new(threads.len(), program.has_independent_threads);
    let mut steps = 0;
    while let Some((index, turn)) = schedule.next_turn(&mut ready) {
        let thread = &mut threads[index];
        steps += thread.run(program, memory, turn)?;
        if thread.state == State::Ended {
            steps = 0;
            barriers.thread_ends();
        } else if steps > MOST_STEPS {
            return Err(format!("no thread ends, and {thread} still runs"));
        } else if thread.state == State::Ready {
            ready.push_back(index);
            continue;
        }
        let first = index - index % WARP_SIZE;
        let lanes = first..threads.len().min(first + WARP_SIZE);
        let woken =
            warp::settle(&mut threads[lanes.clone()], index - first, program.has_independent_threads)?;
        ready.extend(woken.into_iter().map(|lane| first + lane));
        ready.extend(barriers.settle(threads, lanes)?);
    }
    let mut waiting: Vec<_> = threads.iter().filter(|thread| thread.state != State::Ended).collect();
    if waiting.is_empty() {
        return Ok(());
    }
    waiting.dedup_by(|one, other| one.is_with(other));
    let places: Vec<_> = waiting.iter().take(4).map(ToString::to_string).collect();
    Err(format!("deadlock: {}", places.join("; ")))
}
