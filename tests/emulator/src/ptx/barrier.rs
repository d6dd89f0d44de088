//! A block's sixteen barriers: `bar` and `barrier`, with `.sync`, `.arrive` and `.red`.

use super::opcode::Opcode;
use super::program::Action;
use super::special::WARP_SIZE;
use super::thread::{State, Thread};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Sync,
    Arrive,
    Popc,
    And,
    Or,
}

#[derive(Clone, Copy)]
pub struct Barrier {
    mode: Mode,
    is_aligned: bool,
}

impl Barrier {
    pub fn decode(opcode: &Opcode) -> Option<Self> {
        opcode.allow(&["cta"]);
        let mode = if opcode.has("red") {
            opcode.allow(&["u32", "pred"]);
            opcode.choose(&[("popc", Mode::Popc), ("and", Mode::And), ("or", Mode::Or)])?
        } else {
            opcode.choose(&[("sync", Mode::Sync), ("arrive", Mode::Arrive)])?
        };
        Some(Self { mode, is_aligned: opcode.name == "bar" || opcode.has("aligned") })
    }

    pub fn reduces(self) -> bool {
        !matches!(self.mode, Mode::Sync | Mode::Arrive)
    }
}

/// What a waiting thread asks for.
#[derive(Clone, Copy, PartialEq)]
struct Request {
    number: usize,
    mode: Mode,
    /// `None` means the whole block.
    thread_count: Option<usize>,
}

fn barrier_of(thread: &Thread) -> Barrier {
    let Action::Barrier(barrier) = thread.instruction().action else { unreachable!("it is at a barrier") };
    barrier
}

fn request_of(thread: &Thread) -> Request {
    let barrier = barrier_of(thread);
    let has_count = thread.instruction().operands.len() > 1 + usize::from(barrier.reduces());
    let operand = |index| thread.operand(index) as u32 as usize;
    Request { number: operand(0), mode: barrier.mode, thread_count: has_count.then(|| operand(1)) }
}

#[derive(Default)]
struct Arrivals {
    warps: usize,
    thread_count: Option<usize>,
    waiting: Vec<usize>,
}

pub struct Barriers {
    arrivals: [Arrivals; 16],
    live_threads: usize,
    has_independent_threads: bool,
}

impl Barriers {
    pub fn new(live_threads: usize, has_independent_threads: bool) -> Self {
        Self { arrivals: Default::default(), live_threads, has_independent_threads }
    }

    pub fn thread_ends(&mut self) {
        self.live_threads -= 1;
    }

    /// Call it when a thread of this warp has stopped. Returns the threads that can now go on.
    pub fn settle(&mut self, threads: &mut [Thread], warp: Range<usize>) -> Result<Vec<usize>, String> {
        if !threads[warp.clone()].iter().all(|thread| matches!(thread.state, State::AtBarrier | State::Ended))
        {
            return Ok(Vec::new());
        }
        let live = warp.filter(|&index| threads[index].state != State::Ended).collect();
        let mut woken = self.arrive(threads, live)?;
        for number in 0..self.arrivals.len() {
            if self.is_complete(&self.arrivals[number], threads.len()) {
                woken.extend(self.release(number, threads)?);
            }
        }
        for &index in &woken {
            threads[index].state = State::Ready;
        }
        Ok(woken)
    }

    /// A warp arrives as one, when all its live threads ask for the same. Returns those that need not wait.
    fn arrive(&mut self, threads: &mut [Thread], warp: Vec<usize>) -> Result<Vec<usize>, String> {
        let Some(&first) = warp.first() else { return Ok(Vec::new()) };
        self.check_alignment(threads, &warp)?;
        let request = request_of(&threads[first]);
        if let Some(&other) = warp.iter().find(|&&other| request_of(&threads[other]) != request) {
            return Err(format!(
                "one warp waits at two barriers: {}, and {}",
                threads[first], threads[other]
            ));
        }
        let Some(arrivals) = self.arrivals.get_mut(request.number) else {
            return Err(format!("{}: there is no barrier {}", threads[first], request.number));
        };
        let agrees = arrivals.warps == 0 || arrivals.thread_count == request.thread_count;
        if !agrees || request.thread_count.is_some_and(|count| !count.is_multiple_of(WARP_SIZE)) {
            return Err(format!("{}: the thread count is wrong", threads[first]));
        }
        arrivals.warps += 1;
        arrivals.thread_count = request.thread_count;
        if request.mode == Mode::Arrive {
            return Ok(warp);
        }
        for index in warp {
            threads[index].state = State::Arrived;
            arrivals.waiting.push(index);
        }
        Ok(Vec::new())
    }

    /// No barrier waits for a thread that has ended.
    fn is_complete(&self, arrivals: &Arrivals, block_threads: usize) -> bool {
        let block_warps = block_threads.div_ceil(WARP_SIZE);
        let needed = arrivals.thread_count.map_or(block_warps, |count| count / WARP_SIZE);
        let are_all_here = arrivals.waiting.len() == self.live_threads && needed <= block_warps;
        arrivals.warps > 0 && (arrivals.warps >= needed || are_all_here)
    }

    fn release(&mut self, number: usize, threads: &mut [Thread]) -> Result<Vec<usize>, String> {
        let Arrivals { waiting, thread_count, .. } = std::mem::take(&mut self.arrivals[number]);
        let Some(&first) = waiting.first() else { return Ok(waiting) };
        // With a thread count, warps may play different parts, such as producer and consumer.
        if thread_count.is_none() {
            self.check_alignment(threads, &waiting)?;
        }
        let barrier = barrier_of(&threads[first]);
        if let Some(&other) = waiting.iter().find(|&&other| barrier_of(&threads[other]).mode != barrier.mode)
        {
            return Err(format!(
                "one barrier is used in two ways: {}, and {}",
                threads[first], threads[other]
            ));
        }
        if barrier.reduces() {
            let holds = |thread: &Thread| thread.operand(thread.instruction().operands.len() - 1) & 1 == 1;
            let count = waiting.iter().filter(|&&index| holds(&threads[index])).count();
            let result = match barrier.mode {
                Mode::And => u64::from(count == waiting.len()),
                Mode::Or => u64::from(count > 0),
                _ => count as u64,
            };
            for &index in &waiting {
                threads[index].set_results(&[result]);
            }
        }
        Ok(waiting)
    }

    /// Before sm_70, every barrier is aligned.
    fn check_alignment(&self, threads: &[Thread], group: &[usize]) -> Result<(), String> {
        let mut group = group.iter().map(|&index| &threads[index]);
        let is_aligned = |thread: &&Thread| barrier_of(thread).is_aligned || !self.has_independent_threads;
        if let Some(aligned) = group.clone().find(is_aligned)
            && let Some(other) = group.find(|other| !other.is_with(aligned))
        {
            return Err(format!("threads diverge at an aligned barrier: {aligned}, but {other}"));
        }
        Ok(())
    }
}
