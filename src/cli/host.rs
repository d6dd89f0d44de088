//! What is written for the host program that launches the kernels.

use clap::Args;

#[derive(Clone, Debug, Args)]
pub struct HostOptions {}
