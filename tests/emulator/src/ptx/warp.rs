//! The instructions that the threads of a warp run together.

use super::arithmetic;
use super::memory::GARBAGE_REGISTER;
use super::numbers::{Kind, Type};
use super::opcode::Opcode;
use super::program::Action;
use super::special::WARP_SIZE;
use super::thread::{State, Thread};

/// The first operand of each lane that takes part.
type Inputs = [Option<u64>; WARP_SIZE];
/// Gives one lane's results. It gets the inputs, the lane's number, and its second and third operands.
type Exchange = Box<dyn Fn(&Inputs, usize, [u64; 2]) -> [u64; 2]>;

pub struct WarpOperation {
    exchange: Exchange,
    /// With `.sync`, the last operand names the lanes to wait for. Without, it takes those that are there.
    is_sync: bool,
}

fn lanes_where(inputs: &Inputs, test: impl Fn(u64) -> bool) -> u64 {
    (0..WARP_SIZE).filter(|&lane| inputs[lane].is_some_and(&test)).map(|lane| 1 << lane).sum()
}

fn members(inputs: &Inputs) -> u64 {
    lanes_where(inputs, |_| true)
}

impl WarpOperation {
    pub fn decode(opcode: &Opcode) -> Option<Self> {
        let ty = opcode.find(Type::named);
        let exchange: Exchange = match opcode.name {
            "bar" => Box::new(|_, _, _| [0; 2]),
            "activemask" => Box::new(|inputs, _, _| [members(inputs), 0]),
            "shfl" => shuffle(opcode)?,
            "vote" => vote(opcode)?,
            "match" => matching(opcode, ty?)?,
            "redux" if !matches!(ty?.kind, Kind::Float { .. }) => {
                let name = opcode.one_of(&["add", "min", "max", "and", "or", "xor"])?;
                let combine = arithmetic::decode(name, opcode)?;
                Box::new(move |inputs, _, _| {
                    let values = inputs.iter().flatten().copied();
                    [values.reduce(|a, b| combine([a, b, 0, 0], &mut false)).unwrap_or_default(), 0]
                })
            }
            _ => return None,
        };
        Some(Self { exchange, is_sync: opcode.has("sync") })
    }
}

fn shuffle(opcode: &Opcode) -> Option<Exchange> {
    let mode = opcode.one_of(&["up", "down", "bfly", "idx"])?;
    Some(Box::new(move |inputs, lane, [b, c]| {
        let [lane, b, clamp, segment] = [lane as u64, b, c, c >> 8].map(|field| (field & 31) as i32);
        let bound = lane & segment | clamp & !segment;
        let source = match mode {
            "up" => lane - b,
            "down" => lane + b,
            "bfly" => lane ^ b,
            _ => lane & segment | b & !segment,
        };
        let is_in_range = if mode == "up" { source >= bound } else { source <= bound };
        let value = inputs[if is_in_range { source } else { lane } as usize];
        [value.unwrap_or(GARBAGE_REGISTER), is_in_range.into()]
    }))
}

fn vote(opcode: &Opcode) -> Option<Exchange> {
    let decide: fn(u64, u64) -> u64 = match opcode.one_of(&["ballot", "all", "any", "uni"])? {
        "ballot" => |ayes, _| ayes,
        "all" => |ayes, voters| (ayes == voters).into(),
        "any" => |ayes, _| (ayes != 0).into(),
        _ => |ayes, voters| (ayes == 0 || ayes == voters).into(),
    };
    Some(Box::new(move |inputs, _, _| {
        [decide(lanes_where(inputs, |predicate| predicate & 1 == 1), members(inputs)), 0]
    }))
}

fn matching(opcode: &Opcode, ty: Type) -> Option<Exchange> {
    let needs_all = opcode.choose(&[("all", true), ("any", false)])?;
    Some(Box::new(move |inputs, lane, _| {
        let own = inputs[lane].map(|value| ty.unsigned(value));
        let equal = lanes_where(inputs, |value| Some(ty.unsigned(value)) == own);
        if needs_all && equal != members(inputs) { [0, 0] } else { [equal, 1] }
    }))
}

fn operation_of<'p>(thread: &Thread<'p>) -> Option<&'p WarpOperation> {
    match &thread.instruction().action {
        Action::Warp(operation) if thread.state == State::AtWarpOperation => Some(operation),
        _ => None,
    }
}

/// The `membermask` of a thread that waits at a `.sync` operation.
fn mask_of(thread: &Thread) -> Option<u32> {
    if thread.state != State::AtWarpOperation || !operation_of(thread)?.is_sync {
        return None;
    }
    Some(thread.operand(thread.instruction().operands.len() - 1) as u32)
}

/// Call it when the thread in lane `stopped` waits or has ended. Returns the lanes that can now go on.
pub fn settle(
    warp: &mut [Thread],
    stopped: usize,
    has_independent_threads: bool,
) -> Result<Vec<usize>, String> {
    let mut woken = Vec::new();
    let affected = if warp[stopped].state == State::Ended { 0..warp.len() } else { stopped..stopped + 1 };
    for lane in affected {
        let group = complete_group(warp, lane, has_independent_threads)?;
        woken.extend(execute(warp, group));
    }
    if warp.iter().all(|thread| thread.state != State::Ready) {
        let group = active_group(warp);
        woken.extend(execute(warp, group));
    }
    Ok(woken)
}

/// The live lanes that this one's mask names, if they all wait with the same opcode and mask.
fn complete_group(warp: &[Thread], lane: usize, has_independent_threads: bool) -> Result<Vec<usize>, String> {
    let thread = &warp[lane];
    let Some(mask) = mask_of(thread) else { return Ok(Vec::new()) };
    if mask >> lane & 1 == 0 {
        return Err(format!("{thread} is not in its own mask, {mask:#x}"));
    }
    let group = (0..warp.len()).filter(|&other| mask >> other & 1 == 1 && warp[other].state != State::Ended);
    let mut others = group.clone().map(|other| &warp[other]);
    let opcode = &thread.instruction().opcode;
    if !others.clone().all(|other| mask_of(other) == Some(mask) && other.instruction().opcode == *opcode) {
        return Ok(Vec::new());
    }
    if !has_independent_threads && let Some(other) = others.find(|other| !other.is_with(thread)) {
        return Err(format!("threads diverge at a warp operation before sm_70: {thread}, but {other}"));
    }
    Ok(group.collect())
}

/// Of the lanes at operations without `.sync`, those that are furthest behind. The rest wait for them
/// to catch up, so that the warp converges as much as it can.
fn active_group(warp: &[Thread]) -> Vec<usize> {
    let is_waiting =
        |&lane: &usize| warp[lane].state == State::AtWarpOperation && mask_of(&warp[lane]).is_none();
    let waiting = (0..warp.len()).filter(is_waiting);
    match waiting.clone().min_by_key(|&lane| warp[lane].path()) {
        Some(last) => waiting.filter(|&lane| warp[lane].is_with(&warp[last])).collect(),
        None => Vec::new(),
    }
}

fn execute(warp: &mut [Thread], group: Vec<usize>) -> Vec<usize> {
    let mut inputs = [None; WARP_SIZE];
    for &lane in &group {
        inputs[lane] = Some(warp[lane].operand(0));
    }
    for &lane in &group {
        let thread = &mut warp[lane];
        let operation = operation_of(thread).expect("it waits at one");
        thread.set_results(&(operation.exchange)(&inputs, lane, [thread.operand(1), thread.operand(2)]));
        thread.state = State::Ready;
    }
    group
}
