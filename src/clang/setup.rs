//! `--clang-tools`: a directory in which ptx-link has the names of clang's linkers.

use super::StandIn;
use crate::diagnostics::{Diagnostic, Result};
use crate::os::{self, paths};
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns its absolute path. Builds may do this at the same time, and while they link.
pub fn make_tools_directory(named: Option<&Path>) -> Result<PathBuf> {
    let own = std::env::current_exe().map_err(|error| format!("cannot find ptx-link's own file: {error}"))?;
    let default = || dirs::data_local_dir().map(|data| data.join("ptx-link/clang"));
    let directory = named.map(Path::to_owned).or_else(default).ok_or_else(|| {
        Diagnostic::new("this user has no directory for data").help("name one: --clang-tools=DIR")
    })?;
    let failed = |error| Diagnostic::io("set up", &directory, error);
    let absolute =
        std::fs::create_dir_all(&directory).and_then(|()| std::path::absolute(&directory)).map_err(failed)?;
    let mut links = StandIn::ALL.map(|tool| absolute.join(paths::program_file(tool.name()))).to_vec();
    links.retain(|link| !paths::same_file(link, &own));
    // A link to another install of ptx-link may be replaced, but not a real linker.
    let is_ours = |link: &Path| link.read_link().is_ok_and(|target| target.file_name() == own.file_name());
    if let Some(taken) = links.iter().find(|link| link.symlink_metadata().is_ok() && !is_ours(link)) {
        return Err(Diagnostic::io("write", taken, "another program is there")
            .help("name an empty directory")
            .into());
    }
    for link in links {
        let staged =
            tempfile::Builder::new().make_in(&absolute, |path| os::symlink(&own, path)).map_err(failed)?;
        staged.persist(link).map_err(|error| failed(error.error))?;
    }
    Ok(absolute)
}

/// Replaces this process with a command that finds ptx-link as its device linker. Returns only if that fails.
pub fn launch(program: &OsStr, arguments: &[OsString]) -> Result<Infallible> {
    let directories = [vec![make_tools_directory(None)?], paths::directories_in("COMPILER_PATH")].concat();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env("COMPILER_PATH", std::env::join_paths(directories).map_err(|why| why.to_string())?);
    Err(Diagnostic::io("run", program.as_ref(), os::replace_process(command)).into())
}
