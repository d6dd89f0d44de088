//! More rows of the table, each with the name of the pass that it comes before.

use super::pass::Pass;

#[rustfmt::skip]
pub const ROWS: &[(&str, Pass)] = &[];
