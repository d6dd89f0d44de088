//! Where the vendors' programs and device libraries are.

use super::openmp::User;
use crate::cli::options::ToolOptions;
use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::{Backend, Function, Module};
use crate::os;
use crate::os::paths::{self, directories_in};
use crate::toolchain::Toolchains;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tool {
    Lld,
    Ptxas,
    Libdevice,
    Ocml,
    Ockl,
    OpenCl,
    OpenMpRuntime,
}

pub struct Found {
    pub path: PathBuf,
    /// Why this one.
    pub reason: String,
}

type Places<'a> = Box<dyn Iterator<Item = (PathBuf, String)> + 'a>;

impl Tool {
    pub const LIBRARIES: [Self; 5] =
        [Self::Libdevice, Self::Ocml, Self::Ockl, Self::OpenCl, Self::OpenMpRuntime];

    /// The program that makes a back end's default output from its units.
    pub fn finishing(backend: Backend) -> Option<Self> {
        (backend == Backend::Amdgpu).then_some(Self::Lld)
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Lld => "ld.lld",
            Self::Ptxas => "ptxas",
            Self::Libdevice => "libdevice.10.bc",
            Self::Ocml => "ocml.bc",
            Self::Ockl => "ockl.bc",
            Self::OpenCl => "opencl.bc",
            Self::OpenMpRuntime => "libomptarget.bc",
        }
    }

    /// The device library that a module is, whatever its file is called.
    pub fn library_in(module: &Module) -> Option<Self> {
        let defines = |name| module.function(name).is_some_and(|function| !function.is_declaration());
        let (library, _) = [
            (Self::Libdevice, ["__nv_powf", "__nv_brev", "__nv_cyl_bessel_i0"]),
            (Self::Ocml, ["__ocml_pow_f32", "__ocml_sin_f64", "__ocml_i0_f32"]),
            (Self::Ockl, ["__ockl_get_local_id", "__ockl_wfred_add_i32", "__ockl_hsa_signal_add"]),
            (Self::OpenCl, ["_Z13get_global_idj", "_Z3powff", "_Z7barrierj"]),
        ]
        .into_iter()
        .find(|(_, routines)| routines.iter().copied().all(defines))?;
        // A program that has been linked with all of a library is still a program.
        let is_routine = |function: Function| match library {
            Self::OpenCl => !function.is_kernel(),
            _ => function.is_local() || function.name().starts_with("__"),
        };
        module.definitions().all(is_routine).then_some(library)
    }

    pub fn flag(self) -> &'static str {
        match self {
            Self::Lld => "--lld",
            Self::Ptxas => "--ptxas",
            Self::Libdevice => "--libdevice",
            Self::OpenMpRuntime => "--openmp-runtime",
            _ => "--rocm-device-libs",
        }
    }

    pub fn install_help(self) -> String {
        let (package, variable) = match self {
            Self::Lld => ("a rustup toolchain, which has rust-lld, or the package lld", "PATH"),
            Self::Ptxas => {
                ("the CUDA toolkit (nvidia-cuda-toolkit; conda-forge's cuda-nvcc-tools)", "CUDA_PATH")
            }
            Self::Libdevice => (
                "libdevice with the CUDA toolkit (nvidia-cuda-toolkit; conda-forge's cuda-nvvm-impl)",
                "CUDA_PATH",
            ),
            Self::OpenMpRuntime => ("the OpenMP device runtime of the same release as clang", "LIBRARY_PATH"),
            _ => ("the package rocm-device-libs", "ROCM_PATH"),
        };
        format!("install {package}, or point to it with {variable} or {}", self.flag())
    }

    /// Where it lies below an installation's prefix, or a directory that the user names.
    fn below(self, prefix: &Path) -> Option<PathBuf> {
        let directories: &[&str] = match self {
            Self::Lld | Self::Ptxas => &["bin", ""],
            Self::Libdevice => &["nvvm/libdevice", "libdevice", ""],
            _ => &["amdgcn/bitcode", "lib/amdgcn/bitcode", "lib64/amdgcn/bitcode", "lib/bitcode", ""],
        };
        let is_library = Self::LIBRARIES.contains(&self);
        let file = if is_library { self.file_name().into() } else { paths::program_file(self.file_name()) };
        directories.iter().map(|directory| prefix.join(directory).join(&file)).find(|path| path.is_file())
    }

    /// Finds a library for the code that needs it.
    pub fn find_for(
        self,
        user: Option<User>,
        options: &ToolOptions,
        toolchains: &Toolchains,
    ) -> Result<Option<Found>> {
        let Some(user) = user.filter(|_| self == Self::OpenMpRuntime) else {
            return self.find(options, toolchains);
        };
        match &options.openmp_runtime {
            None => Ok(user.find_runtime().filter(|_| !options.no_device_libs)),
            Some(named) => match user.runtimes_in(named).next() {
                Some(path) => Ok(Some(Found { path, reason: format!("named by {}", self.flag()) })),
                None => self.find(options, toolchains),
            },
        }
    }

    pub fn find(self, options: &ToolOptions, toolchains: &Toolchains) -> Result<Option<Found>> {
        let named = match self {
            Self::Lld => &options.lld,
            Self::Ptxas => &options.ptxas,
            Self::Libdevice => &options.libdevice,
            Self::OpenMpRuntime => &options.openmp_runtime,
            _ => &options.rocm_device_libs,
        };
        if let Some(named) = named {
            let is_one_file = !matches!(self, Self::Ocml | Self::Ockl | Self::OpenCl) && named.is_file();
            let path = if is_one_file { Some(named.clone()) } else { self.below(named) };
            let path = path.and_then(|path| std::path::absolute(path).ok());
            let path = path.ok_or_else(|| {
                format!("cannot find {} at {} {}", self.file_name(), self.flag(), named.display())
            })?;
            return Ok(Some(Found { path, reason: format!("named by {}", self.flag()) }));
        }
        if options.no_device_libs && Self::LIBRARIES.contains(&self) {
            return Ok(None);
        }
        let mut places: Places = match self {
            Self::Lld => lld_places(toolchains),
            Self::Ptxas => Box::new(on_path("ptxas").chain(self.within(cuda_prefixes()))),
            Self::Libdevice => self.within(cuda_prefixes()),
            Self::OpenMpRuntime => return Ok(None),
            _ => self.within(rocm_prefixes()),
        };
        Ok(places.next().map(|(path, reason)| Found { path, reason }))
    }

    pub fn require(self, options: &ToolOptions, toolchains: &Toolchains) -> Result<PathBuf> {
        let missing =
            || Diagnostic::new(format!("cannot find {}", self.file_name())).help(self.install_help());
        let found = self.find(options, toolchains)?.ok_or_else(missing)?;
        log::info!("using {} ({})", found.path.display(), found.reason);
        Ok(found.path)
    }

    fn within(self, prefixes: Places<'_>) -> Places<'_> {
        Box::new(prefixes.filter_map(move |(prefix, reason)| Some((self.below(&prefix)?, reason))))
    }
}

fn on_path(program: &str) -> impl Iterator<Item = (PathBuf, String)> {
    std::iter::once_with(move || Some((paths::find_program(program)?, "on PATH".into()))).flatten()
}

fn lld_places(toolchains: &Toolchains) -> Places<'_> {
    let bundled = toolchains.sysroots().filter_map(|(sysroot, reason)| {
        let hosts = paths::entries(&sysroot.join("lib/rustlib"), |_| true);
        Some((
            hosts
                .iter()
                .map(|host| host.join("bin").join(paths::program_file("rust-lld")))
                .find(|path| os::is_program(path))?,
            reason.into(),
        ))
    });
    let beside_clang = || {
        let lld = os::parent_program()?.with_file_name(paths::program_file("ld.lld"));
        os::is_program(&lld).then(|| (lld, "the calling clang's".into()))
    };
    let versioned =
        directories_in("PATH").into_iter().flat_map(|directory| paths::versioned(&directory, "ld.lld-"));
    Box::new(
        bundled
            .chain(std::iter::once_with(beside_clang).flatten())
            .chain(on_path("rust-lld"))
            .chain(on_path("ld.lld"))
            .chain(versioned.map(|path| (path, "on PATH".into()))),
    )
}

fn prefixes(
    variables: &'static [&str],
    programs: &'static [&str],
    standard: fn() -> Vec<PathBuf>,
) -> Places<'static> {
    let named = variables
        .iter()
        .flat_map(|name| directories_in(name).into_iter().map(move |path| (path, format!("from {name}"))));
    let beside =
        programs.iter().filter_map(|name| Some((paths::prefix_of(name)?, format!("beside {name} on PATH"))));
    let standard = std::iter::once_with(standard).flatten().map(|path| (path, "a standard place".into()));
    Box::new(named.chain(beside).chain(standard))
}

fn cuda_prefixes() -> Places<'static> {
    prefixes(&["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CONDA_PREFIX"], &["ptxas", "nvcc"], || {
        let fixed = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit"];
        [fixed.map(PathBuf::from).into(), paths::versioned(Path::new("/usr/local"), "cuda-")].concat()
    })
}

fn rocm_prefixes() -> Places<'static> {
    prefixes(
        &["HIP_DEVICE_LIB_PATH", "ROCM_PATH", "ROCM_HOME", "CONDA_PREFIX"],
        &["hipcc", "amdclang", "rocminfo"],
        || {
            let mut places =
                [vec!["/opt/rocm".into()], paths::versioned(Path::new("/opt"), "rocm-")].concat();
            for llvm in paths::versioned(Path::new("/usr/lib"), "llvm-") {
                places.extend(paths::versioned(&llvm.join("lib/clang"), ""));
            }
            places.extend([format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into(), "/usr".into()]);
            places
        },
    )
}
