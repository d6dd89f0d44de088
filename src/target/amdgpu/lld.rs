//! Has lld turn the units and the compiled inputs into one code object.

use crate::cli::options::{Emit, Options};
use crate::diagnostics::Result;
use crate::input::elf::ElfObject;
use crate::llvm::Backend;
use crate::os;
use crate::os::process::{Scratch, Started};
use crate::target::{Parts, Tool};
use crate::toolchain::Toolchains;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

/// lld takes as long to start as a small kernel takes to compile, so it starts before LLVM loads,
/// and waits for the linker script that names its inputs.
pub struct Lld(Mutex<Option<Started>>);

fn start(options: &Options, toolchains: &Toolchains, kind: Emit, script: &Path) -> Result<Started> {
    let mut command = Command::new(Tool::Lld.require(&options.tools, toolchains)?);
    command.env(crate::clang::HANDED_OVER_BY, std::env::current_exe().unwrap_or_default());
    command.args(["-flavor", "gnu", "--threads=1", "-o", "-"]).arg(script);
    command.args(options.code.strip_debug.then_some("--strip-debug"));
    if kind == Emit::Obj {
        command.arg("--relocatable");
    } else {
        command.args(["-shared", "--undefined-version", "--gc-sections"]);
        command.args(options.symbols.allow_undefined.is_empty().then_some("--no-undefined"));
    }
    // A script could not quote every name that this directory may have.
    Started::new(command.arg("-L").arg(std::env::temp_dir()))
}

impl Lld {
    /// A failure is reported only if lld turns out to be needed.
    pub fn start_early(backend: Backend, options: &Options, toolchains: &Toolchains) -> Self {
        let emit = &options.files.emit;
        let is_needed = backend == Backend::Amdgpu && (emit.is_empty() || emit.contains(&Emit::Hsaco));
        let script = os::STANDARD_INPUT.filter(|_| is_needed);
        Self(Mutex::new(
            script.and_then(|script| start(options, toolchains, Emit::Hsaco, script.as_ref()).ok()),
        ))
    }

    pub(super) fn link(&self, parts: &Parts, objects: &[Vec<u8>], kind: Emit) -> Result<Vec<u8>> {
        let waiting = self.0.lock().expect("a panic ends the process").take_if(|_| kind == Emit::Hsaco);
        let scratch = Scratch::new()?;
        let script = script(parts, objects, kind, &scratch)?;
        let finished = match waiting {
            Some(lld) => lld.finish(script.as_bytes()),
            None => {
                start(parts.options, parts.toolchains, kind, &scratch.write("script", script.as_bytes())?)?
                    .finish(&[])
            }
        };
        let finished = finished.map_err(|error| {
            let numbered = (parts.units.len()..).zip(parts.objects);
            numbered
                .fold(error, |error, (number, object)| error.note(format!("{number}.o is {}", object.name)))
        });
        let output = finished?.stdout;
        let linked =
            ElfObject::read(&output).map_err(|why| format!("lld linked a damaged code object: {why}"))?;
        let exported: rustc_hash::FxHashSet<_> = linked
            .elf
            .dynsyms
            .iter()
            .filter_map(|symbol| linked.elf.dynstrtab.get_at(symbol.st_name))
            .collect();
        let descriptors = linked.kernels.iter().map(|kernel| format!("{}.kd", kernel.name()));
        let mut expected = parts.exports.iter().cloned().chain(descriptors).filter(|_| kind == Emit::Hsaco);
        match expected.find(|name| !exported.contains(name.as_str())) {
            Some(name) => Err(format!("cannot export `{name}`: an input in machine code hides it").into()),
            None => Ok(output),
        }
    }
}

impl Drop for Lld {
    fn drop(&mut self) {
        if let Ok(unused) = self.0.get_mut() {
            unused.take().into_iter().for_each(Started::cancel);
        }
    }
}

/// Writes lld's inputs. They are numbered, so that no name of the user's reaches lld or the output.
fn script(parts: &Parts, objects: &[Vec<u8>], kind: Emit, scratch: &Scratch) -> Result<String> {
    let mut script = String::new();
    for (number, bytes) in objects.iter().enumerate() {
        scratch.write(&format!("{number}.o"), bytes)?;
        let _ = writeln!(script, "INPUT(\"{}/{number}.o\")", scratch.name().display());
    }
    if kind != Emit::Obj {
        // Only within `extern` is a quoted name never a pattern.
        let globals: String =
            parts.exports.iter().map(|name| format!("\"{name}\"; \"{name}.kd\";\n")).collect();
        let _ = writeln!(script, "VERSION {{ {{ global: extern \"C\" {{\n{globals}}}; local: *; }}; }}");
    }
    Ok(script)
}
