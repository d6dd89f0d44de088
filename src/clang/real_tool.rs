//! Finds and runs the program that ptx-link stands in for.

use super::StandIn;
use crate::diagnostics::{Diagnostic, Error};
use crate::os::{self, paths};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// Lists the copies of ptx-link that have asked for the real tool, so that a copy under that tool's
/// name passes the work on, and never back.
pub const HANDED_OVER_BY: &str = "PTX_LINK_HANDED_OVER_BY";

/// Replaces this process with the real tool. Returns only if that fails.
pub(super) fn hand_over(tool: StandIn, arguments: &[OsString]) -> Error {
    let mut copies = paths::directories_in(HANDED_OVER_BY);
    copies.extend(std::env::current_exe());
    let is_real =
        |path: &PathBuf| os::is_program(path) && !copies.iter().any(|copy| paths::same_file(copy, path));
    let Some(real) = candidates(tool).find(is_real) else {
        let package = if tool == StandIn::NvlinkWrapper { "clang-tools" } else { "lld" };
        return Diagnostic::new(format!("this is work for the real {}, which cannot be found", tool.name()))
            .note("ptx-link stands in for it only in device links")
            .help(format!("install the package {package}, or put it on PATH"))
            .into();
    };
    let mut command = Command::new(&real);
    command.args(arguments).env(HANDED_OVER_BY, std::env::join_paths(copies).unwrap_or_default());
    Diagnostic::io("run", &real, os::replace_process(command)).into()
}

/// In the order in which clang would have looked, and then Debian's names with versions.
fn candidates(tool: StandIn) -> impl Iterator<Item = PathBuf> {
    let mut directories = paths::directories_in("COMPILER_PATH");
    directories.extend(os::parent_program().and_then(|caller| Some(caller.parent()?.to_owned())));
    directories.extend(paths::directories_in("PATH"));
    let plain: Vec<_> =
        directories.iter().map(|directory| directory.join(paths::program_file(tool.name()))).collect();
    let prefix = format!("{}-", tool.name());
    plain
        .into_iter()
        .chain(directories.into_iter().flat_map(move |directory| paths::versioned(&directory, &prefix)))
}
