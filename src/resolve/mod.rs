//! Decides which definition of each symbol wins and which are needed, and links just those.
//!
//! Modules are read lazily. Starting from the roots, each needed body is loaded and searched for
//! more needs. Only then is each module linked, once, with the rest of it made discardable.

mod alignments;
mod layouts;
mod libraries;
mod lists;
mod merge;
mod needs;
mod roots;
mod sources;
mod symbols;

pub use libraries::Libraries;
pub use sources::Sources;

use crate::diagnostics::Result;
use crate::input::ExportList;
use crate::llvm::Module;
use crate::passes::{PassContext, ProgramState};
use crate::target::Tool;
use std::borrow::Cow;

/// The whole program. Only the roots have external linkage.
pub struct Linked<'c> {
    pub module: Module<'c>,
    pub catalog: Catalog<'c>,
    pub state: ProgramState<'c>,
    /// Each symbol that an input in machine code needs and nothing defines, with that input's number.
    pub missing: Vec<(String, usize)>,
    /// The first few inputs that took part, for when LLVM gives up and cannot say on which.
    pub summary: String,
}

/// The inputs by number, and what they define, for messages.
pub struct Catalog<'c> {
    pub inputs: Vec<String>,
    pub symbols: Vec<(Cow<'c, str>, usize)>,
}

impl Catalog<'_> {
    /// Whether this device library took part in the link.
    pub fn has(&self, library: Tool) -> bool {
        self.symbols.iter().any(|(_, input)| self.inputs[*input] == library.file_name())
    }

    /// A definition that `name` may have been meant for.
    pub fn suggestion(&self, name: &str) -> Option<String> {
        let near =
            crate::diagnostics::nearest(name, self.symbols.iter().map(|(name, _)| &**name)).first().copied();
        let is_mangled_form = |symbol: &str| {
            let source = symbol.contains(name).then(|| crate::diagnostics::demangle(symbol));
            source.is_some_and(|source| {
                source != symbol
                    && source.split('(').next().and_then(|path| path.rsplit("::").next()) == Some(name)
            })
        };
        let matches = self
            .symbols
            .iter()
            .filter(|(symbol, _)| near.map_or_else(|| is_mangled_form(symbol), |near| near == symbol));
        let (symbol, input) = matches.min()?;
        let hint = if near.is_none() {
            ", under a mangled name; it needs `#[unsafe(no_mangle)]` or `extern \"C\"`"
        } else {
            ""
        };
        Some(format!(
            "`{}` is defined in {}{hint}",
            crate::diagnostics::demangle(symbol),
            self.inputs[*input]
        ))
    }
}

pub fn link<'c>(
    sources: Sources<'c>,
    list: Option<&ExportList>,
    context: &PassContext,
) -> Result<Linked<'c>> {
    let PassContext { target, machine, .. } = *context;
    let layout = machine.data_layout();
    let mut needs = needs::Needs::new(&sources, context, &layout);
    let roots = roots::find(&mut needs, list)?;
    let alignments = alignments::strictest(&sources, &needs.loaded, &layout);
    let resolution = needs.finish();
    let linked = merge::merge(sources, resolution, roots, target, machine)?;
    alignments::raise(&linked.module, &alignments, &layout);
    Ok(linked)
}
