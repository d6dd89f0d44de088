//! The device libraries on this machine. Each is looked for only when a link needs it.

use crate::cli::options::ToolOptions;
use crate::diagnostics::Result;
use crate::input::Contents;
use crate::target::{Tool, openmp::User};
use crate::toolchain::Toolchains;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

pub struct Library {
    pub path: PathBuf,
    pub contents: Contents,
}

pub struct Libraries<'a> {
    options: &'a ToolOptions,
    toolchains: &'a Toolchains,
    searched: [OnceCell<Option<Library>>; Tool::LIBRARIES.len()],
}

impl<'a> Libraries<'a> {
    pub fn new(options: &'a ToolOptions, toolchains: &'a Toolchains) -> Self {
        Self { options, toolchains, searched: Default::default() }
    }

    pub(super) fn number(tool: Tool) -> usize {
        Tool::LIBRARIES.iter().position(|&library| library == tool).expect("only libraries are linked")
    }

    pub fn get(&self, tool: Tool, user: Option<User>) -> Result<Option<&Library>> {
        let cell = &self.searched[Self::number(tool)];
        if cell.get().is_none() {
            let found = tool.find_for(user, self.options, self.toolchains)?;
            match &found {
                Some(found) => log::info!("using {} ({})", found.path.display(), found.reason),
                None => log::info!("found no {}", tool.file_name()),
            }
            let library = found
                .map(|found| {
                    Contents::open(&found.path).map(|contents| Library { path: found.path, contents })
                })
                .transpose()?;
            cell.get_or_init(|| library);
        }
        Ok(cell.get().and_then(Option::as_ref))
    }

    /// The libraries that were looked for, and where each was found.
    pub fn searches(&self) -> impl Iterator<Item = (Tool, Option<&Library>)> {
        Tool::LIBRARIES
            .into_iter()
            .zip(&self.searched)
            .filter_map(|(tool, cell)| Some((tool, cell.get()?.as_ref())))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.searches().filter_map(|(_, library)| Some(library?.path.as_path()))
    }

    /// A hash of the library that a search for `tool` gives.
    pub fn fingerprint(&self, tool: Tool) -> Option<u128> {
        // Which one is needed shows only during the link.
        if tool == Tool::OpenMpRuntime && self.searched[Self::number(tool)].get().is_none() {
            return None;
        }
        Some(xxhash_rust::xxh3::xxh3_128(&self.get(tool, None).ok()??.contents))
    }
}
