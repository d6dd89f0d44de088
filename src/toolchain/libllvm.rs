//! Finds shared builds of LLVM: `libLLVM.so`, `libLLVM.dylib` and `LLVM-C.dll`.

use super::{OLDEST_SUPPORTED, Requirement};
use crate::input::Contents;
use crate::llvm::SharedLibrary;
use crate::os::{self, paths};
use std::iter::once_with;
use std::path::{Path, PathBuf};

pub fn load(path: &Path, requirement: &Requirement) -> Result<SharedLibrary, String> {
    if let Some(major) = major_in_name(path).filter(|&major| major < OLDEST_SUPPORTED) {
        return Err(format!("LLVM {major} is too old"));
    }
    let library = SharedLibrary::open(path)?;
    requirement.check(library.version)?;
    if !library.has(requirement.backend) {
        return Err(format!("LLVM {} has no {} back end", library.version, requirement.backend));
    }
    Ok(library)
}

fn major_in_name(path: &Path) -> Option<u32> {
    let name = path.file_name()?.to_str()?.strip_prefix("libLLVM")?;
    name.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

fn is_llvm(name: &str) -> bool {
    let is_shared = name.contains(".so") || name.ends_with(".dylib");
    name == "LLVM-C.dll" || (is_shared && (name.starts_with("libLLVM.") || name.starts_with("libLLVM-")))
}

/// The shared LLVMs in a directory. Small files of such a name are linker scripts.
fn within(directory: &Path) -> Vec<PathBuf> {
    let mut found = paths::entries(directory, is_llvm);
    found.retain(|path| path.metadata().is_ok_and(|file| file.len() > 1 << 16));
    found
}

fn newest_first(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.into_iter().filter_map(|path| path.canonicalize().ok()).collect();
    paths.sort_by_key(|path| std::cmp::Reverse(major_in_name(path)));
    paths
}

/// The one that a toolchain ships, and then the one that its compiler is linked with.
pub fn of_toolchain(sysroot: PathBuf) -> impl Iterator<Item = PathBuf> {
    let directory = sysroot.join(os::LIBRARY_DIRECTORY);
    newest_first(within(&directory))
        .into_iter()
        .chain(once_with(move || needed_by_rustc(&directory)).flatten())
}

/// On Nix, Gentoo and Fedora, LLVM lies outside the sysroot, and only `librustc_driver` says where.
/// The result is a bare name if the system's loader is to find it.
fn needed_by_rustc(directory: &Path) -> Option<PathBuf> {
    let drivers = paths::entries(directory, |name| name.starts_with("librustc_driver"));
    let driver = drivers.first()?.canonicalize().ok()?;
    let contents = Contents::open(&driver).ok()?;
    let elf = goblin::elf::Elf::parse(&contents).ok()?;
    let name = elf.libraries.iter().find(|name| is_llvm(name))?;
    let origin = driver.parent()?.to_str()?;
    for entry in elf.runpaths.iter().chain(&elf.rpaths).flat_map(|list| list.split(':')) {
        let path = Path::new(&entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)).join(name);
        if path.is_absolute() && path.is_file() {
            return path.canonicalize().ok();
        }
    }
    Some(name.into())
}

/// The user may name the library, its directory, or the prefix that it is installed under.
pub fn at(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut found = newest_first([within(&path), within(&path.join(os::LIBRARY_DIRECTORY))].concat());
    if found.is_empty() {
        found.push(path);
    }
    found.into_iter()
}

pub fn of_calling_clang() -> impl Iterator<Item = PathBuf> {
    let beside_clang = || {
        let clang = os::parent_program().filter(|caller| caller.to_string_lossy().contains("clang"))?;
        Some(newest_first(within(&clang.parent()?.parent()?.join(os::LIBRARY_DIRECTORY))))
    };
    once_with(beside_clang).flatten().flatten()
}

pub fn of_system() -> impl Iterator<Item = PathBuf> {
    once_with(|| newest_first(system_directories().iter().flat_map(|directory| within(directory)))).flatten()
}

fn system_directories() -> Vec<PathBuf> {
    const STANDARD: [&str; 5] =
        ["/usr/local/lib", "/usr/lib64", "/usr/lib", "/opt/homebrew/opt/llvm/lib", "/usr/local/opt/llvm/lib"];
    let mut directories = paths::directories_in(os::LIBRARY_PATH);
    directories.extend(
        paths::directories_in("CONDA_PREFIX").iter().map(|prefix| prefix.join(os::LIBRARY_DIRECTORY)),
    );
    directories
        .extend(paths::directories_in("ProgramFiles").iter().map(|programs| programs.join("LLVM/bin")));
    directories.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    directories.extend(STANDARD.map(PathBuf::from));
    // Debian has `/usr/lib/llvm-22`, Fedora `/usr/lib64/llvm22`, and Gentoo `/usr/lib/llvm/22`.
    let mut prefixes = paths::versioned(Path::new("/usr/lib/llvm"), "");
    for parent in ["/usr/lib", "/usr/lib64"] {
        prefixes.extend(paths::entries(Path::new(parent), |name| name.starts_with("llvm")));
    }
    directories.extend(prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]));
    directories
}
