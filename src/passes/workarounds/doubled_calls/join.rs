//! Makes several calls one. Each thread still runs the same operations in the same order.

use super::regions::Site;
use crate::ir::{blocks, ssa};
use crate::llvm::{Attributed, Block, Builder, Call, Module, Position, Value};

/// Any other attribute of a call may hold for one copy only.
const ABI_ATTRIBUTES: [&str; 7] = ["byval", "byref", "sret", "inreg", "zeroext", "signext", "elementtype"];

/// Joins the sites of each phase.
pub fn in_phases<'m>(module: &'m Module, phases: &[Vec<&Site<'m>>]) {
    let function = phases[0][0].call.function();
    for sites in phases {
        let meeting = Meeting::new(module, sites);
        meeting.resume(module, &Builder::at_end(module, meeting.end), meeting.origin, None);
    }
    ssa::repair(module, function);
}

/// For sites that come in no fixed order. All that follows `top` becomes one loop, in each round of which
/// every thread runs up to its next site.
///
/// ```llvm
/// round: %at = phi i32 [ 2, %top ], [ %from, %meet ]
///        switch i32 %at, label %branch_of_top [ i32 0, label %after_first  i32 1, label %after_second ]
/// meet:  %from = phi i32 [ 0, %before_first ], [ 1, %before_second ]
///        call void @barrier()
///        br label %round
/// ```
pub fn in_loop<'m>(module: &'m Module, top: Block<'m>, sites: &[&Site<'m>]) {
    let meeting = Meeting::new(module, sites);
    let entry = blocks::cut_before(module, top.terminator());
    let round = Builder::at_end(module, top.insert_before(module));
    let at = round.phi(meeting.origin.ty());
    for (from, value) in [(entry, at.ty().integer(sites.len() as u64)), (meeting.end, meeting.origin)] {
        Builder::at_end(module, from).br(round.block());
        at.add_incoming(value, from);
    }
    meeting.resume(module, &round, *at, Some(top));
    ssa::repair(module, top.function());
}

/// The blocks that threads go to in place of a site.
struct Meeting<'m> {
    /// The last of them, which has no terminator yet.
    end: Block<'m>,
    /// The index of the site that a thread has come from.
    origin: Value<'m>,
    /// Each site's call, with the one that stands for it.
    calls: Vec<(Call<'m>, Call<'m>)>,
}

impl<'m> Meeting<'m> {
    fn new(module: &'m Module, sites: &[&Site<'m>]) -> Self {
        let heads: Vec<_> = sites.iter().map(|site| blocks::cut_before(module, *site.call)).collect();
        let next_block = || sites[0].call.block().insert_before(module);
        let start = Builder::at_end(module, next_block());
        heads.iter().for_each(|&head| Builder::at_end(module, head).br(start.block()));
        let phi_of = |values: Vec<Value<'m>>| {
            if values.iter().all(|&value| value == values[0]) {
                return values[0];
            }
            let phi = start.phi(values[0].ty());
            values.into_iter().zip(&heads).for_each(|(value, &head)| phi.add_incoming(value, head));
            *phi
        };
        let number = |index: usize| module.context().integer_type(32).integer(index as u64);

        // A model is the first site of its kind.
        let mut models = Vec::<&Site>::new();
        let mut kinds = Vec::new();
        for site in sites {
            let known = models.iter().position(|model| model.can_share_call_with(site));
            kinds.push(known.unwrap_or(models.len()));
            models.extend(known.is_none().then_some(site));
        }
        let origin = phi_of((0..sites.len()).map(number).collect());
        let chosen_kind = phi_of(kinds.iter().copied().map(number).collect());
        let operand = |kind: usize, index: u32| {
            let first = models[kind].call.operand(index);
            let own = |(site, &its_kind): (&&Site<'m>, &usize)| {
                (its_kind == kind).then(|| site.call.operand(index))
            };
            let values: Vec<_> = sites.iter().zip(&kinds).map(own).collect();
            if values.iter().flatten().all(|&value| value == first) {
                return first;
            }
            phi_of(values.into_iter().map(|value| value.unwrap_or(first.ty().poison())).collect())
        };
        let operands_of =
            |kind: usize| (0..models[kind].call.operand_count()).map(|index| operand(kind, index)).collect();
        let operands: Vec<Vec<_>> = (0..models.len()).map(operands_of).collect();

        let (choices, end): (Vec<_>, _) = (models.iter().map(|_| next_block()).collect(), next_block());
        start.switch(chosen_kind, &choices);
        let mut joined = Vec::new();
        for ((model, operands), block) in models.iter().zip(operands).zip(choices) {
            let builder = Builder::at_end(module, block);
            joined.push(call_like(&builder, model.call, &operands));
            builder.br(end);
        }
        let calls = sites.iter().zip(kinds).map(|(site, kind)| (site.call, joined[kind])).collect();
        Self { end, origin, calls }
    }

    /// Sends each thread on from the site whose index is `at`, or else to `otherwise`.
    fn resume(&self, module: &'m Module, builder: &Builder<'m>, at: Value<'m>, otherwise: Option<Block<'m>>) {
        let targets: Vec<_> = self.calls.iter().map(|(call, _)| call.block()).chain(otherwise).collect();
        builder.switch(at, &targets);
        for &(call, joined) in &self.calls {
            // In a loop, the joined call runs again while this result is still in use.
            if call.is_used() {
                let result = Builder::before(module, *call).phi(call.ty());
                result.add_incoming(**joined, builder.block());
                call.replace_all_uses_with(*result);
            }
            call.erase();
        }
    }
}

/// The last operand is the callee.
fn call_like<'m>(builder: &Builder<'m>, model: Call<'m>, operands: &[Value<'m>]) -> Call<'m> {
    let callee = *operands.last().expect("a call has a callee");
    let call = builder.call_through(callee, model.signature(), &operands[..model.argument_count() as usize]);
    call.set_calling_convention(model.calling_convention());
    call.copy_source_position(*model);
    for at in (0..model.argument_count()).map(Position::Parameter).chain([Position::Result]) {
        let alignment = model.attribute(at, "byval").and(Some("align"));
        for attribute in
            ABI_ATTRIBUTES.into_iter().chain(alignment).filter_map(|name| model.attribute(at, name))
        {
            call.add_attribute(at, attribute);
        }
    }
    call
}
