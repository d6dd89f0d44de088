//! Finds OpenMP's device runtime, of which each release of clang has its own.

use super::tools::Found;
use crate::input::{self, Contents};
use crate::os::{self, paths};
use std::path::{Path, PathBuf};

/// A module of OpenMP device code has this flag.
pub const DEVICE_FLAG: &str = "openmp-device";
/// LLVM's optimiser for OpenMP adds calls of these.
pub const CALLED_BY_OPTIMIZER: &[&str] = &[
    "__kmpc_barrier_simple_generic",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
    "__kmpc_get_warp_size",
];

pub fn is_runtime_routine(symbol: &str) -> bool {
    ["__kmpc_", "__llvm_omp_", "llvm_omp_", "ompx_", "omp_"].iter().any(|prefix| symbol.starts_with(prefix))
}

/// What a device library must suit.
#[derive(Clone, Copy)]
pub struct User<'a> {
    pub cpu: &'a str,
    pub clang_version: Option<u32>,
}

impl User<'_> {
    /// Up to LLVM 19 there is a file for each GPU, and later one for each vendor.
    pub(super) fn runtimes_in(self, directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let (vendor, triple) = match self.cpu.starts_with("gfx") {
            true => ("amdgpu", "amdgcn-amd-amdhsa"),
            false => ("nvptx", "nvptx64-nvidia-cuda"),
        };
        let (own, any) =
            (format!("libomptarget-{vendor}-{}.bc", self.cpu), format!("libomptarget-{vendor}.bc"));
        let paths = [directory.join(own), directory.join(&any), directory.join(triple).join(any)];
        paths.into_iter().filter(|path| path.is_file())
    }

    pub(super) fn find_runtime(self) -> Option<Found> {
        let clang = self.clang_version?;
        let is_of_release = |path: &PathBuf| {
            Contents::open(path).is_ok_and(|bytes| {
                input::Object::from_file(String::new(), &bytes)
                    .is_ok_and(|object| object.llvm_version == Some(clang))
            })
        };
        let mut directories = paths::directories_in("LIBRARY_PATH");
        let mut prefixes: Vec<_> = os::parent_program()
            .and_then(|caller| Some(caller.parent()?.parent()?.to_owned()))
            .into_iter()
            .collect();
        prefixes.extend(
            ["clang".to_owned(), format!("clang-{clang}")].iter().filter_map(|name| paths::prefix_of(name)),
        );
        prefixes.extend(paths::directories_in("CONDA_PREFIX"));
        prefixes.extend(
            [format!("/usr/lib/llvm-{clang}"), format!("/usr/lib64/llvm{clang}"), "/usr".into()]
                .map(PathBuf::from),
        );
        directories.extend(prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]));
        let path =
            directories.iter().flat_map(|directory| self.runtimes_in(directory)).find(is_of_release)?;
        Some(Found { path, reason: format!("that of clang {clang}") })
    }
}
