//! Where a function or a static was written, by its debug info.

use crate::llvm::Global;

/// Parts of the paths at which cargo keeps the crates that it fetches, and rustup the standard library.
const DEPENDENCY_DIRECTORIES: [&str; 3] = ["/registry/src/", "/git/checkouts/", "/rustlib/src/"];
/// How the paths in a prebuilt standard library begin.
const PREBUILT_DIRECTORY: &str = "/rustc/";

/// With `/` between its parts.
pub fn of(global: Global<'_>) -> Option<String> {
    let (directory, name) = global.source_file()?;
    Some(std::path::Path::new(&directory).join(name).to_string_lossy().replace('\\', "/"))
}

/// Whether it is a kernel, or was written by the user and not fetched.
pub fn is_own(global: Global<'_>) -> bool {
    global.is_kernel() || of(global).is_some_and(|path| !is_dependency(&path))
}

fn is_dependency(path: &str) -> bool {
    path.starts_with(PREBUILT_DIRECTORY)
        || DEPENDENCY_DIRECTORIES.iter().any(|directory| path.contains(directory))
}
