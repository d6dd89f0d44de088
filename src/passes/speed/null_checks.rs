//! Rust's iterators return a null pointer at their end. LLVM threads no jumps for a GPU, so it leaves that
//! check in the loop, which it then cannot count or unroll. On AMDGPU it does not even know that an address
//! on the stack is not null, and the comparison alone keeps an array in memory.
//!
//! ```llvm
//! ; before
//! %next = phi ptr [ %element_of_alloca, %more ], [ null, %end ]
//! %is_none = icmp eq ptr %next, null
//! ; after
//! %is_none = phi i1 [ false, %more ], [ true, %end ]
//! ```

use super::pipelines;
use crate::diagnostics::Result;
use crate::ir::{pointer_uses, space, walk};
use crate::llvm::{
    Attributed, BinaryOp, Builder, Function, Instruction, IntPredicate, Linkage, Module, Opcode, Position,
    Value,
};
use crate::passes::PassContext;
use crate::passes::workarounds::chosen_functions;
use rustc_hash::FxHashMap;

/// Takes a loop that is now plain as far as to its unrolling, after which its arrays can be registers.
const SIMPLIFY: &str = "instcombine<no-verify-fixpoint>,simplifycfg,sroa,simplifycfg,\
    loop-mssa(loop-rotate,licm),instcombine<no-verify-fixpoint>,loop(indvars,loop-deletion,loop-unroll-full),\
    sroa,instcombine<no-verify-fixpoint>,simplifycfg";

/// Runs before the optimiser.
pub fn run(module: &mut Module, _: &PassContext) -> Result<()> {
    pipelines::reopen_if(module, fold);
    Ok(())
}

/// Runs after the optimiser, whose inlining has brought more checks together with their pointers.
pub fn run_again(module: &mut Module, context: &PassContext) -> Result<()> {
    let is_changed = |&function: &Function| pipelines::is_open(function) && fold(module, function);
    let changed: Vec<_> = module.definitions().filter(is_changed).map(|function| function.name()).collect();
    chosen_functions::run_llvm(module, context, SIMPLIFY, |function| changed.contains(&function.name()))
}

/// Returns whether it changed anything.
fn fold<'m>(module: &'m Module, function: Function<'m>) -> bool {
    let checks: Vec<_> =
        function.instructions().filter_map(as_check).filter(|&(_, pointer, _)| gains(pointer)).collect();
    let mut answers = Answers { module, known: FxHashMap::default() };
    for &(check, pointer, how) in &checks {
        let is_null = answers.is_null(pointer);
        let builder = Builder::before(module, check);
        check.replace_with(match how {
            IntPredicate::Eq => is_null,
            _ => builder.binary(BinaryOp::Xor, is_null, is_null.ty().integer(1)),
        });
    }
    !checks.is_empty()
}

/// A comparison with null, its pointer and its predicate.
fn as_check(check: Instruction<'_>) -> Option<(Instruction<'_>, Value<'_>, IntPredicate)> {
    let how = check.equality()?;
    is_null(check.operand(1)).then(|| (check, check.operand(0), how))
}

/// The generic null, in any address space. On the stack and in shared memory, zero is an address.
fn is_null(pointer: Value<'_>) -> bool {
    let generic = pointer.strip_pointer_casts();
    generic.is_constant() && generic.ty().address_space() == Some(space::GENERIC) && generic.is_zero()
}

/// The pointers of which this one is null just if the chosen one is.
fn bases(pointer: Value<'_>) -> Vec<Value<'_>> {
    match pointer.operation() {
        _ if is_null(pointer) => Vec::new(),
        Opcode::GetElementPtr if !pointer.is_inbounds() => Vec::new(),
        _ => pointer_uses::bases(pointer),
    }
}

/// Whether it is null, if that is plain from the pointer itself.
fn answer(pointer: Value<'_>) -> Option<bool> {
    let is_object = pointer.operation() == Opcode::Alloca
        || pointer.as_variable().is_some_and(|variable| variable.linkage() != Linkage::ExternalWeak);
    let is_reference = pointer.parameter_of().is_some_and(|function| {
        let mut indices = (0..).zip(function.parameters()).filter(|&(_, parameter)| parameter == pointer);
        let has = |index, name| function.attribute(Position::Parameter(index), name).is_some();
        indices.any(|(index, _)| has(index, "nonnull") || has(index, "dereferenceable"))
    });
    match pointer {
        _ if is_null(pointer) => Some(true),
        _ if is_object || is_reference || pointer.is_undef() => Some(false),
        _ => None,
    }
}

/// Whether the check would become one that LLVM can see through, and is not one already.
fn gains<'m>(pointer: Value<'m>) -> bool {
    let all: Vec<_> = walk::reachable([pointer], bases).collect();
    let leaves = || all.iter().copied().filter(|&one| bases(one).is_empty());
    let has_cast = all.iter().any(|one| one.ty().address_space() != Some(space::GENERIC));
    let is_scalar = all.iter().all(|one| one.ty().address_space().is_some());
    let can_be_asked = |leaf: Value| {
        answer(leaf).is_some()
            || leaf.parameter_of().is_some()
            || leaf.as_instruction().is_some_and(|one| !one.is_terminator())
    };
    // Unreachable code may compute a pointer from itself, with no phi.
    let other_than_phi =
        |one: Value<'m>| if one.operation() == Opcode::Phi { Vec::new() } else { bases(one) };
    let is_optional = all.iter().any(|one| one.operation() == Opcode::Phi) && leaves().any(is_null);
    is_scalar
        && walk::depth_first(all.iter().copied(), other_than_phi).cycle_entries.is_empty()
        && leaves().all(can_be_asked)
        && (is_optional || (has_cast && leaves().all(|leaf| answer(leaf).is_some())))
}

struct Answers<'m> {
    module: &'m Module<'m>,
    known: FxHashMap<Value<'m>, Value<'m>>,
}

impl<'m> Answers<'m> {
    /// An `i1` that is defined wherever the pointer is.
    fn is_null(&mut self, pointer: Value<'m>) -> Value<'m> {
        if let Some(&known) = self.known.get(&pointer) {
            return known;
        }
        let (module, boolean) = (self.module, self.module.context().integer_type(1));
        let result = match (pointer.operation(), &bases(pointer)[..]) {
            (_, []) => {
                answer(pointer).map_or_else(|| self.ask(pointer), |is_null| boolean.integer(is_null.into()))
            }
            (Opcode::Phi, incoming) => {
                let model = pointer.as_instruction().expect("a phi is one");
                let phi = Builder::before(module, model).phi(boolean);
                self.known.insert(pointer, *phi);
                for (index, &base) in (0..).zip(incoming) {
                    phi.add_incoming(self.is_null(base), model.incoming_block(index));
                }
                *phi
            }
            (_, several) => {
                let answers: Vec<_> = several.iter().map(|&base| self.is_null(base)).collect();
                match (&answers[..], pointer.as_instruction()) {
                    (&[then, otherwise], Some(select)) => {
                        Builder::before(module, select).select(select.operand(0), then, otherwise)
                    }
                    _ => answers[0],
                }
            }
        };
        self.known.insert(pointer, result);
        result
    }

    fn ask(&self, pointer: Value<'m>) -> Value<'m> {
        let null = self.module.context().pointer_type(space::GENERIC).zero().in_space_of(pointer.ty());
        Builder::after_definition(self.module, pointer).icmp(IntPredicate::Eq, pointer, null)
    }
}
