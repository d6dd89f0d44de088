//! Runs cargo for one group of GPUs, with nothing of the host's build, and reads what it says.

use crate::gpus::Group;
use crate::linker::Linker;
use crate::toolchain::Toolchain;
use crate::{Error, Kernels, Result};
use serde_json::Value;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// As flags and not as a profile, since these also override what a workspace sets for single packages.
const RUSTC_ARGUMENTS: [&str; 5] = [
    "-Copt-level=3",
    "-Cdebuginfo=0",
    "-Cdebug-assertions=off",
    "-Coverflow-checks=off",
    // It can duplicate a barrier.
    "-Zmir-enable-passes=-JumpThreading",
];
/// The rest of the release profile, whatever the host's workspace makes of it.
const PROFILE: [&str; 7] = [
    "lto=false",
    "debug=false",
    "strip='none'",
    "split-debuginfo='off'",
    "panic='abort'",
    "incremental=false",
    "codegen-units=16",
];
/// How the names of cargo's variables begin that say where crates come from, or hold the jobserver.
const KEPT_VARIABLES: [&str; 7] = [
    "CARGO_HOME",
    "CARGO_MAKEFLAGS",
    "CARGO_NET_",
    "CARGO_HTTP_",
    "CARGO_REGISTR",
    "CARGO_SOURCE_",
    "CARGO_CREDENTIAL_",
];
/// Besides the rest of cargo's.
const HOSTS_VARIABLES: [&str; 8] =
    ["RUSTFLAGS", "RUSTC_LINKER", "RUSTDOC", "OUT_DIR", "TARGET", "PROFILE", "OPT_LEVEL", "DEBUG"];

pub struct Cargo<'a> {
    pub kernels: &'a Kernels,
    pub package: &'a Path,
    pub toolchain: &'a Toolchain,
    pub linker: &'a Linker,
    /// Each group gets a target directory in it.
    pub directory: &'a Path,
}

#[derive(Default)]
pub struct Built {
    pub crate_name: String,
    pub output: PathBuf,
    pub warnings: Vec<String>,
    /// Of the packages that have a path.
    pub manifests: Vec<PathBuf>,
    /// The target directory.
    pub directory: PathBuf,
}

impl Cargo<'_> {
    pub fn build(&self, group: &Group) -> Result<Built> {
        let directory = self.directory.join(&group.cpu);
        let output = self.command(group, &directory).output();
        let output = output
            .map_err(|error| Error::new(format!("cannot run {}: {error}", self.toolchain.cargo.display())))?;
        let (mut built, mut rendered) = (Built { directory, ..Built::default() }, String::new());
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            built.read(&serde_json::from_str(line).unwrap_or_default(), &mut rendered);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().filter(|line| !is_status(line)).collect::<Vec<_>>().join("\n");
        if !output.status.success() {
            let failure =
                format!("{rendered}{said}\nerror: the kernels did not build for {}", group.gpus.join(", "));
            return Err(self
                .toolchain
                .missing_source()
                .filter(|_| said.contains("rust-src"))
                .unwrap_or(Error(failure)));
        }
        if built.crate_name.is_empty() {
            return Err(Error::new(format!("cargo linked no kernels in {}", self.package.display())));
        }
        built.warnings.push(said);
        Ok(built)
    }

    fn command(&self, group: &Group, directory: &Path) -> Command {
        let (kernels, vendor) = (self.kernels, group.vendor);
        let mut cargo = Command::new(&self.toolchain.cargo);
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            let is_cargos =
                text.starts_with("CARGO") && !KEPT_VARIABLES.iter().any(|kept| text.starts_with(kept));
            if is_cargos || HOSTS_VARIABLES.contains(&&*text) {
                cargo.env_remove(name);
            }
        }
        let cpu = format!("-Ctarget-cpu={}", group.cpu);
        let flags = [&RUSTC_ARGUMENTS[..], vendor.rustc_arguments, &[&cpu]].concat();
        let flags: Vec<_> =
            flags.into_iter().chain(kernels.rustc_arguments.iter().map(String::as_str)).collect();
        cargo
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("RUSTC", &self.toolchain.rustc)
            .env("RUSTC_WRAPPER", "")
            .env("RUSTC_WORKSPACE_WRAPPER", "")
            // The host's build holds the lock on its own directories.
            .env("CARGO_TARGET_DIR", directory)
            .env("CARGO_BUILD_BUILD_DIR", directory)
            .current_dir(self.package)
            .args(["rustc", "--lib", "--crate-type=cdylib", "--release", "--target", vendor.triple])
            .args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"])
            .args(["--message-format=json", "--color=never"])
            .args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")))
            .args(&kernels.cargo_arguments);

        // Only the kernel crate gets these, so a change in them does not rebuild `core`.
        let arch = format!("--arch={}", group.gpus.join(","));
        let link_arguments = vendor.link_arguments.iter().copied().chain([&*arch]);
        let link_arguments = link_arguments.chain(kernels.link_arguments.iter().map(String::as_str));
        cargo
            .args(["--", "-Wlinker-messages", &format!("--cfg=ptx_link=\"{:x}\"", self.linker.stamp)])
            .arg(format!("-Clinker={}", self.linker.path.display()))
            .args(link_arguments.map(|argument| format!("-Clink-arg={argument}")));
        cargo
    }
}

/// Whether this is a line such as `   Compiling core`, whose verb ends at a fixed column.
fn is_status(line: &str) -> bool {
    line.split_at_checked(12).is_some_and(|(verb, rest)| {
        let verb = verb.strip_prefix(' ').unwrap_or_default().trim_start();
        verb.starts_with(char::is_uppercase) && verb.chars().all(char::is_alphabetic) && rest.starts_with(' ')
    })
}

impl Built {
    /// Takes in one of cargo's messages. `rendered` collects all of rustc's.
    fn read(&mut self, message: &Value, rendered: &mut String) {
        let path = |value: &Value| value.as_str().map(PathBuf::from);
        match message["reason"].as_str() {
            Some("compiler-message") => {
                let text = without_link_line(message["message"]["rendered"].as_str().unwrap_or_default());
                *rendered += &text;
                self.warnings.extend((message["message"]["level"] == "warning").then_some(text));
            }
            Some("compiler-artifact") => {
                if message["package_id"].as_str().is_some_and(|id| id.starts_with("path+")) {
                    self.manifests.extend(path(&message["manifest_path"]));
                }
                let file = path(&message["filenames"][0]).unwrap_or_default();
                if file.extension().is_some_and(|extension| extension == "ptx" || extension == "elf") {
                    self.crate_name =
                        message["target"]["name"].as_str().unwrap_or_default().replace('-', "_");
                    self.output = file;
                }
            }
            _ => {}
        }
    }
}

/// rustc shows a failed linker's whole command line, which would bury what the linker said.
fn without_link_line(rendered: &str) -> String {
    let is_noise = |line: &str| line.contains("\"--emit=") || line.contains("some arguments are omitted");
    let is_link_failure = rendered.starts_with("error: linking with");
    rendered.split_inclusive('\n').filter(|line| !(is_link_failure && is_noise(line))).collect()
}
