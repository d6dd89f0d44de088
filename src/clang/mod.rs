//! Stands in for the programs that clang runs for a device link, and hands them any other work.

mod real_tool;
mod setup;

pub use real_tool::HANDED_OVER_BY;
pub use setup::make_tools_directory;

use crate::cli;
use crate::diagnostics::Result;
use crate::input::{self, Contents, Format};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Returns ptx-link's arguments, given those of this process. If they are for another program, it runs that
/// in this one's place.
pub fn own_arguments(mut given: impl Iterator<Item = OsString>) -> Result<Vec<OsString>> {
    let stand_in = given.next().and_then(|program| StandIn::run_as(&program));
    let arguments: Vec<_> = given.collect();
    match (stand_in, &arguments[..]) {
        (Some(tool), _) => tool.adopt(&arguments).ok_or_else(|| real_tool::hand_over(tool, &arguments)),
        // The command's arguments must not be read as response files or a dialect.
        (None, [flag, program, rest @ ..]) if flag == "--launch" => match setup::launch(program, rest)? {},
        _ => Ok(arguments),
    }
}

/// A name under which clang looks for its linker.
#[derive(Clone, Copy, PartialEq)]
enum StandIn {
    /// HIP's old driver runs this.
    Lld,
    /// HIP's new driver, OpenCL and OpenMP for AMD GPUs, and host links with `-fuse-ld=lld`.
    LdLld,
    /// CUDA, and OpenMP for NVIDIA GPUs.
    NvlinkWrapper,
}

impl StandIn {
    const ALL: [Self; 3] = [Self::Lld, Self::LdLld, Self::NvlinkWrapper];

    fn name(self) -> &'static str {
        match self {
            Self::Lld => "lld",
            Self::LdLld => "ld.lld",
            Self::NvlinkWrapper => "clang-nvlink-wrapper",
        }
    }

    /// `program` is the path by which this process was run.
    fn run_as(program: &OsStr) -> Option<Self> {
        let file = Path::new(program).file_name()?;
        Self::ALL.into_iter().find(|tool| *file == *crate::os::paths::program_file(tool.name()))
    }

    /// The arguments for ptx-link, or `None` if this is work for the real tool.
    fn adopt(self, arguments: &[OsString]) -> Option<Vec<OsString>> {
        let expanded = cli::expand_response_files(arguments).ok()?;
        let has = |flags: &[&str]| expanded.iter().any(|argument| flags.iter().any(|flag| argument == flag));
        // A relocatable link must keep every symbol, and the others are not links.
        if std::env::var_os(HANDED_OVER_BY).is_some()
            || has(&["-r", "--relocatable", "--dry-run", "--version"])
        {
            return None;
        }
        // The output may exist already, as code for any machine.
        let previous = std::iter::once(None).chain(expanded.iter().map(Some));
        let inputs =
            expanded.iter().zip(previous).filter(|(_, previous)| previous.is_none_or(|flag| flag != "-o"));
        let mut objects = inputs.filter_map(|(input, _)| first_object(input.as_ref()));
        if self == Self::NvlinkWrapper {
            // clang has already compiled any other input, which leaves nothing to improve or cache.
            return objects
                .any(|(format, _)| format == Format::Bitcode)
                .then(|| cli::from_nvlink_wrapper(expanded));
        }
        let names_gpu = |argument: &OsString| {
            let text = argument.to_string_lossy();
            text.ends_with("elf64_amdgpu") || text.contains("=mcpu=gfx")
        };
        let is_for_gpu = expanded.iter().any(names_gpu)
            || objects.next().is_some_and(|(_, triple)| triple.starts_with("amdg"));
        is_for_gpu.then(|| ["-shared".into()].into_iter().chain(expanded).collect())
    }
}

/// The format and triple of the object that a file is, or of the first in an archive.
fn first_object(path: &Path) -> Option<(Format, String)> {
    // Reading a pipe would take its contents from the real tool.
    if !path.is_file() {
        return None;
    }
    input::peek(&Contents::open(path).ok()?)
}
