//! Builds a crate of GPU kernels from a `build.rs`, for NVIDIA and AMD GPUs.
//!
//! ```no_run
//! ptx_link_build::Kernels::new("../kernels").gpus(["sm_75", "sm_90", "gfx90a"]).build();
//! ```
//!
//! That writes a module, named after the kernel crate, which embeds the code and checks each launch:
//!
//! ```text
//! mod gpu {
//!     include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
//! }
//! ```
//!
//! It needs the `ptx-link` program, and a nightly toolchain with `rust-src`. The host may be on stable.

mod cargo;
mod gpus;
mod linker;
mod toolchain;
mod watch;

use cargo::{Built, Cargo};
use linker::Linker;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fmt};
use toolchain::Toolchain;
use watch::Watched;

/// A crate of kernels, and how to build it.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is built until `build` is called"]
pub struct Kernels {
    directory: PathBuf,
    gpus: Vec<String>,
    toolchain: Option<String>,
    cargo_arguments: Vec<String>,
    rustc_arguments: Vec<String>,
    link_arguments: Vec<String>,
}

/// Why the kernels did not build. Its text is what cargo would have printed.
pub struct Error(String);

type Result<T> = std::result::Result<T, Error>;

impl Kernels {
    /// `directory` holds the kernel crate's `Cargo.toml`. It is relative to the crate that is being built.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..Self::default() }
    }

    /// Adds GPUs, such as `sm_80`, `gfx90a` or `native`. The variable `PTX_LINK_GPUS` replaces them all.
    pub fn gpus(mut self, gpus: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.gpus.extend(gpus.into_iter().map(Into::into));
        self
    }

    /// Names a rustup toolchain for the kernels. The variable `PTX_LINK_TOOLCHAIN` replaces it.
    pub fn toolchain(mut self, name: impl Into<String>) -> Self {
        self.toolchain = Some(name.into());
        self
    }

    /// Passes an argument to cargo, such as `--features=fast`.
    pub fn cargo_arg(mut self, argument: impl Into<String>) -> Self {
        self.cargo_arguments.push(argument.into());
        self
    }

    /// Passes an argument to rustc for each crate, such as `-Copt-level=1`.
    pub fn rustc_arg(mut self, argument: impl Into<String>) -> Self {
        self.rustc_arguments.push(argument.into());
        self
    }

    /// Passes an argument to ptx-link, such as `--deny=spills`.
    pub fn link_arg(mut self, argument: impl Into<String>) -> Self {
        self.link_arguments.push(argument.into());
        self
    }

    /// Builds the kernels, and returns the module's path. If that fails, it says why and ends the process.
    pub fn build(&self) -> PathBuf {
        self.try_build().unwrap_or_else(|error| {
            eprintln!("{error}");
            std::process::exit(1)
        })
    }

    /// Builds the kernels, and returns the module's path.
    pub fn try_build(&self) -> Result<PathBuf> {
        let out = env::var_os("OUT_DIR")
            .ok_or_else(|| Error::new("OUT_DIR is not set: call this from build.rs"))?;
        let out = PathBuf::from(out);
        let package = std::path::absolute(&self.directory).unwrap_or_default();
        if !package.join("Cargo.toml").is_file() {
            return Err(Error::new(format!("there is no Cargo.toml in {}", package.display())));
        }
        let mut watched = Watched::default();
        let linker = Linker::find(&mut watched)?;
        let toolchain = Toolchain::find(self.toolchain.as_deref(), &package, &mut watched)?;
        let groups = gpus::groups(&self.gpus, &linker, &toolchain, &mut watched)?;

        let root = toolchain.workspace_manifest(&package)?;
        let (directory, lock_file) = (build_directory(&out, &root), root.with_file_name("Cargo.lock"));
        // Another build script could otherwise replace cargo's outputs before they are packaged.
        let _lock = lock(&directory)
            .map_err(|error| Error::new(format!("cannot lock {}: {error}", directory.display())))?;
        let has_lock_file = lock_file.exists();
        let cargo = Cargo {
            kernels: self,
            package: &package,
            toolchain: &toolchain,
            linker: &linker,
            directory: &directory,
        };
        let built = in_parallel(&groups, |group| cargo.build(group))?;
        if !has_lock_file {
            watch::backdate(&lock_file, &root);
        }
        let module = out.join(format!("{}.rs", built[0].crate_name));
        let said = linker.package(built.iter().map(|one| &*one.output), &self.link_arguments, &module)?;

        let mut shown = Vec::new();
        for warning in built.iter().flat_map(|one| &one.warnings).chain([&said]) {
            if !shown.contains(&warning) {
                let text = warning.strip_prefix("warning: ").unwrap_or(warning);
                text.trim_end().lines().for_each(|line| println!("cargo::warning={line}"));
                shown.push(warning);
            }
        }
        watched.add_configuration(&package);
        built.iter().for_each(|one: &Built| watched.add_sources(one));
        watched.print(&[&directory, &toolchain.sysroot.join("lib/rustlib/src")]);
        Ok(module)
    }
}

/// A directory beside the host's profiles, so that `cargo check` and every profile share one build.
///
/// Each workspace gets its own: cargo would take two workspaces' packages of one name for the same.
fn build_directory(out: &Path, workspace_manifest: &Path) -> PathBuf {
    // `out` is TARGET/PROFILE/build/PACKAGE/out, perhaps with one more level below `build`.
    let build = out.ancestors().take(4).find(|directory| directory.ends_with("build"));
    let target = build.and_then(|build| build.ancestors().nth(2)).unwrap_or(out);
    let name = workspace_manifest.parent().and_then(Path::file_name).unwrap_or_default().display();
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(workspace_manifest);
    target.join("ptx-link").join(format!("{name}-{hash:016x}"))
}

fn lock(directory: &Path) -> std::io::Result<File> {
    fs::create_dir_all(directory)?;
    let file = File::create(directory.join("lock"))?;
    // Like cargo, it goes on without a lock where the file system has none.
    let _ = file.lock();
    Ok(file)
}

/// Uses as many threads as cargo allows, and starts nothing more after a failure.
fn in_parallel<Item: Sync, Output: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Result<Output> + Sync,
) -> Result<Vec<Output>> {
    const POISONED: &str = "a panic ends the build";
    let threads = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1usize);
    let (waiting, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(Vec::new()));
    let take = || waiting.lock().expect(POISONED).next();
    std::thread::scope(|scope| {
        for _ in 0..threads.clamp(1, items.len()) {
            scope.spawn(|| {
                while let Some((index, item)) = take() {
                    let result = work(item);
                    if result.is_err() {
                        while take().is_some() {}
                    }
                    done.lock().expect(POISONED).push((index, result));
                }
            });
        }
    });
    let mut done = done.into_inner().expect(POISONED);
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs a command, and returns its standard output and standard error. If it fails, the error is the latter.
fn run(command: &mut Command) -> Result<(String, String)> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output().map_err(|error| Error::new(format!("cannot run {program}: {error}")))?;
    let [printed, said] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
    match output.status.success() {
        true => Ok((printed, said)),
        false if said.is_empty() => Err(Error::new(format!("{program} failed ({})", output.status))),
        false => Err(Error(said)),
    }
}

impl Error {
    fn new(message: impl fmt::Display) -> Self {
        Self(format!("error: {message}"))
    }

    fn help(self, help: impl fmt::Display) -> Self {
        Self(format!("{}\n  help: {help}", self.0))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, so that `unwrap` and `?` in `main` stay readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
