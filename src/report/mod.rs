//! What each kernel costs: `--report`, `--warn` and `--deny`.

pub mod facts;
mod guard;

pub use guard::{Causes, guard};

use crate::diagnostics::{demangle, printable};
use crate::ir::kernel::Parameter;
use crate::ir::launch_bounds::LaunchBounds;
use crate::target::Usage;
use facts::Facts;
use serde::Serialize;
use std::collections::BTreeMap;

const COLUMNS: usize = 11;

/// A figure that is not known is `null` in JSON and `-` in the table.
#[derive(Serialize)]
pub struct KernelReport<'a> {
    name: String,
    parameters: Option<&'a [Parameter]>,
    #[serde(flatten)]
    usage: Usage,
    constant_bytes: Option<u64>,
    can_recurse: Option<bool>,
    can_panic: Option<bool>,
    uses_f64: Option<bool>,
    max_threads: Option<u32>,
    min_blocks: Option<u32>,
    #[serde(skip)]
    recursive_function: Option<&'a String>,
    #[serde(skip)]
    facts: Option<&'a Facts>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    target: &'a str,
    cpu: &'a str,
    kernels: Vec<KernelReport<'a>>,
}

impl<'a> Report<'a> {
    pub fn new(
        target: &'a str,
        cpu: &'a str,
        facts: impl Iterator<Item = &'a Facts>,
        mut usage: BTreeMap<String, Usage>,
    ) -> Self {
        let facts: BTreeMap<_, _> = facts.map(|facts| (facts.name.as_str(), facts)).collect();
        for name in facts.keys() {
            usage.entry((*name).to_owned()).or_default();
        }
        let kernels = usage.into_iter().map(|(name, usage)| {
            let facts = facts.get(name.as_str()).copied();
            // The IR alone takes more calls through pointers for recursion than the finished code has.
            let recursive_function = facts
                .and_then(|facts| facts.recursive_function.as_ref())
                .filter(|_| usage.stack_is_bounded != Some(true));
            KernelReport {
                name,
                recursive_function,
                parameters: facts.map(|facts| &facts.parameters[..]),
                usage: Usage {
                    shared_bytes: usage.shared_bytes.or(facts.map(|facts| facts.shared_bytes)),
                    ..usage
                },
                constant_bytes: facts.map(|facts| facts.constant_bytes),
                can_recurse: facts.map(|_| recursive_function.is_some()),
                can_panic: facts.map(|facts| facts.panicking_function.is_some()),
                uses_f64: facts.map(|facts| facts.f64_function.is_some()),
                max_threads: facts.and_then(|facts| facts.max_threads),
                min_blocks: facts.and_then(|facts| facts.min_blocks),
                facts,
            }
        });
        Self { target, cpu, kernels: kernels.collect() }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("it has only strings, numbers and lists") + "\n"
    }

    pub fn to_table(&self) -> String {
        let heading = [
            "kernel",
            "registers",
            "stack",
            "spills",
            "shared",
            "constant",
            "code",
            "recurses",
            "panics",
            "bounds",
            "parameters (size/align)",
        ];
        let rows: Vec<_> = std::iter::once(heading.map(String::from))
            .chain(self.kernels.iter().map(KernelReport::row))
            .collect();
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        let line = |row: &[String; COLUMNS]| {
            let figures: String =
                (1..COLUMNS - 1).map(|column| format!("  {:>1$}", row[column], widths[column])).collect();
            format!("{:2$}{figures}  {}\n", row[0], row[COLUMNS - 1], widths[0])
        };
        rows.iter().map(line).chain(self.kernels.iter().filter_map(KernelReport::stack_remark)).collect()
    }
}

impl KernelReport<'_> {
    fn stack_remark(&self) -> Option<String> {
        let bytes = self.usage.stack_bytes.filter(|_| self.usage.stack_is_bounded == Some(false))?;
        let why = if self.can_recurse == Some(true) { "can recurse" } else { "has a stack of unknown depth" };
        let name = printable(&demangle(&self.name));
        Some(format!("`{name}` {why}, and was given {bytes} bytes of stack; --stack-size changes that\n"))
    }

    fn row(&self) -> [String; COLUMNS] {
        let known = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let number = |figure: Option<u64>| known(figure.map(|figure| figure.to_string()));
        let answer = |fact: Option<bool>| known(fact.map(|fact| if fact { "yes" } else { "no" }.into()));
        let parameters = self.parameters.map(|all| {
            all.iter().map(|one| format!("{}/{}", one.size, one.alignment)).collect::<Vec<_>>().join(" ")
        });
        let bounds =
            self.max_threads.map(|max_threads| LaunchBounds { max_threads, min_blocks: self.min_blocks });
        [
            printable(&demangle(&self.name)),
            number(self.usage.registers),
            number(self.usage.stack_bytes),
            number(self.usage.spill_bytes),
            number(self.usage.shared_bytes),
            number(self.constant_bytes),
            number(self.usage.code_bytes),
            answer(self.can_recurse),
            answer(self.can_panic),
            known(bounds.map(|bounds| bounds.to_string())),
            known(parameters),
        ]
    }
}
