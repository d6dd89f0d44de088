//! Something in the program that cannot run.

use crate::llvm::{Attributed, Builder, Function, Instruction, Module, Position};

/// A problem, and where it is. Names are those in the module.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    /// Empty for an undefined symbol, whose message is written once all symbols are at hand.
    pub message: String,
    pub help: Option<String>,
    /// The symbol at fault, if it is one.
    pub symbol: Option<String>,
    /// The kernel or other export that needs it.
    pub root: Option<String>,
    /// The function that it is in.
    pub user: Option<String>,
    pub line: Option<String>,
}

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn of(self, symbol: String) -> Self {
        Self { symbol: Some(symbol), ..self }
    }

    pub fn at(self, instruction: Instruction<'_>) -> Self {
        Self { user: Some(instruction.function().name()), line: instruction.source_line(), ..self }
    }

    /// Leaves the fault in the code as a call, so that it counts only if optimising keeps it.
    pub fn plant<'m>(self, module: &'m Module, before: Instruction<'m>) {
        let context = module.context();
        let name = format!("ptx-link.fault.{:x}", xxhash_rust::xxh3::xxh3_64(self.message.as_bytes()));
        let call = Builder::before(module, before).call_named(module, &name, context.void_type(), &[]);
        let marker = call.callee().as_function().expect("it was declared as one");
        for (key, text) in [("ptx-link-fault", Some(self.message)), ("ptx-link-help", self.help)] {
            marker
                .add_attribute(Position::Function, context.string_attribute(key, &text.unwrap_or_default()));
        }
    }

    /// The fault that `marker` was planted for.
    pub fn planted(marker: Function<'_>) -> Option<Self> {
        let help = marker.text_attribute("ptx-link-help").filter(|help| !help.is_empty());
        Some(Self { help, ..Self::new(marker.text_attribute("ptx-link-fault")?).of(marker.name()) })
    }
}
