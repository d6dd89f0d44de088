//! Words a fault for the user, with the chain of references that leads to it.

use crate::diagnostics::{Diagnostic, demangle, printable};
use crate::ir::fault::Fault;
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::math_names;
use crate::resolve::Catalog;
use crate::target::{Target, Tool};

/// Longer chains lose their middle.
const LONGEST_CHAIN: usize = 16;
/// Only so many errors are shown, and searching for more would take time.
const MOST_EXPLAINED: usize = 20;

pub struct Explainer<'a> {
    /// Of the program before it was optimised.
    pub graph: &'a Graph,
    pub catalog: &'a Catalog<'a>,
    pub target: &'a dyn Target,
}

impl Explainer<'_> {
    pub fn faults(&self, mut faults: Vec<Fault>) -> Vec<Diagnostic> {
        faults.sort();
        faults.dedup_by(|one, other| {
            (&one.message, &one.symbol) == (&other.message, &other.symbol)
                && (one.symbol.is_some() || one.root == other.root)
        });
        let explain = |(index, fault): (usize, &Fault)| {
            if index < MOST_EXPLAINED { self.fault(fault) } else { Diagnostic::new(&fault.message) }
        };
        faults.iter().enumerate().map(explain).collect()
    }

    fn fault(&self, fault: &Fault) -> Diagnostic {
        let mut diagnostic = match &fault.symbol {
            Some(symbol) if fault.message.is_empty() => self.undefined(symbol),
            _ => fault.help.iter().fold(Diagnostic::new(&fault.message), Diagnostic::help),
        };
        let find = |name: &Option<String>| self.graph.find(name.as_ref()?);
        let place = find(&fault.symbol).or(find(&fault.user)).or(find(&fault.root));
        let from = |starts: &[usize]| self.graph.chain(starts, |node| Some(node) == place);
        if let Some(mut chain) = from(find(&fault.root).as_slice()).or_else(|| from(&self.graph.roots())) {
            chain.pop_if(|last| self.graph.nodes[*last].kind == NodeKind::Declaration);
            let is_alone = chain.len() == 1 && find(&fault.symbol) == Some(chain[0]);
            let described = self.describe(&chain, fault.line.as_deref());
            diagnostic = diagnostic.note(if is_alone {
                format!("it is {described}")
            } else {
                format!("needed by {described}")
            });
        }
        diagnostic
    }

    /// The symbols that inputs in machine code need, and that nothing defines.
    pub fn missing(&self, symbols: &[(String, usize)], allowed: &[String]) -> Vec<Diagnostic> {
        let refused = symbols
            .iter()
            .filter(|(name, _)| !allowed.contains(name) && !self.target.supplies_machine_code(name));
        refused
            .map(|(name, input)| {
                self.undefined(name).note(format!("needed by {}", self.catalog.inputs[*input]))
            })
            .collect()
    }

    fn undefined(&self, symbol: &str) -> Diagnostic {
        let name = symbol.trim_start_matches(math_names::PREFIX);
        let mut diagnostic = Diagnostic::new(format!("undefined symbol `{}`", demangle(name)));
        if name != symbol {
            diagnostic = diagnostic
                .note(format!("the inputs' `{name}` cannot serve: it is itself written with the intrinsic"));
        }
        let library = self
            .target
            .libraries_for(name, None)
            .first()
            .copied()
            .or(math_names::split(name).map(|_| self.target.facts().math_library))
            .or(name.starts_with("__kmpc_").then_some(Tool::OpenMpRuntime));
        match (library, self.catalog.suggestion(name)) {
            _ if math_names::is_fp128_routine(name) => diagnostic
                .note("it is a software routine for `f128`, which GPUs lack")
                .help("use `f64`, or link an input that defines the routine"),
            (Some(library), None) if self.catalog.has(library) => {
                diagnostic.note(format!("{} does not have it", library.file_name()))
            }
            (Some(library), _) if !self.catalog.has(library) => diagnostic.help(library.install_help()),
            (_, Some(suggestion)) => diagnostic.help(suggestion),
            _ => diagnostic.help(format!(
                "link the input that defines it, or pass --allow-undefined {name} if a later link does"
            )),
        }
    }

    /// A warning, if math comes from `compiler_builtins` only because the vendor's library is missing.
    pub fn software_math(&self) -> Option<Diagnostic> {
        let library = self.target.facts().math_library;
        let is_software = |node: usize| {
            let node = &self.graph.nodes[node];
            math_names::split(&node.source_name).is_some_and(|(function, _)| math_names::is_inexact(function))
                && node.origin.is_some_and(|input| self.catalog.inputs[input].contains("compiler_builtins"))
        };
        let first = (0..self.graph.nodes.len()).find(|&node| is_software(node))?;
        let chain = self.chain_to(None, |node| node == first).filter(|_| !self.catalog.has(library))?;
        let warning = Diagnostic::new(format!(
            "{} was not found, so `{}` comes from `compiler_builtins`, whose math is several times larger and slower",
            library.file_name(),
            self.graph.nodes[first].source_name
        ));
        let warning = warning.note(format!("needed by {chain}")).help(library.install_help());
        Some(warning.help("or pass --no-device-libs to keep this math"))
    }

    /// The shortest chain from `root`, or else from any root, to a node that is `wanted`.
    pub fn chain_to(&self, root: Option<&str>, wanted: impl Fn(usize) -> bool) -> Option<String> {
        let starts =
            root.and_then(|root| self.graph.find(root)).map_or_else(|| self.graph.roots(), |root| vec![root]);
        Some(self.describe(&self.graph.chain(&starts, wanted)?, None))
    }

    /// The answer to `--why-live`.
    pub fn why_live(&self, symbol: &str) -> String {
        let is_it = |node: usize| {
            let name = &self.graph.nodes[node].source_name;
            name == symbol || (name.starts_with('_') && demangle(name).split('(').next() == Some(symbol))
        };
        let answer = match self.chain_to(None, is_it) {
            Some(chain) => format!("`{symbol}` is kept by {chain}"),
            None => format!("`{symbol}` is not kept: nothing that is exported refers to it"),
        };
        printable(&answer) + "\n"
    }

    /// Such as "kernel `weigh` -> `scoring::apply` (libscoring.rlib, src/lib.rs:41)".
    fn describe(&self, chain: &[usize], line: Option<&str>) -> String {
        let nodes = &self.graph.nodes;
        let mut names: Vec<_> = chain
            .iter()
            .map(|&node| &nodes[node].source_name)
            .map(|name| if name.is_empty() { "a table".into() } else { format!("`{}`", demangle(name)) })
            .collect();
        if names.len() > LONGEST_CHAIN {
            let middle = LONGEST_CHAIN / 2..names.len() - LONGEST_CHAIN / 2;
            names.splice(middle.clone(), [format!("({} more)", middle.len())]);
        }
        let start = if chain.first().is_some_and(|&first| nodes[first].kind == NodeKind::Kernel) {
            "kernel "
        } else {
            ""
        };
        let file = chain
            .iter()
            .rev()
            .find_map(|&node| nodes[node].origin)
            .map(|input| self.catalog.inputs[input].as_str());
        let place = file.into_iter().chain(line).collect::<Vec<_>>().join(", ");
        format!(
            "{start}{}{}",
            names.join(" -> "),
            if place.is_empty() { place } else { format!(" ({place})") }
        )
    }
}
