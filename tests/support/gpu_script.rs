//! Writes the scripts that `tests/gpu/runner/script.rs` runs, and records the PTX emulator's launches as such.

use emulator::{Argument, Counts, Device, Launch};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// If this names a folder, every launch of PTX that a test emulates is left there, for a GPU to repeat.
pub const RECORDING_VARIABLE: &str = "PTX_LINK_RECORD";

pub struct Script {
    folder: PathBuf,
    lines: String,
}

fn hash_of(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

/// Which GPUs run some PTX, as the runner spells it.
fn gpus_for(ptx: &str) -> String {
    let cpu = ptx.split_once("\n.target ").unwrap().1.split([',', '\n']).next().unwrap();
    if cpu.ends_with(|last: char| last.is_ascii_digit()) { format!("{cpu}+") } else { cpu.into() }
}

impl Script {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), lines: String::new() }
    }

    /// Writes a file that is named after its contents, and returns that name.
    fn store(&self, contents: &[u8], extension: &str) -> String {
        let name = format!("{}.{extension}", hash_of(contents));
        if !self.folder.join(&name).exists() {
            std::fs::write(self.folder.join(&name), contents).unwrap();
        }
        name
    }

    /// A cubin is named `NAME.GPU.cubin`.
    pub fn load(&mut self, module: &str) {
        let gpus = match module.split('.').collect::<Vec<_>>()[..] {
            [_, cpu, "cubin"] => cpu.into(),
            _ => gpus_for(&std::fs::read_to_string(self.folder.join(module)).unwrap()),
        };
        writeln!(self.lines, "load {module} {gpus}").unwrap();
    }

    /// An argument is its bytes, or a buffer's contents before and after.
    pub fn launch(&mut self, kernel: &str, comparison: &str, launch: &Launch, arguments: &[Vec<&[u8]>]) {
        let numbers = launch.grid.iter().chain(&launch.block).chain([&launch.dynamic_shared_bytes]);
        let files =
            |parts: &Vec<&[u8]>| Vec::from_iter(parts.iter().map(|part| self.store(part, "bytes"))).join(":");
        let words = Vec::from_iter(numbers.map(u32::to_string).chain(arguments.iter().map(files))).join(" ");
        writeln!(self.lines, "launch {kernel} {comparison} {words}").unwrap();
    }

    pub fn save(&self, name: &str) {
        std::fs::write(self.folder.join(format!("{name}.script")), &self.lines).unwrap();
    }
}

/// Passes launches on to the emulator. If none of them fails, it saves them when it is dropped.
pub struct Recorder {
    emulator: Box<dyn Device>,
    module: String,
    script: Option<Script>,
}

impl Recorder {
    pub fn new(emulator: Box<dyn Device>, ptx: &str, folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let mut script = Script::new(folder);
        let module = script.store(ptx.as_bytes(), "ptx");
        writeln!(script.lines, "load {module} {}", gpus_for(ptx)).unwrap();
        Self { emulator, module, script: Some(script) }
    }
}

fn contents<'a>(argument: &'a Argument) -> &'a [u8] {
    match argument {
        Argument::Value(bytes) => bytes,
        Argument::Buffer(bytes) => bytes,
    }
}

impl Device for Recorder {
    fn launch(&mut self, kernel: &str, launch: &Launch, arguments: &mut [Argument]) -> Result<(), String> {
        let inputs: Vec<_> = arguments.iter().map(|argument| contents(argument).to_vec()).collect();
        self.emulator.launch(kernel, launch, arguments).inspect_err(|_| self.script = None)?;
        let parts = arguments.iter().zip(&inputs).map(|(argument, input)| match argument {
            Argument::Value(bytes) => vec![*bytes],
            Argument::Buffer(output) => vec![&input[..], &output[..]],
        });
        if let Some(script) = &mut self.script {
            script.launch(kernel, "exact", launch, &Vec::from_iter(parts));
        }
        Ok(())
    }

    fn take_counts(&mut self) -> Counts {
        self.emulator.take_counts()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(script) = &self.script {
            script.save(&format!("{}-{}", self.module, hash_of(script.lines.as_bytes())));
        }
    }
}
