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
use crate::ir::{self, pointer_uses, space, walk};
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
    pipelines::reopen(module, fold);
    Ok(())
}

/// Runs after the optimiser, whose inlining has brought more checks together with their pointers.
pub fn run_again(module: &mut Module, context: &PassContext) -> Result<()> {
    let changed = pipelines::reopen(module, fold);
    chosen_functions::run_llvm(module, context, SIMPLIFY, |function| changed.contains(&function.name()))
}

/// Returns whether it changed anything.
fn fold<'m>(module: &'m Module, function: Function<'m>) -> bool {
    if function.has("null_pointer_is_valid") {
        return false;
    }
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
    let is_generic = pointer.ty().address_space() == Some(space::GENERIC);
    let is_reference = pointer.parameter_of().is_some_and(|function| {
        let mut indices = (0..).zip(function.parameters()).filter(|&(_, parameter)| parameter == pointer);
        let has = |index, name| function.attribute(Position::Parameter(index), name).is_some();
        indices.any(|(index, _)| has(index, "dereferenceable") || (is_generic && has(index, "nonnull")))
    });
    match pointer {
        _ if is_null(pointer) => Some(true),
        _ if is_object || is_reference || pointer.is_undef() => Some(false),
        _ => None,
    }
}

/// Whether the check would become one that LLVM can see through, and is not one already.
fn gains(pointer: Value<'_>) -> bool {
    let all: Vec<_> = walk::reachable([pointer], bases).collect();
    let leaves: Vec<_> = all.iter().copied().filter(|&one| bases(one).is_empty()).collect();
    let is_known = |&leaf: &Value| answer(leaf).is_some();
    // A pointer that is read from memory is as a rule optional itself.
    let is_from_parameter = |leaf: &Value| {
        leaf.parameter_of().is_some() || (leaf.operation() == Opcode::IntToPtr && !leaf.is_constant())
    };
    let is_iterator = all.iter().any(|one| one.operation() == Opcode::Phi)
        && leaves.iter().any(|&leaf| is_null(leaf))
        && leaves.iter().all(|leaf| is_known(leaf) || is_from_parameter(leaf));
    let has_cast = all.iter().any(|one| one.ty().address_space() != Some(space::GENERIC));
    (is_iterator || (has_cast && leaves.iter().all(is_known)))
        && all.iter().all(|one| one.ty().address_space().is_some_and(|own| own <= space::STACK))
        && !ir::ssa::is_circular(&all, bases)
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
