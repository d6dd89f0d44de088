//! What every stage of one link shares.

use crate::cli::options::{Emit, Options};
use crate::diagnostics::{Result, Timeline};
use crate::driver::output::{self, Writer};
use crate::llvm::{Backend, Llvm};
use crate::target::Lld;
use crate::toolchain::Toolchains;
use crate::units::workers::Workers;
use std::io::{self, Write};

pub struct Session<'a> {
    pub options: &'a Options,
    pub llvm: &'a Llvm,
    pub backend: Backend,
    pub toolchains: &'a Toolchains,
    pub lld: &'a Lld,
    pub timeline: &'a Timeline,
    pub workers: Workers<'a>,
    pub writer: &'a Writer,
}

impl Session<'_> {
    /// Whether the vendor's tools must read the output.
    pub fn inspects_output(&self) -> bool {
        self.options.costs.needs_report()
            || self.options.costs.verify
            || self.options.files.emit.contains(&Emit::Cubin)
    }

    pub fn tell(&self, text: &str) {
        tell(self.options, text);
    }

    /// Writes `OUTPUT.STAGE.ll`, if `--save-temps` asks for it.
    pub fn save_temp(&self, stage: &str, ir: impl FnOnce() -> String) -> Result<()> {
        if !self.options.inspect.save_temps {
            return Ok(());
        }
        let output = self.options.files.output.as_deref().filter(|path| output::is_file_name(path));
        let mut path = output.map_or("ptx-link".as_ref(), |path| path.as_os_str()).to_owned();
        path.push(format!(".{stage}.ll"));
        self.writer.write(&[(path.into(), ir().into_bytes())])
    }
}

/// Prints an answer that the user asked for: to standard output, unless the link's output goes there.
pub fn tell(options: &Options, text: &str) {
    let is_taken = options.files.output.as_deref().is_some_and(|path| path == "-");
    let _ = if is_taken {
        io::stderr().write_all(text.as_bytes())
    } else {
        io::stdout().write_all(text.as_bytes())
    };
}
