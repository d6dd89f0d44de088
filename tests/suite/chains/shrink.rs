//! Cuts a failing kernel down to a few instructions, and describes it.

use super::chain::{Chain, Operation};
use super::evaluate::evaluate;
use super::print::name_of;
use super::run::{Failure, Setup, module, run};
use super::samples::Case;
use std::mem::discriminant;

/// The text IR of a small kernel that fails in the same way, with the failure in a comment.
pub fn reproducer(setup: &Setup, cases: &[Case], mut failure: (usize, Failure)) -> String {
    let mut kernel = cases.to_vec();
    loop {
        let mut candidates = smaller_kernels(&kernel);
        candidates.sort_by_key(|cases| size(cases));
        // One link tries many. The smallest come first, and a link that fails is slow to take apart.
        let group = if matches!(failure.1, Failure::Link(_)) { 1 } else { 24 };
        let smaller = candidates.chunks(group).find_map(|group| {
            let results = run(setup, &Vec::from_iter(group.iter().map(Vec::as_slice)));
            let mut failed = group.iter().zip(results).filter_map(|(cases, result)| Some((cases, result?)));
            failed.find(|(_, (_, new))| discriminant(new) == discriminant(&failure.1))
        });
        match smaller {
            Some((cases, new)) => (kernel, failure) = (cases.clone(), new),
            None => break,
        }
    }
    let comment = format!("{setup}\n{}", describe(&kernel, &failure));
    comment.lines().map(|line| format!("; {line}\n")).collect::<String>() + &module(setup, &[&kernel])
}

fn describe(kernel: &[Case], (number, failure): &(usize, Failure)) -> String {
    let Case { chain, threads } = &kernel[*number];
    match failure {
        Failure::Link(message) => format!("The link failed: {message}"),
        Failure::Stopped(message) => format!("The emulator stopped: {message}"),
        Failure::Wrong { thread, step, got } => {
            let (trace, name) = (&threads[*thread], |step| name_of(chain, *number, step));
            let inputs: String =
                chain.inputs().map(|input| format!(" {} = {:x?}", name(input), trace[input])).collect();
            format!("{} is {got:x?}, not {:x?}, for{inputs}", name(*step), trace[*step])
        }
    }
}

/// Operations count for more than inputs, so that turning one into an input is progress.
fn size(kernel: &[Case]) -> usize {
    let of_chain = |chain: &Chain| {
        chain.outputs.len() + chain.steps.iter().map(|step| 1 + 3 * step.operands.len()).sum::<usize>()
    };
    kernel.iter().map(|case| of_chain(&case.chain)).sum()
}

fn smaller_kernels(kernel: &[Case]) -> Vec<Vec<Case>> {
    let mut candidates = Vec::new();
    for (number, case) in kernel.iter().enumerate() {
        candidates.push(vec![case.clone()]);
        candidates.push([&kernel[..number], &kernel[number + 1..]].concat());
        // Chains that fail only together are rare, and are left whole.
        if kernel.len() == 1 {
            let smaller =
                smaller_chains(&case.chain).into_iter().filter_map(|chain| with_inputs_of(case, chain));
            candidates.extend(smaller.map(|case| vec![case]));
        }
    }
    candidates.retain(|cases| !cases.is_empty() && size(cases) < size(kernel));
    candidates
}

/// Each step keeps its position.
fn smaller_chains(chain: &Chain) -> Vec<Chain> {
    let mut chains = Vec::new();
    for (index, step) in chain.steps.iter().enumerate() {
        if step.ty.fits_memory() {
            chains.push(Chain { steps: chain.steps.clone(), outputs: vec![index] });
            let mut loaded = chain.clone();
            loaded.steps[index].operation = Operation::Input { is_uniform: chain.is_uniform(index) };
            loaded.steps[index].operands.clear();
            if !step.operands.is_empty() {
                chains.push(loaded);
            }
        }
        for &operand in step.operands.iter().filter(|&&operand| chain.steps[operand].ty == step.ty) {
            let mut bypassed = chain.clone();
            let uses =
                bypassed.steps.iter_mut().flat_map(|step| &mut step.operands).chain(&mut bypassed.outputs);
            for position in uses.filter(|position| **position == index) {
                *position = operand;
            }
            chains.push(bypassed);
        }
    }
    chains
}

/// Each input gets the value that its position had in `old`.
fn with_inputs_of(old: &Case, mut chain: Chain) -> Option<Case> {
    let positions = chain.remove_dead_steps();
    let traces = old.threads.iter().map(|trace| evaluate(&chain, |input| trace[positions[input]].clone()));
    let threads = traces.collect::<Option<_>>()?;
    Some(Case { chain, threads })
}
