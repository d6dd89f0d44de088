//! rustc may not know that threads must reach a barrier or a warp operation together. When a condition is
//! tested both before and after one, jump threading puts a copy in each arm. This joins the copies.
//!
//! ```llvm
//! ; before
//! then: store …; call void @barrier(); load …
//! else: call void @barrier()
//! ; after
//! then: store …; br label %meet
//! else: br label %meet
//! meet: %from = phi i32 [ 0, %then ], [ 1, %else ]
//!       call void @barrier()
//!       switch i32 %from, label %rest_of_else [ i32 0, label %rest_of_then ]
//! ```

mod amdgpu;
mod collectives;
mod evidence;
mod folded_ballots;
mod join;
mod nvptx;
mod regions;

use crate::diagnostics::{Result, demangle};
use crate::ir::divergence::Divergence;
use crate::ir::fault::Fault;
use crate::ir::producer::{self, RustcVersion};
use crate::llvm::{Attributed, Call, Function, Module, Position};
use crate::passes::abi::signatures::is_from_clang;
use crate::passes::{PassContext, ProgramState};
use collectives::{Collectives, Group};
use evidence::Verdict;
use regions::{Region, Sites};

/// It copies only calls that are not `convergent`, such as those through a pointer.
const FIRST_CAREFUL_RUSTC: RustcVersion = RustcVersion { minor: 97, is_release: true };
/// Only recursion leads to more rounds of inlining.
const DEEPEST_INLINING: u32 = 12;
/// On a call that should have been inlined, so that it is not tried twice.
const TRIED_INLINING: &str = "ptx-link.tried-inlining";
/// On a function that has been refused.
const REFUSED: &str = "ptx-link.has-doubled-calls";

/// What was done about a region.
#[derive(Debug)]
enum Step {
    JoinedInPhases,
    JoinedInLoop,
    /// Its barriers, and those of its callees, no longer need threads to be at one instruction.
    Unaligned,
    /// Its calls are marked for inlining, after which it is looked at again.
    Inlining,
    Refused,
}

pub fn run(module: &mut Module, context: &PassContext, _: &mut ProgramState) -> Result<()> {
    let Some(rustc) = producer::oldest_rustc(module) else { return Ok(()) };
    let copies_any_call = rustc < FIRST_CAREFUL_RUSTC;
    if copies_any_call {
        folded_ballots::refuse(module);
    }
    // Joined barriers divide the code into stretches, within which warp operations are joined.
    for group in [Group::Barriers, Group::WarpOperations] {
        let mut depth = 0;
        loop {
            let steps = sweep(module, context, group, depth < DEEPEST_INLINING, copies_any_call);
            if steps.iter().any(|step| matches!(step, Step::Inlining)) {
                context.run_llvm(module, "always-inline")?;
                depth += 1;
            } else if steps.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

/// Repairs what it can in each function. A joined call may make its callee's branches diverge, so the
/// caller sweeps until nothing is done.
fn sweep(
    module: &Module,
    context: &PassContext,
    group: Group,
    may_inline: bool,
    copies_any_call: bool,
) -> Vec<Step> {
    let collectives = Collectives::of(module, context, group);
    let mut steps = Vec::new();
    let mut divergence = Divergence::default();
    let is_suspect = |function: &Function| {
        collectives.is_reached_from(*function) && !is_from_clang(*function) && !function.has(REFUSED)
    };
    for function in module.definitions().filter(is_suspect) {
        while let Some(sites) = Sites::of(function, &collectives) {
            let repairer =
                Repairer { module, collectives: &collectives, sites: &sites, may_inline, copies_any_call };
            let Some(step) = sites.faulty_regions(&mut divergence).find_map(|region| repairer.repair(region))
            else {
                break;
            };
            log::debug!("doubled calls in `{}`: {step:?}", demangle(&function.name()));
            divergence = Divergence::default();
            let is_joined = matches!(step, Step::JoinedInPhases | Step::JoinedInLoop);
            steps.push(step);
            // After any other step, what is known about the callees is out of date.
            if !is_joined {
                break;
            }
        }
    }
    steps
}

struct Repairer<'a, 'm> {
    module: &'m Module<'m>,
    collectives: &'a Collectives<'a, 'm>,
    sites: &'a Sites<'m>,
    may_inline: bool,
    /// Whether rustc may have copied a `convergent` call.
    copies_any_call: bool,
}

impl<'m> Repairer<'_, 'm> {
    /// `None` if the region is right as it is.
    fn repair(&self, region: Region) -> Option<Step> {
        let Self { module, sites, .. } = *self;
        let verdict = evidence::weigh(sites, &region, self.copies_any_call);
        if verdict == Verdict::Harmless {
            return None;
        }
        let calls: Vec<_> = sites.among(&region).map(|site| site.call).collect();
        let wrappers: Vec<_> =
            calls.iter().copied().filter(|&call| self.collectives.leaf(call).is_none()).collect();
        // If the arms differ, two calls of one function need not do the same.
        if verdict == Verdict::Copies
            && (wrappers.is_empty() || sites.pairs(&region).is_some())
            && let Some(phases) = sites.phases(&region)
        {
            join::in_phases(module, &phases);
            return Some(Step::JoinedInPhases);
        }
        if self.mark_for_inlining(&wrappers) {
            return Some(Step::Inlining);
        }
        if verdict == Verdict::Unknown {
            return Some(self.refuse(
                calls[0],
                Fault::new(
                    "a warp operation is in two arms of a branch that threads may take differently, and may be one that rustc has doubled",
                )
                .help("compile with `debug = \"line-tables-only\"` (-Cdebuginfo=line-tables-only), so that ptx-link can tell"),
            ));
        }
        if self.collectives.has_unaligned_barriers()
            && nvptx::unalign(module, &self.collectives.leaves_under(&calls))
        {
            return Some(Step::Unaligned);
        }
        let region = sites.outside_of_loops(region);
        if !wrappers.is_empty() || !sites.can_all_copies_share_calls(&region) {
            let fault = Fault::new(
                "rustc has doubled a call that leads to a barrier or a warp operation, and the copies cannot be joined",
            );
            let help = "do not test one condition both before and after the call, or pass it through `core::hint::black_box` the second time";
            return Some(self.refuse(calls[0], fault.help(help)));
        }
        join::in_loop(module, sites.cfg.blocks[region.top], &sites.among(&region).collect::<Vec<_>>());
        Some(Step::JoinedInLoop)
    }

    /// Returns whether it marked any.
    fn mark_for_inlining(&self, calls: &[Call<'m>]) -> bool {
        let context = self.module.context();
        let is_new = |call: &&Call| self.may_inline && !call.is_indirect() && !call.has(TRIED_INLINING);
        let marked: Vec<_> = calls.iter().filter(is_new).collect();
        for call in &marked {
            call.remove_attribute(Position::Function, "noinline");
            call.add_attribute(Position::Function, context.attribute("alwaysinline", 0));
            call.add_attribute(Position::Function, context.string_attribute(TRIED_INLINING, ""));
        }
        !marked.is_empty()
    }

    fn refuse(&self, call: Call<'m>, fault: Fault) -> Step {
        fault.plant(self.module, *call);
        call.function()
            .add_attribute(Position::Function, self.module.context().string_attribute(REFUSED, ""));
        Step::Refused
    }
}
