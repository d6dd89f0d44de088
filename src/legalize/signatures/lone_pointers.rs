//! For a struct of one pointer, rustc passes its address and clang its content. Both are a `ptr`.

use super::side::{Evidence, Place, Role};

/// A parameter as each compiler sees it.
#[derive(Clone, Copy)]
pub struct Views<'m> {
    pub rust: Place<'m>,
    pub clang: Place<'m>,
}

/// Whether any parameter may be such a struct. `None` is one that is known to be something else.
pub fn may_be_among(parameters: &[Option<Views>]) -> bool {
    let is_apart = |views: &Option<Views>| views.is_none_or(|views| views.clang.role == Role::Scalar);
    parameters.split(is_apart).any(|run| {
        let run: Vec<_> = run.iter().flatten().copied().collect();
        (0..run.len()).any(|index| may_be_one(run[index], &run[..index], &run[index + 1..]))
    })
}

fn may_be_one(Views { rust, clang }: Views, before: &[Views], after: &[Views]) -> bool {
    let Some(pointee) = rust.pointee.filter(|_| clang.pointee.is_none() && clang.ty == rust.ty) else {
        return false;
    };
    let is_word = pointee.alignment == 8 && pointee.size.is_none_or(|size| size == 8);
    match pointee.evidence {
        Evidence::Marked => false,
        Evidence::Temporary => pointee.size == Some(8),
        _ if clang.role != Role::Part => false,
        // Alone, it is no field of a pair.
        _ if before.is_empty() && after.is_empty() => pointee.alignment == 8,
        Evidence::Aligned => is_word && may_be_whole_structs(before) && may_be_whole_structs(after),
        Evidence::Lasting => false,
    }
}

/// rustc spreads only pairs, so an odd number of parts needs one that can stand alone.
fn may_be_whole_structs(parts: &[Views]) -> bool {
    let stands_alone = |part: &Views| part.rust.ty.address_space().is_some() || part.clang.role != Role::Part;
    parts.len().is_multiple_of(2) || parts.iter().step_by(2).any(stands_alone)
}
