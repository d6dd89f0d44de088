//! Finds the kernels that have a cost which the project guards against, and what causes it.

use super::{KernelReport, Report, facts};
use crate::check::Explainer;
use crate::cli::options::{Cost, CostOptions};
use crate::diagnostics::{Diagnostic, demangle};
use crate::llvm::Module;
use rustc_hash::FxHashMap;

/// In a block of this many threads, each can have all the registers that it can name.
const ROOMY_BLOCK: u32 = 256;

/// What each function did before inlining mixed it with its callers, by its number in the graph.
#[derive(Default)]
pub struct Causes {
    uses_f64: Vec<bool>,
    frame_bytes: FxHashMap<usize, u64>,
}

impl Causes {
    pub fn of(module: &Module, options: &CostOptions) -> Self {
        let Some(layout) =
            module.data_layout().filter(|_| !options.warn.is_empty() || !options.deny.is_empty())
        else {
            return Self::default();
        };
        let frame_bytes = module
            .functions()
            .map(|function| facts::frame_bytes(&layout, function))
            .enumerate()
            .filter(|&(_, bytes)| bytes > 0)
            .collect();
        Self { uses_f64: module.functions().map(facts::computes_in_f64).collect(), frame_bytes }
    }
}

pub fn guard(report: &Report, costs: &[Cost], causes: &Causes, explainer: &Explainer) -> Vec<Diagnostic> {
    let pairs = report.kernels.iter().flat_map(|kernel| costs.iter().map(move |&cost| (kernel, cost)));
    pairs.filter_map(|(kernel, cost)| finding(kernel, cost, causes, explainer)).collect()
}

fn finding(kernel: &KernelReport, cost: Cost, causes: &Causes, explainer: &Explainer) -> Option<Diagnostic> {
    let graph = explainer.graph;
    let chain = |wanted: &dyn Fn(usize) -> bool| explainer.chain_to(Some(&kernel.name), wanted);
    let chain_to = |function: &String| chain(&|node| graph.nodes[node].name == *function);
    let (what, chain) = match cost {
        Cost::Spills => (
            format!("spills {} bytes of registers", kernel.usage.spill_bytes.filter(|&bytes| bytes > 0)?),
            None,
        ),
        Cost::Stack => {
            let in_ir = kernel.facts.and_then(|facts| facts.largest_frame.as_ref());
            let bytes =
                kernel.usage.stack_bytes.or(in_ir.map(|(bytes, _)| *bytes)).filter(|&bytes| bytes > 0)?;
            let reached = graph.reach(graph.find(&kernel.name).as_slice()).collect::<Vec<_>>();
            let largest = reached
                .into_iter()
                .filter_map(|node| Some((causes.frame_bytes.get(&node)?, node)))
                .max()
                .filter(|_| in_ir.is_some());
            let doubt = if kernel.usage.stack_is_bounded == Some(false) { ", and may need more" } else { "" };
            (
                format!("uses {bytes} bytes of stack{doubt}"),
                largest.and_then(|(_, largest)| chain(&|node| node == largest)),
            )
        }
        Cost::F64 => {
            let function = kernel.facts?.f64_function.as_ref()?;
            (
                "computes in f64".into(),
                chain(&|node| causes.uses_f64.get(node) == Some(&true)).or_else(|| chain_to(function)),
            )
        }
        Cost::Recursion => ("can recurse".into(), chain_to(kernel.recursive_function?)),
        Cost::Panic => {
            let function = kernel.facts?.panicking_function.as_ref()?;
            (
                "can panic".into(),
                chain(&|node| graph.nodes[node].source_name.ends_with("rust_begin_unwind"))
                    .or_else(|| chain_to(function)),
            )
        }
    };
    let mut finding = Diagnostic::new(format!("kernel `{}` {what}", demangle(&kernel.name)));
    if let Some(help) = about_bounds(kernel).filter(|_| cost == Cost::Spills) {
        finding = finding.help(help);
    }
    Some(chain.into_iter().fold(finding, |finding, chain| finding.note(format!("through {chain}"))))
}

/// How launch bounds could give a kernel more registers, unless it has all that a thread can.
fn about_bounds(kernel: &KernelReport) -> Option<String> {
    kernel.facts?;
    let option = format!("--launch-bounds {}={ROOMY_BLOCK}", kernel.name);
    match (kernel.max_threads, kernel.min_blocks) {
        (_, Some(blocks @ 2..)) => {
            Some(format!("its launch bounds ask for {blocks} blocks at once; fewer leave it more registers"))
        }
        (Some(..=ROOMY_BLOCK), _) => None,
        _ => Some(format!(
            "smaller blocks may leave it more registers: if it is launched with at most {ROOMY_BLOCK} threads, pass {option}"
        )),
    }
}
