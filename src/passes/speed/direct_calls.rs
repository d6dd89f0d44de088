//! Makes calls through pointers direct, where the program has few functions that they can reach.
//!
//! Each such function's address becomes a number. It can then be inlined, or copied into any unit, and its
//! callers need not leave room for the registers and stack of an unknown callee.
//!
//! ```llvm
//! ; before
//! @vtable = constant { ptr } { ptr @square }
//! %area = call i64 %method(ptr %shape)
//! ; after
//! @vtable = constant { ptr } { ptr inttoptr (i64 4608 to ptr) }
//! br i1 (icmp eq ptr %method, inttoptr (i64 4608 to ptr)), label %is_square, label %other
//! is_square: call i64 @square(ptr %shape)
//! other:     call i64 @oblong(ptr %shape)
//! ```

use crate::cli::options::Emit;
use crate::diagnostics::Result;
use crate::ir::graph::{Graph, NodeKind};
use crate::ir::{self, blocks, names, pointer_uses, walk};
use crate::llvm::{
    Attributed, Builder, Call, Cast, DataLayout, Function, Global, IntPredicate, Linkage, Module, Opcode,
    Position, Type, Value,
};
use crate::passes::abi::{retarget, signatures::is_from_clang};
use crate::passes::{PassContext, ProgramState};
use crate::target::openmp;
use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

/// With more, a jump through a table is the faster way.
const MOST_TARGETS: usize = 16;
/// In instructions: what the kernels' own copies of the targets may add to the link.
const MOST_GROWTH: usize = 40_000;
/// In instructions: what inlining every target at every call may add to a kernel.
const MOST_INLINED: usize = 500;
/// A function's address is aligned, and C++ keeps a flag in its lowest bit.
const ADDRESS_ALIGNMENT: u64 = 256;

/// How a value is passed.
#[derive(PartialEq, Eq, Hash)]
enum Slot<'m> {
    /// A generic pointer or an `i64`, in a program with C code, which may take one for the other.
    Word,
    Byval {
        bytes: u64,
    },
    Other(Type<'m>),
}

/// The calls through pointers that have one signature, and the functions that they can reach.
#[derive(Default)]
struct Family<'m> {
    calls: Vec<Call<'m>>,
    targets: Vec<Function<'m>>,
}

impl Family<'_> {
    /// Whether the calls had better go through one function. A kernel may reach all but other kernels' own.
    fn is_crowded(&self) -> bool {
        let mut counts = FxHashMap::<_, usize>::default();
        for caller in self.calls.iter().map(|call| call.function()) {
            *counts.entry(Some(caller).filter(|caller| caller.is_kernel())).or_default() += 1;
        }
        let calls = counts.remove(&None).unwrap_or(0) + counts.into_values().max().unwrap_or(0);
        let size: usize = self.targets.iter().map(|target| target.instructions().count()).sum();
        calls.saturating_sub(1) * size > MOST_INLINED
    }
}

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let is_target = |function: Function| {
        !function.is_kernel() && !function.is_intrinsic() && ir::is_address_taken(function)
    };
    let Some(layout) = module.data_layout() else { return Ok(()) };
    if !module.functions().any(is_target) || !is_all_the_code(module, context, state) {
        return Ok(());
    }
    let program = Program { context, graph: Graph::of(module), globals: module.globals().collect() };
    let mut taken = FxHashSet::default();
    for family in program.families(&layout).into_iter().filter(|family| program.suits(family)) {
        let mut targets: Vec<_> =
            family.targets.iter().map(|&target| (names::stem(*target), target)).collect();
        targets.sort_by(|(one, _), (other, _)| one.cmp(other));
        let numbered: Vec<_> = targets
            .iter()
            .map(|(name, target)| (*target, address_for(module, *target, name, &mut taken)))
            .collect();
        let calls = match numbered.first() {
            Some(&(first, _)) if family.is_crowded() => share_call(module, context, &family.calls, first),
            _ => family.calls,
        };
        calls.into_iter().for_each(|call| make_direct(module, call, &numbered));
        numbered.into_iter().for_each(|(target, address)| target.replace_address_at_commit(address));
    }
    Ok(())
}

/// Whether every function that can be called, and every call of one, is in this module's IR.
fn is_all_the_code(module: &Module, context: &PassContext, state: &ProgramState) -> bool {
    let is_linked_again = |kind: &Emit| matches!(kind, Emit::Obj | Emit::LlvmIr | Emit::LlvmBc);
    state.objects.is_empty()
        && context.options.symbols.allow_undefined.is_empty()
        && !context.options.files.emit.iter().any(is_linked_again)
        && !module.has_module_assembly()
        && module.aliases().next().is_none()
        // OpenMP's own passes look for the functions that its runtime is given.
        && module.integer_flag(openmp::DEVICE_FLAG).is_none()
        && module.definitions().all(|function| function.is_local() || function.is_kernel())
}

struct Program<'a, 'm> {
    context: &'a PassContext<'a>,
    graph: Graph,
    /// For each node.
    globals: Vec<Global<'m>>,
}

impl<'m> Program<'_, 'm> {
    /// In the module's order. There are none if inline assembly may call through a pointer.
    fn families(&self, layout: &DataLayout) -> Vec<Family<'m>> {
        let mut live: Vec<_> = self.graph.reach(&self.graph.roots()).collect();
        live.sort_unstable();
        let references: Vec<_> = live.iter().map(|&node| self.globals[node].references()).collect();
        let mut assembly =
            references.iter().flat_map(|all| &all.assembly).filter_map(|code| code.assembly_text());
        if assembly.any(|text| {
            ["call", "s_swappc", "s_setpc", "s_swap_pc", "s_set_pc"].iter().any(|jump| text.contains(jump))
        }) {
            return Vec::new();
        }
        let addresses: FxHashSet<_> = references.iter().flat_map(|all| &all.addresses).collect();
        let has_c = self.globals.iter().filter_map(|global| global.as_function()).any(is_from_clang);
        let (mut families, mut numbers) = (Vec::<Family>::new(), FxHashMap::default());
        let mut number_of = |slots, families: &mut Vec<Family<'m>>| {
            *numbers.entry(slots).or_insert_with(|| {
                families.push(Family::default());
                families.len() - 1
            })
        };
        for (node, function) in
            live.into_iter().filter_map(|node| Some((node, self.globals[node].as_function()?)))
        {
            if addresses.contains(&*function) && !function.is_kernel() {
                let number = number_of(slots(layout, function.value_type(), function, has_c), &mut families);
                families[number].targets.push(function);
            }
            if self.graph.nodes[node].calls_indirectly {
                for call in
                    function.instructions().filter_map(|one| one.as_call()).filter(|call| call.is_indirect())
                {
                    let number = number_of(slots(layout, call.signature(), call, has_c), &mut families);
                    families[number].calls.push(call);
                }
            }
        }
        // A call with no target is dead if its pointer is optional, as a vtable's destructor is. Any other
        // must be calling a function as what it is not.
        let is_optional = |call: &Call| {
            call.callee()
                .users()
                .into_iter()
                .any(|user| user.operation() == Opcode::ICmp && user.operand(1).is_zero())
        };
        let is_sound = |family: &Family| !family.targets.is_empty() || family.calls.iter().all(is_optional);
        if families.iter().all(is_sound) { families } else { Vec::new() }
    }

    fn suits(&self, family: &Family<'m>) -> bool {
        family.targets.len() <= MOST_TARGETS
            && family.targets.iter().all(|&target| {
                !target.value_type().is_variadic() && can_be_a_number(**target) && !is_given_to_host(**target)
            })
            && !family.calls.iter().any(|call| may_be_from_host(call.callee()))
            && (family.calls.is_empty() || self.can_be_copied(family))
    }

    /// Each kernel that makes one of the calls gets all the targets, also those that it never calls.
    fn can_be_copied(&self, family: &Family<'m>) -> bool {
        let node_of = |function: Function| self.globals.iter().position(|global| *global == *function);
        let targets: Vec<_> = family.targets.iter().filter_map(|&target| node_of(target)).collect();
        let needed: Vec<_> = self.graph.reach(&targets).collect();
        // An undefined symbol is an error only in code that optimising keeps.
        let is_defined = |&node: &usize| {
            self.graph.nodes[node].kind != NodeKind::Declaration
                || self.globals[node].as_function().is_some_and(Function::is_intrinsic)
                || self.globals[node].address_space() == ir::space::SHARED
                || self.context.target.supplies(&self.graph.nodes[node].name)
        };
        let size: usize = needed.iter().map(|&node| self.graph.nodes[node].instruction_count).sum();
        let callers = family.calls.iter().map(|call| **call.function());
        let users = |value: Value<'m>| {
            value.users().into_iter().map(|user| user.as_instruction().map_or(user, |one| **one.function()))
        };
        let kernels =
            walk::reachable(callers, users).filter_map(Value::as_global).filter(|user| user.is_kernel());
        needed.iter().all(is_defined) && kernels.count().saturating_sub(1) * size <= MOST_GROWTH
    }
}

/// The result comes last.
fn slots<'m>(
    layout: &DataLayout,
    signature: Type<'m>,
    holder: impl Attributed<'m>,
    has_c: bool,
) -> Vec<Slot<'m>> {
    let types = signature.parameters().into_iter().chain([signature.result()]);
    let slots = (0..).zip(types).map(|(index, ty)| match holder.byval_type(index) {
        Some(copied) => Slot::Byval { bytes: layout.size(copied) },
        None if has_c
            && (ty.address_space() == Some(ir::space::GENERIC) || ty.integer_bits() == Some(64)) =>
        {
            Slot::Word
        }
        None => Slot::Other(ty),
    });
    slots.collect()
}

/// Whether a function's address is only stored, compared and passed on: not given to assembly, listed for
/// LLVM, or part of a sum that only a linker can work out.
fn can_be_a_number(address: Value<'_>) -> bool {
    address.users().into_iter().all(|user| match (user.as_instruction(), user.as_global()) {
        (Some(_), _) => user.as_call().is_none_or(|call| !call.callee().is_inline_assembly()),
        (_, Some(global)) => !global.name().starts_with("llvm."),
        _ => (user.ty().is_compound() || user.operation() == Opcode::PtrToInt) && can_be_a_number(user),
    })
}

/// Whether a function's address, or a table of it, is in an exported static or is stored where the host reads. The
/// host may then hand it to another module, as it does a callback for an FFT library.
fn is_given_to_host<'m>(address: Value<'m>) -> bool {
    let holders = |held: Value<'m>| {
        let is_holder = |user: &Value| {
            user.is_constant() || matches!(user.operation(), Opcode::Select | Opcode::Phi | Opcode::PtrToInt)
        };
        held.users().into_iter().filter(is_holder).collect::<Vec<_>>()
    };
    walk::reachable([address], holders).any(|held| {
        let is_stored_for_host = |user: Value| {
            user.operation() == Opcode::Store && user.operand(0) == held && may_be_from_host(user.operand(1))
        };
        held.as_variable().is_some_and(|variable| !variable.is_local())
            || held.users().into_iter().any(is_stored_for_host)
    })
}

/// Whether a function pointer is a kernel's parameter, or is read from memory that the host fills. It
/// could then be another module's.
fn may_be_from_host(pointer: Value<'_>) -> bool {
    walk::reachable([pointer], sources_of).any(|value| match (value.parameter_of(), value.as_variable()) {
        (Some(function), _) => function.is_kernel(),
        (_, Some(variable)) => {
            variable.is_externally_initialized() || (!variable.is_local() && !variable.is_global_constant())
        }
        _ => false,
    })
}

/// What a pointer is derived or loaded from, and for a parameter, what its callers pass.
fn sources_of(value: Value<'_>) -> Vec<Value<'_>> {
    if let Some(function) = value.parameter_of() {
        let index =
            function.parameters().position(|parameter| parameter == value).expect("it is one of them");
        return function.calls().into_iter().filter_map(|call| call.arguments().nth(index)).collect();
    }
    match value.operation() {
        Opcode::Load | Opcode::IntToPtr | Opcode::ExtractValue => vec![value.operand(0)],
        _ => pointer_uses::bases(value),
    }
}

/// It depends on the function's name alone, so that an edit elsewhere leaves it as it is.
fn address_for<'m>(
    module: &'m Module,
    target: Function<'m>,
    name: &str,
    taken: &mut FxHashSet<u64>,
) -> Value<'m> {
    let first = (xxh3_64(name.as_bytes()) >> 34).next_multiple_of(ADDRESS_ALIGNMENT) + ADDRESS_ALIGNMENT;
    let mut candidates = (first..).step_by(ADDRESS_ALIGNMENT as usize);
    let number = candidates.find(|&number| taken.insert(number)).expect("numbers do not run out");
    Builder::for_constants(module).cast(
        Cast::IntToPtr,
        module.context().integer_type(64).integer(number),
        target.ty(),
    )
}

/// Sends the calls to a new function that makes them. Returns the calls through pointers that are left.
fn share_call<'m>(
    module: &'m Module,
    context: &PassContext,
    calls: &[Call<'m>],
    model: Function<'m>,
) -> Vec<Call<'m>> {
    let signature = model.value_type();
    if (0..model.parameter_count()).any(|index| model.byval_type(index).is_some()) {
        return calls.to_vec();
    }
    let types = [signature.parameters(), vec![model.ty()]].concat();
    let shared = module
        .add_function(&format!("{}_or_others", names::stem(*model)), signature.result().function(&types));
    shared.set_linkage(Linkage::Internal);
    retarget::apply(module, shared, context.target.spec());
    for name in ["convergent", "nounwind", "noinline"] {
        shared.add_attribute(Position::Function, module.context().attribute(name, 0));
    }
    let (builder, mut parameters) =
        (Builder::in_new_block(module, shared), shared.parameters().collect::<Vec<_>>());
    let only_call =
        builder.call_through(parameters.pop().expect("the pointer is last"), signature, &parameters);
    builder.ret(Some(**only_call));
    for &call in calls {
        call.replace_with(call_converting(&Builder::before(module, *call), call, shared));
    }
    vec![only_call]
}

/// The last target needs no test, since the pointer can be nothing else.
fn make_direct<'m>(module: &'m Module, call: Call<'m>, targets: &[(Function<'m>, Value<'m>)]) {
    module.remove_tag(*call, "callees");
    let Some((&(last, _), others)) = targets.split_last() else { return call.erase() };
    for &(target, address) in others {
        let is_target = Builder::before(module, *call).icmp(
            IntPredicate::Eq,
            call.callee(),
            address.in_space_of(call.callee().ty()),
        );
        blocks::add_alternative(module, *call, is_target, |builder| {
            let result = call_directly(&builder, call, target);
            (builder, result)
        });
    }
    call.replace_with(call_directly(&Builder::before(module, *call), call, last));
}

fn call_directly<'m>(builder: &Builder<'m>, model: Call<'m>, target: Function<'m>) -> Value<'m> {
    if model.signature() != target.value_type() {
        return call_converting(builder, model, target);
    }
    let copy = builder.copy_of(*model).as_call().expect("it is a copy of one");
    copy.set_callee(**target);
    copy.copy_source_position(*model);
    **copy
}

/// Gives `target` the arguments of `model`, and then its callee if there is a parameter for that.
fn call_converting<'m>(builder: &Builder<'m>, model: Call<'m>, target: Function<'m>) -> Value<'m> {
    let convert = |value: Value<'m>, to: Type<'m>| match value.ty().address_space() {
        _ if value.ty() == to => value,
        Some(_) => builder.pointer_cast(value, to),
        None => builder.cast(Cast::IntToPtr, value, to),
    };
    let given = model.arguments().chain([model.callee()]);
    let arguments: Vec<_> =
        given.zip(target.parameters()).map(|(given, wanted)| convert(given, wanted.ty())).collect();
    let call = builder.call(target, target.value_type().result(), &arguments);
    call.copy_source_position(*model);
    convert(**call, model.ty())
}
