//! Tests of the `ptx-link` program, as its users run it.

#[path = "../support/mod.rs"]
mod support;

mod cargo;
mod command_line;
mod compute;
mod differential;
mod examples;
mod gpu;
mod instructions;
mod resolution;
mod robustness;
mod units;
