//! Turns an opcode and its operands into an instruction. One that is not implemented in full, with all
//! its modifiers and operands, fails when it is run.

use super::barrier::Barrier;
use super::memory::Space;
use super::numbers::{Kind, Type};
use super::opcode::Opcode;
use super::program::{Action, Instruction, Operand};
use super::warp::WarpOperation;
use super::{arithmetic, floats};

/// Memory is sequentially consistent here, and has no caches.
const ORDERINGS: [&str; 7] = ["weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"];
const SCOPES: [&str; 5] = ["cta", "cluster", "gpu", "gl", "sys"];
const CACHE_OPERATORS: [&str; 8] = ["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"];

/// `groups` are the operands as commas part them, each a single one or a list.
pub fn instruction(
    text: &str,
    line: usize,
    guard: Option<Operand>,
    mut groups: Vec<Vec<Operand>>,
) -> Instruction {
    let opcode = Opcode::new(text);
    let action = match (action(&opcode, &groups), opcode.unknown_modifier()) {
        (None, _) => Action::Fail("it is not emulated".into()),
        (_, Some(modifier)) => Action::Fail(format!("`.{modifier}` is not emulated")),
        (Some(action), None) => action,
    };
    let has_results = match action {
        Action::Store(..) | Action::Branch | Action::IndexedBranch | Action::StackRestore => false,
        Action::Barrier(barrier) => barrier.reduces(),
        _ => !groups.is_empty() && !matches!(opcode.name, "red" | "bar"),
    };
    let may_race = match action {
        Action::Load(space, _) | Action::Store(space, _) => {
            matches!(space, None | Some(Space::Global | Space::Shared))
        }
        _ => matches!(action, Action::Atomic { .. } | Action::WideAtomic(_)),
    };
    let results = if has_results { groups.remove(0) } else { Vec::new() };
    Instruction { opcode: text.to_owned(), line, guard, action, results, operands: groups.concat(), may_race }
}

fn action(opcode: &Opcode, groups: &[Vec<Operand>]) -> Option<Action> {
    if matches!(opcode.name, "bra" | "brx" | "call" | "ret") {
        opcode.allow(&["uni"]);
    }
    Some(match opcode.name {
        "mov" if groups.iter().any(|group| group.len() > 1) => {
            Action::Repack(opcode.choose(&[("b16", 16), ("b32", 32), ("b64", 64), ("b128", 128)])?)
        }
        "ld" | "ldu" | "st" | "atom" | "red" => access(opcode, groups)?,
        "cvta" if opcode.has("u64") => {
            opcode.allow(&["to"]);
            let space = opcode.find(Space::named)?;
            Action::Compute(Box::new(move |[address, ..], _| space.convert(address)))
        }
        "isspacep" => Action::IsIn(opcode.find(Space::named)?),
        "alloca" if opcode.has("u64") => Action::Alloca,
        "stacksave" if opcode.has("u64") => Action::StackSave,
        "stackrestore" if opcode.has("u64") => Action::StackRestore,
        "bra" => Action::Branch,
        "brx" if opcode.has("idx") => Action::IndexedBranch,
        "call" => Action::Call,
        "ret" => Action::Return,
        "exit" => Action::Exit,
        "trap" => Action::Fail("it traps".into()),
        "bar" if opcode.has("warp") => Action::Warp(WarpOperation::decode(opcode)?),
        "shfl" | "vote" | "match" | "redux" | "activemask" => Action::Warp(WarpOperation::decode(opcode)?),
        "bar" | "barrier" => Action::Barrier(Barrier::decode(opcode)?),
        "fence" | "membar" => {
            opcode.allow(&ORDERINGS);
            opcode.allow(&SCOPES);
            Action::Nothing
        }
        "nanosleep" if opcode.has("u32") => Action::Nothing,
        name => {
            let count = groups.iter().skip(1).map(Vec::len).sum();
            Action::Compute(arithmetic::decode_with_operands(name, opcode, count)?)
        }
    })
}

fn access(opcode: &Opcode, groups: &[Vec<Operand>]) -> Option<Action> {
    opcode.allow(&ORDERINGS);
    opcode.allow(&SCOPES);
    let (space, is_wide) = (opcode.find(Space::named), opcode.has("b128"));
    let ty = if is_wide { Type { kind: Kind::Unsigned, bits: 64 } } else { opcode.find(Type::named)? };
    let size = ty.bytes() << u32::from(opcode.is_paired);
    if matches!(opcode.name, "atom" | "red") {
        if is_wide {
            return opcode.one_of(&["exch", "cas"]).map(|_| Action::WideAtomic(space));
        }
        let [on_global, on_shared] = [Space::Global, Space::Shared].map(|home| atomic(opcode, ty, home));
        return Some(Action::Atomic { space, size, on_global: on_global?, on_shared: on_shared? });
    }
    opcode.allow(&CACHE_OPERATORS);
    let is_store = opcode.name == "st";
    let lanes = opcode.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1) << u32::from(is_wide);
    if opcode.is_paired || groups.len() != 2 || groups[usize::from(is_store)].len() != lanes {
        return None;
    }
    Some(if is_store { Action::Store(space, ty) } else { Action::Load(space, ty) })
}

fn atomic(opcode: &Opcode, ty: Type, home: Space) -> Option<arithmetic::Operation> {
    opcode.allow(&["noftz"]);
    if home == Space::Global && opcode.has("add") && opcode.has("f32") && !opcode.has("noftz") {
        // Global memory's adder flushes denormal inputs and results. Shared memory's does not.
        return floats::decode("add", &Opcode::new("add.ftz.f32"), ty);
    }
    let names = ["and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max"];
    arithmetic::decode(opcode.one_of(&names)?, opcode)
}
