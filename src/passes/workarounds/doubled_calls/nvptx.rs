//! NVIDIA's barriers and warp operations. From sm_70 on, the threads of a warp may meet at different
//! instructions, unless those are `.aligned`.

use super::collectives::{Class, Leaf};
use crate::llvm::{Assembly, Builder, Call, Module};

const MATRIX_OPERATIONS: [&str; 6] = ["mma", "wmma", "wgmma", "ldmatrix", "stmatrix", "movmatrix"];

pub fn has_independent_threads(sm: u32) -> bool {
    sm >= 70
}

/// A barrier keeps its key when it is unaligned, so that its other copies are still found.
pub fn classify(call: Call<'_>, sm: u32) -> Option<Leaf> {
    if let Some(text) = call.callee().assembly_text() {
        let class =
            words(&text).filter_map(|word| class_of(word.trim_end_matches(is_separator), sm)).min()?;
        let key = if has_independent_threads(sm) { unaligned_text(&text) } else { text };
        return Some(Leaf::new(class, &key, call, 0..0));
    }
    let intrinsic = call.intrinsic()?;
    let name = intrinsic.strip_prefix("nvvm.")?;
    Some(match class_of(name, sm)? {
        // The barrier's number and thread count identify it, but a reduction's predicate does not.
        class @ (Class::Barrier | Class::UnalignedBarrier) => {
            let numbers = call.argument_count() - u32::from(call.ty().is_sized());
            let key =
                unaligned_intrinsic(name).filter(|_| has_independent_threads(sm)).unwrap_or(name.into());
            let leaf = Leaf::new(class, &key, call, 0..numbers);
            if name == "barrier0" { Leaf { key: format!("{key}, i32 0"), ..leaf } } else { leaf }
        }
        // So does the mask of lanes.
        class => Leaf::new(class, name, call, 0..u32::from(name.contains(".sync"))),
    })
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ",;{}".contains(character)
}

/// Each with the separator after it.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(is_separator)
}

/// `name` is an instruction's or an intrinsic's.
fn class_of(name: &str, sm: u32) -> Option<Class> {
    let has = |part| name.split('.').any(|own| own == part);
    let in_lockstep = |class| (!has_independent_threads(sm)).then_some(class);
    let is_old_intrinsic = ["barrier", "barrier.n"].contains(&name);
    match name.split('.').next()? {
        "bar" if has("warp") => in_lockstep(Class::NamedLanes),
        "bar" if name.contains('.') => Some(Class::Barrier),
        "barrier0" => Some(Class::Barrier),
        "barrier" if has("aligned") || is_old_intrinsic => Some(Class::Barrier),
        "barrier" => in_lockstep(Class::Barrier).or(Some(Class::UnalignedBarrier)),
        "shfl" | "vote" if has("sync") => in_lockstep(Class::NamedLanes),
        "shfl" => in_lockstep(Class::Permute),
        "vote" => in_lockstep(Class::ActiveLanes),
        first if MATRIX_OPERATIONS.contains(&first) || has("aligned") => Some(Class::NamedLanes),
        _ => None,
    }
}

/// Its operands are the same, but that `barrier0` has none.
fn unaligned_intrinsic(name: &str) -> Option<String> {
    match name {
        "barrier0" | "barrier.n" | "bar.sync" => Some("barrier.sync".into()),
        "barrier" => Some("barrier.sync.cnt".into()),
        _ if name.starts_with("barrier0.") => None,
        _ => Some(name.replace(".aligned", "")),
    }
}

fn unaligned_text(text: &str) -> String {
    let unaligned = |word: &str| match word.split_once('.') {
        Some(("bar", rest)) if !rest.starts_with("warp") => format!("barrier.{rest}"),
        Some(("barrier", _)) => word.replace(".aligned", ""),
        _ => word.to_owned(),
    };
    words(text).map(unaligned).collect()
}

/// Turns each `bar.sync` into a `barrier.sync`. Changes nothing, and returns false, if this LLVM has no
/// such form of one of them.
pub fn unalign<'m>(module: &'m Module, barriers: &[Call<'m>]) -> bool {
    let intrinsic_for = |call: Call| unaligned_intrinsic(call.intrinsic()?.strip_prefix("nvvm.")?);
    if !barriers.iter().all(|&call| call.callee().is_inline_assembly() || intrinsic_for(call).is_some()) {
        return false;
    }
    for &call in barriers {
        let builder = Builder::before(module, *call);
        let mut arguments: Vec<_> = call.arguments().collect();
        let unaligned = if let Some(name) = intrinsic_for(call) {
            if name == "barrier.sync" && arguments.is_empty() {
                arguments.push(module.context().integer_type(32).zero());
            }
            builder.call_named(module, &format!("llvm.nvvm.{name}"), call.ty(), &arguments)
        } else {
            let text = &unaligned_text(&call.callee().assembly_text().unwrap_or_default());
            let constraints = &call.callee().assembly_constraints().unwrap_or_default();
            builder.assembly(Assembly { text, constraints, has_side_effects: true }, call.ty(), &arguments)
        };
        call.replace_with(**unaligned);
    }
    true
}
