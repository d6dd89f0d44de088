//! What is written for the host program that launches the kernels.

use clap::Args;
use std::path::PathBuf;

#[derive(Clone, Debug, Args)]
pub struct HostOptions {
    /// Write a Rust module that embeds the code and checks each launch's arguments
    #[arg(long, value_name = "FILE")]
    pub rust_module: Option<PathBuf>,
    /// Put only PTX in a fatbin or a Rust module
    #[arg(long)]
    pub no_cubins: bool,
    /// Print this machine's GPUs, which are what `native` means
    #[arg(long, help_heading = "Troubleshooting")]
    pub list_gpus: bool,
    /// This process links for one GPU of a list, and writes its results here for its parent.
    #[arg(long, hide = true)]
    pub answer_file: Option<PathBuf>,
    /// The objects, by number, that are for the list's other GPUs.
    #[arg(long, hide = true, value_delimiter = ',')]
    pub leave_out: Vec<usize>,
}
