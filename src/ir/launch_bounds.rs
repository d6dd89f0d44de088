//! The largest block that a kernel is launched with, and how many such blocks should run side by side.

use crate::llvm::{Attributed, Function, Module, Position};
use std::fmt;

/// An attribute with a kernel's bounds, whoever stated them.
pub const TAG: &str = "ptx-link-launch-bounds";
/// What both vendors allow in a block.
pub const MOST_THREADS: u32 = 1024;
/// No GPU holds more on one multiprocessor.
const MOST_BLOCKS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaunchBounds {
    pub max_threads: u32,
    /// On one multiprocessor or compute unit.
    pub min_blocks: Option<u32>,
}

impl LaunchBounds {
    pub fn of(kernel: Function<'_>) -> Option<Self> {
        kernel.text_attribute(TAG)?.parse().ok()
    }

    pub fn record<'m>(self, module: &'m Module, kernel: Function<'m>) {
        kernel.add_attribute(Position::Function, module.context().string_attribute(TAG, &self.to_string()));
    }
}

/// `THREADS` or `THREADS,BLOCKS`.
impl std::str::FromStr for LaunchBounds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |digits: &str, what: &str, most: u32| match digits.parse() {
            Ok(count) if (1..=most).contains(&count) => Ok(count),
            _ => Err(format!("expected 1 to {most} {what}, not `{digits}`")),
        };
        let (threads, blocks) = text.split_once(',').map_or((text, None), |(one, other)| (one, Some(other)));
        Ok(Self {
            max_threads: count(threads, "threads", MOST_THREADS)?,
            min_blocks: blocks.map(|blocks| count(blocks, "blocks", MOST_BLOCKS)).transpose()?,
        })
    }
}

impl fmt::Display for LaunchBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.max_threads)?;
        self.min_blocks.map_or(Ok(()), |blocks| write!(f, ",{blocks}"))
    }
}
