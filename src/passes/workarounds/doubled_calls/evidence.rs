//! Tells rustc's copies from operations that the source has in both arms. Some warp operations mean one
//! thing if the whole warp runs them, and another if each arm's lanes do.

use super::collectives::Class;
use super::regions::{Region, Site, Sites};
use crate::llvm::{Attributed, Opcode, Value};
use crate::passes::speed::pipelines::has_promotable_alloca;

/// How far back two operands are compared.
const DEEPEST_EXPRESSION: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// They are copies, or joining them changes nothing.
    Copies,
    Harmless,
    Unknown,
}

pub fn weigh(sites: &Sites<'_>, region: &Region, copies_any_call: bool) -> Verdict {
    let classes = || sites.among(region).flat_map(|site| &site.leaves).map(|leaf| leaf.class);
    if classes().all(|class| class == Class::UnalignedBarrier) {
        return Verdict::Harmless;
    }
    // With debug info, only sites at one place in the source were taken for copies.
    if classes().all(|class| class <= Class::NamedLanes)
        || sites.among(region).all(|site| !site.source_positions.is_empty())
    {
        return Verdict::Copies;
    }
    let is_convergent = |site: &Site| {
        site.call.has("convergent")
            || site.call.callee().as_function().is_some_and(|callee| callee.has("convergent"))
    };
    if !copies_any_call && sites.among(region).all(is_convergent) {
        return Verdict::Harmless;
    }
    let has = |site: &Site, class| site.leaves.iter().any(|leaf| leaf.class == class);
    let asks_for_mask = |arm: &Vec<usize>| arm.iter().any(|&site| has(&sites.all[site], Class::ActiveMask));
    // Code that asks which lanes are active is written for any, and rustc copies only when it optimises.
    if region.arms.iter().all(asks_for_mask) || has_promotable_alloca(sites.all[0].call.function()) {
        return Verdict::Harmless;
    }
    let are_copies = |[one, other]: [&Site; 2]| {
        let depends_on_lanes = has(one, Class::ActiveLanes) || has(one, Class::ActiveMask);
        let mut operands = one.call.arguments().zip(other.call.arguments());
        !depends_on_lanes
            || operands.all(|(a, b)| is_branch_condition(a, b) || are_alike(a, b, DEEPEST_EXPRESSION))
    };
    match sites.pairs(region) {
        Some(pairs) if pairs.iter().copied().all(are_copies) => Verdict::Copies,
        _ => Verdict::Unknown,
    }
}

/// Within the arms, rustc has replaced the branch's own condition by `true` and `false`.
fn is_branch_condition(one: Value<'_>, other: Value<'_>) -> bool {
    one.ty().integer_bits() == Some(1) && one.is_constant() && other.is_constant()
}

/// Whether both are computed in the same way from the same values.
fn are_alike<'m>(one: Value<'m>, other: Value<'m>, depth: u32) -> bool {
    let Some((left, right)) = one.as_instruction().zip(other.as_instruction()).filter(|_| one != other)
    else {
        return one == other;
    };
    depth > 0
        && !matches!(left.opcode(), Opcode::Phi | Opcode::Alloca)
        && left.is_same_operation(right)
        && left.operand_count() == right.operand_count()
        && left.operands().zip(right.operands()).all(|(a, b)| are_alike(a, b, depth - 1))
}
