//! On AMDGPU, rustc passes a struct of one pointer by its address, and clang passes the pointer itself.
//! Both are a `ptr`, so only attributes can tell that the two sides differ.
//!
//! ```llvm
//! ; rustc
//! call void @f(ptr align 8 dereferenceable(8) %address_of_struct)
//! ; clang
//! define void @f(ptr %pointer_in_struct)
//! ```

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
        // With no struct parts beside it, it cannot be one half of a two-field struct.
        _ if before.is_empty() && after.is_empty() => pointee.alignment == 8,
        Evidence::Aligned => is_word && may_be_whole_structs(before) && may_be_whole_structs(after),
        Evidence::Lasting => false,
    }
}

/// Whether these parameters can be divided into whole structs. rustc passes only a two-field struct
/// field by field, so an odd number of them must include one that is a struct by itself.
fn may_be_whole_structs(parts: &[Views]) -> bool {
    let stands_alone = |part: &Views| part.rust.ty.address_space().is_some() || part.clang.role != Role::Part;
    parts.len().is_multiple_of(2) || parts.iter().step_by(2).any(stands_alone)
}
