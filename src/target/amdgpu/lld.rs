//! Has lld turn the units and the compiled inputs into one code object.

use crate::diagnostics::{Diagnostic, Result};
use crate::host::{Scratch, Started};
use crate::input::elf::Compiled;
use crate::llvm::Toolchains;
use crate::options::{Emit, Options};
use crate::target::{Parts, Tool};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Mutex;

/// lld takes as long to start as a small kernel takes to compile, so it starts first, and waits
/// for its arguments.
#[derive(Default)]
pub struct Lld(Mutex<Option<Waiting>>);

/// Whether it has started does not shape the code.
impl std::fmt::Debug for Lld {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Lld")
    }
}

/// lld reads its response files twice, so a pipe cannot carry the arguments. It only holds lld
/// back, until they are in the nameless file that is its standard output.
struct Waiting {
    process: Started,
    arguments: File,
}

fn unwritable(error: std::io::Error) -> Diagnostic {
    Diagnostic::io("write a file in", &std::env::temp_dir(), error)
}

fn start(options: &Options, toolchains: &Toolchains) -> Result<Waiting> {
    let mut command = Command::new(Tool::Lld.require(&options.tools, toolchains)?);
    let arguments = tempfile::tempfile().map_err(unwritable)?;
    command.arg0("ld.lld").args(["-flavor", "gnu", "--threads=1", "@/dev/stdin", "@/dev/stdout"]);
    Ok(Waiting {
        process: Started::new(command.stdout(arguments.try_clone().map_err(unwritable)?))?,
        arguments,
    })
}

impl Lld {
    /// A failure is reported only if lld turns out to be needed.
    pub fn start_early(&self, options: &Options, toolchains: &Toolchains) {
        *self.0.lock().expect("a panic ends the process") = start(options, toolchains).ok();
    }

    pub fn link(&self, parts: &Parts, kind: Emit) -> Result<Vec<u8>> {
        let waiting = self.0.lock().expect("a panic ends the process").take();
        let lld = waiting.map_or_else(|| start(parts.options, parts.toolchains), Ok)?;
        let scratch = Scratch::new()?;
        let arguments = arguments(parts, kind, &scratch)?;
        let lines: Vec<_> = arguments.iter().flat_map(|argument| crate::cli::quote(argument)).collect();
        (&lld.arguments).write_all(&lines).map_err(unwritable)?;
        lld.process.finish().map_err(|error| {
            let numbered = (parts.units.len()..).zip(parts.objects);
            numbered
                .fold(error, |error, (number, object)| error.note(format!("{number}.o is {}", object.name)))
        })?;
        let output = scratch.read("linked")?;
        let linked =
            Compiled::read(&output).map_err(|why| format!("lld wrote a damaged code object: {why}"))?;
        let exported: rustc_hash::FxHashSet<_> = linked.dynamic_symbols.iter().copied().collect();
        let descriptors = linked.kernels.iter().map(|kernel| format!("{}.kd", kernel.name()));
        let mut expected = parts.exports.iter().cloned().chain(descriptors).filter(|_| kind == Emit::Hsaco);
        match expected.find(|name| !exported.contains(name.as_str())) {
            Some(name) => Err(format!("cannot export `{name}`: an input in machine code hides it").into()),
            None => Ok(output),
        }
    }
}

/// Writes lld's inputs. They are numbered, so that no name of the user's reaches lld or the output.
fn arguments(parts: &Parts, kind: Emit, scratch: &Scratch) -> Result<Vec<OsString>> {
    let mut arguments = vec!["-o".into(), scratch.path().join("linked").into()];
    let objects = parts.objects.iter().map(|object| object.bytes);
    for (number, bytes) in parts.units.iter().copied().chain(objects).enumerate() {
        arguments.push(scratch.write(&format!("{number}.o"), bytes)?.into());
    }
    let mut flags = Vec::from_iter(parts.options.code.strip_debug.then_some("--strip-debug"));
    if kind == Emit::Obj {
        flags.push("--relocatable");
    } else {
        // Only within `extern` is a quoted name never a pattern.
        let globals: String =
            parts.exports.iter().map(|name| format!("\"{name}\"; \"{name}.kd\";\n")).collect();
        let script = format!("{{ global: extern \"C\" {{\n{globals}}}; local: *; }};\n");
        arguments.extend(["--version-script".into(), scratch.write("exports", script.as_bytes())?.into()]);
        flags.extend(["-shared", "--undefined-version", "--gc-sections"]);
        flags.extend(parts.options.symbols.allow_undefined.is_empty().then_some("--no-undefined"));
    }
    arguments.extend(flags.into_iter().map(OsString::from));
    Ok(arguments)
}
