//! Runs NVIDIA's assembler. Its results are cached, since it often takes longer than the link.

use super::nvlink;
use crate::cli::options::SpeedOptions;
use crate::diagnostics::{Error, Result};
use crate::driver::cache::{Cache, Key};
use crate::input::Contents;
use crate::os::process::{Scratch, Started};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::path::Path;
use std::process::Command;

pub struct Ptxas<'a> {
    pub path: &'a Path,
    cache: Option<Cache>,
}

pub struct Input {
    pub ptx: String,
    pub flags: &'static [&'static str],
}

#[derive(Serialize, Deserialize)]
pub struct Assembly {
    #[serde(with = "serde_bytes")]
    pub cubin: Vec<u8>,
    pub log: String,
}

impl<'a> Ptxas<'a> {
    pub fn new(path: &'a Path, options: &SpeedOptions) -> Self {
        // A script may start another ptxas tomorrow.
        let is_script = Contents::open(path).is_ok_and(|program| program.starts_with(b"#!"));
        let nvlink = nvlink::beside(path);
        let programs = [path].into_iter().chain(nvlink.is_file().then_some(&*nvlink));
        Self { path, cache: Cache::open_for(programs, options).filter(|_| !is_script) }
    }

    pub fn run(&self, input: &Input, cpu: &str) -> Result<Assembly> {
        let scratch = Scratch::new()?;
        scratch.write("linked.ptx", input.ptx.as_bytes())?;
        let mut ptxas = Command::new(self.path);
        ptxas.current_dir(scratch.path()).args([
            "--verbose",
            "--gpu-name",
            cpu,
            "linked.ptx",
            "-o",
            "linked.cubin",
        ]);
        let output = Started::new(ptxas.args(input.flags))?.finish(&[])?;
        Ok(Assembly {
            cubin: scratch.read("linked.cubin")?,
            log: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    pub fn run_or_recall(&self, input: &Input, cpu: &str) -> Result<Assembly> {
        let key = self.key("piece").map(|key| key.with(cpu).with(input.flags.join(" ")).with(&input.ptx));
        if let Some(assembly) = self.recall(&key) {
            return Ok(assembly);
        }
        log::info!("assembling a piece of {} bytes for {cpu}", input.ptx.len());
        let assembly = self.run(input, cpu)?;
        self.keep(&key, &assembly);
        Ok(assembly)
    }

    /// `None` if there is no cache.
    pub fn key(&self, kind: &str) -> Option<Key> {
        Some(self.cache.as_ref()?.key(kind))
    }

    pub fn recall<Entry: DeserializeOwned>(&self, key: &Option<Key>) -> Option<Entry> {
        self.cache.as_ref()?.get(key.as_ref()?)
    }

    pub fn keep(&self, key: &Option<Key>, entry: &impl Serialize) {
        if let Some((cache, key)) = self.cache.as_ref().zip(key.as_ref()) {
            cache.put(key, entry);
        }
    }
}

/// Whether ptxas failed only because it is too old or too new for the GPU or the PTX version.
pub fn is_wrong_release(error: &Error) -> bool {
    ["'gpu-name'", "Unsupported .version"].iter().any(|complaint| error.to_string().contains(complaint))
}
