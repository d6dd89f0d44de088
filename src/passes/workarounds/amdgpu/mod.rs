//! Faults of the AMDGPU back end.

use crate::passes::pass::Pass;

/// These run after the other passes of their stage.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[];
