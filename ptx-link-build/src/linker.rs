//! Finds and runs the `ptx-link` program.

use crate::watch::Watched;
use crate::{Error, Result, run};
use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// These choose the LLVM, the assembler and the device libraries that it uses.
const VARIABLES: [&str; 8] = [
    "PTX_LINK_LLVM",
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDA_ROOT",
    "CONDA_PREFIX",
    "HIP_DEVICE_LIB_PATH",
    "ROCM_PATH",
    "ROCM_HOME",
];

pub struct Linker {
    pub path: PathBuf,
    /// It changes when the program or its variables do, which cargo would not notice.
    pub stamp: u64,
}

impl Linker {
    pub fn find(watched: &mut Watched) -> Result<Self> {
        let on_path = || {
            let file = format!("ptx-link{}", env::consts::EXE_SUFFIX);
            env::split_paths(&env::var_os("PATH")?)
                .map(|directory| directory.join(&file))
                .find(|path| path.is_file())
        };
        let path = watched.variable("PTX_LINK").map(PathBuf::from).or_else(on_path);
        let path = path.ok_or_else(|| {
            Error::new("cannot find ptx-link on PATH, and PTX_LINK is not set").help(how_to_install())
        })?;
        let path = std::path::absolute(&path).unwrap_or(path);
        let (help, _) =
            run(Command::new(&path).arg("--help")).map_err(|error| error.help(how_to_install()))?;
        if !help.contains("--rust-module") {
            return Err(Error::new(format!("{} is too old", path.display())).help(how_to_install()));
        }
        let mut hasher = DefaultHasher::new();
        path.metadata().ok().map(|file| (file.len(), file.modified().ok())).hash(&mut hasher);
        VARIABLES.map(|name| watched.variable(name)).hash(&mut hasher);
        watched.file(&path);
        Ok(Self { path, stamp: hasher.finish() })
    }

    pub fn gpus_of_this_machine(&self) -> Result<Vec<String>> {
        Ok(run(Command::new(&self.path).arg("--list-gpus"))?.0.lines().map(str::to_owned).collect())
    }

    /// Writes the Rust module, and returns any warnings.
    pub fn package<'a>(
        &self,
        linked: impl Iterator<Item = &'a Path>,
        link_arguments: &[String],
        module: &Path,
    ) -> Result<String> {
        // The cubins are made now, and not in the links.
        let mut command = Command::new(&self.path);
        for (index, argument) in link_arguments.iter().enumerate() {
            let flag = argument.split('=').next().unwrap_or_default();
            if ["--no-cubins", "--no-cache", "--ptxas", "--cache-dir"].contains(&flag) {
                let has_separate_value = !flag.starts_with("--no-") && flag == argument;
                command.arg(argument).args(link_arguments.get(index + 1).filter(|_| has_separate_value));
            }
        }
        Ok(run(command.args(linked).arg("--rust-module").arg(module))?.1)
    }
}

/// A path or git dependency on this crate has the linker's source one directory up.
fn how_to_install() -> String {
    match Path::new(env!("CARGO_MANIFEST_DIR")).parent().filter(|root| root.join("src/pipeline.rs").is_file())
    {
        Some(root) => format!("run `cargo install --locked --path {}`", root.display()),
        None => "run `cargo install --locked ptx-link`".into(),
    }
}
