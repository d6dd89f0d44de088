//! A call through a pointer may reach a function of the other compiler, which passes structs in another
//! way. Each function that it might be gets a direct call, which is then converted like any other.
//!
//! ```llvm
//! ; before
//! call void %callback([2 x i32] %pair)
//! ; after
//! br i1 (icmp eq ptr %callback, @f), label %direct, label %indirect
//! direct:   call void @f([2 x i32] %pair)
//! indirect: call void %callback([2 x i32] %pair)
//! ```

use super::matching::Rules;
use super::side::{Side, is_from_clang};
use super::{are_results_alike, may_pass_lone_pointer};
use crate::ir::{self, blocks};
use crate::llvm::{Builder, Call, Function, IntPredicate, Module};

pub fn add_direct_calls(module: &Module, rules: &Rules) {
    if !module.definitions().any(is_from_clang) || module.definitions().all(is_from_clang) {
        return;
    }
    let targets: Vec<_> = module
        .definitions()
        .filter(|&function| !function.is_kernel() && ir::is_address_taken(function))
        .collect();
    let calls = ir::instructions(module).filter_map(|instruction| instruction.as_call());
    for call in calls.filter(|call| call.is_indirect()).collect::<Vec<_>>() {
        for &target in targets.iter().filter(|&&target| may_differ_in_abi(module, rules, call, target)) {
            let builder = Builder::before(module, *call);
            let is_target =
                builder.icmp(IntPredicate::Eq, call.callee(), target.in_space_of(call.callee().ty()));
            blocks::add_alternative(module, *call, is_target, |builder| {
                let direct = builder.copy_of(*call).as_call().expect("it is a copy of one");
                direct.set_callee(**target);
                direct.copy_source_position(*call);
                (builder, **direct)
            });
        }
    }
}

/// Whether the two may stand for one C signature, which their compilers have lowered differently.
fn may_differ_in_abi<'m>(module: &'m Module, rules: &Rules, call: Call<'m>, target: Function<'m>) -> bool {
    if is_from_clang(call.function()) == is_from_clang(target) {
        return false;
    }
    if call.signature() == target.value_type() {
        return may_pass_lone_pointer(rules, call, target);
    }
    let (given, wanted) = Side::of_both(rules, call, target);
    rules.can_match(&given.parameters, &wanted.parameters)
        && are_results_alike(module, rules, given.result, wanted.result)
}
