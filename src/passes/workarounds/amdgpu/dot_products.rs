//! The back end makes `v_dot4` of sums of products without checking that the links are additions
//! (llvm#198412), that the total has at most 32 bits (llvm#216015), or that the factors are bytes.
//!
//! That fold needs the features for both the signed and the unsigned instruction. So each function
//! keeps only one of them, and its true dot products of that kind are made here instead.
//!
//! ```llvm
//! ; before, where each %p is the product of two sign-extended bytes
//! %s1 = add i32 %p0, %p1
//! %s2 = add i32 %s1, %p2
//! %total = add i32 %s2, %p3
//! ; after, with "target-features"="-dot7-insts", and the factors packed into %a and %b
//! %total = call i32 @llvm.amdgcn.sdot4(i32 %a, i32 %b, i32 0, i1 false)
//! ```

use super::{features, known_bits, opaque};
use crate::diagnostics::Result;
use crate::llvm::{BinaryOp, Builder, Cast, Function, Instruction, Module, Opcode, Value};
use crate::passes::PassContext;
use crate::target::amdgpu::Amdgpu;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    if !has_dot4(context.vendor::<Amdgpu>().isa_version()) {
        return Ok(());
    }
    for function in module.definitions() {
        let sums: Vec<_> = function.instructions().filter_map(Sum::ending_at).collect();
        let count = |is_signed| sums.iter().map(|sum| sum.byte_products(is_signed).len() / 4).sum::<usize>();
        let is_signed =
            match (names_dot(function, &["sdot", "sudot"], "_i"), names_dot(function, &["udot"], "_u")) {
                (true, true) => {
                    hide_products(module, function);
                    continue;
                }
                (false, false) => count(true) >= count(false),
                (is_signed, _) => is_signed,
            };
        // One sum may be a term of a later one, which must be rebuilt while that term is still in use.
        for sum in sums.iter().rev() {
            sum.replace(module, is_signed);
        }
        let unwanted = if is_signed { "-dot7-insts" } else { "-dot1-insts,-dot8-insts" };
        features::append(module, context, function, unwanted);
    }
    Ok(())
}

/// The GPUs that have both instructions.
fn has_dot4(isa_version: Option<u64>) -> bool {
    matches!(isa_version, Some(9006 | 9008 | 9010 | 9400..10_000 | 10_101 | 10_102 | 10_300..12_500))
}

/// Whether it has one of these intrinsics, or an instruction with this type in inline assembly.
fn names_dot(function: Function<'_>, intrinsics: &[&str], type_letter: &str) -> bool {
    let mut calls = function.instructions().filter_map(|instruction| instruction.as_call());
    calls.any(|call| {
        let (name, assembly) =
            (call.intrinsic().unwrap_or_default(), call.callee().assembly_text().unwrap_or_default());
        intrinsics
            .iter()
            .any(|start| name.strip_prefix("amdgcn.").is_some_and(|name| name.starts_with(start)))
            || assembly.split_whitespace().any(|word| word.contains("v_dot") && word.contains(type_letter))
    })
}

/// For a function that needs both features. The fold looks through one copy, as if it were a sum.
fn hide_products<'m>(module: &'m Module, function: Function<'m>) {
    let products: Vec<_> =
        function.instructions().filter(|product| product.opcode() == Opcode::Mul).collect();
    for product in products.into_iter().filter(|product| !product.operand(1).is_constant()) {
        opaque::hide_result(module, product);
        opaque::hide_result(module, product);
    }
}

/// A `mul`, or one lane of it.
#[derive(Clone, Copy, PartialEq)]
struct Term<'m> {
    value: Value<'m>,
    lane: Option<u32>,
}

impl<'m> Term<'m> {
    fn build(self, builder: &Builder<'m>, value: Value<'m>) -> Value<'m> {
        self.lane.map_or(value, |lane| builder.extract_element(value, lane))
    }
}

/// A tree of 32-bit additions, whose inner results have no other use.
struct Sum<'m> {
    root: Instruction<'m>,
    terms: Vec<Term<'m>>,
}

impl<'m> Sum<'m> {
    fn ending_at(root: Instruction<'m>) -> Option<Self> {
        let is_inner = |user: Value<'m>| user.as_instruction().is_some_and(|user| continues(user, *root));
        if !adds_words(root) || root.users().into_iter().any(is_inner) {
            return None;
        }
        let (mut terms, mut pending) = (Vec::new(), vec![(None, *root)]);
        while let Some((user, value)) = pending.pop() {
            match value.as_instruction() {
                Some(sum) if user.is_none_or(|user| continues(user, value)) => {
                    match sum.operand(0).ty().lanes() {
                        Some(lanes) => terms
                            .extend((0..lanes).map(|lane| Term { value: sum.operand(0), lane: Some(lane) })),
                        None => pending.extend(sum.operands().rev().map(|operand| (Some(sum), operand))),
                    }
                }
                Some(lane)
                    if lane.opcode() == Opcode::ExtractElement && lane.operand(1).as_integer().is_some() =>
                {
                    terms.push(Term {
                        value: lane.operand(0),
                        lane: lane.operand(1).as_integer().map(|lane| lane as u32),
                    });
                }
                _ => terms.push(Term { value, lane: None }),
            }
        }
        Some(Self { root, terms })
    }

    /// The positions of those terms.
    fn byte_products(&self, is_signed: bool) -> Vec<usize> {
        let is_byte = |factor| known_bits::width(factor, is_signed) <= 8;
        let is_product = |value: Value<'m>| value.operation() == Opcode::Mul && value.operands().all(is_byte);
        (0..self.terms.len()).filter(|&position| is_product(self.terms[position].value)).collect()
    }

    /// The old additions are left for the back end to remove.
    fn replace(&self, module: &'m Module, is_signed: bool) {
        let mut products = self.byte_products(is_signed);
        products.truncate(products.len() / 4 * 4);
        if products.is_empty() {
            return;
        }
        let (builder, word) = (Builder::before(module, self.root), self.root.ty());
        let mut total = word.zero();
        for (_, term) in self.terms.iter().enumerate().filter(|(position, _)| !products.contains(position)) {
            total = builder.binary(BinaryOp::Add, term.build(&builder, term.value), total);
        }
        let (byte, no_clamp) = (builder.context.integer_type(8), builder.context.integer_type(1).zero());
        for four in products.chunks(4) {
            let [left, right] = [0, 1].map(|side| {
                let mut bytes = byte.vector(4).poison();
                for (lane, &position) in (0..).zip(four) {
                    let term = self.terms[position];
                    let factor = term.build(&builder, term.value.operand(side));
                    bytes = builder.insert_element(bytes, builder.int_cast(factor, byte, false), lane);
                }
                builder.cast(Cast::BitCast, bytes, word)
            });
            let name = if is_signed { "llvm.amdgcn.sdot4" } else { "llvm.amdgcn.udot4" };
            total = **builder.call_named(module, name, word, &[left, right, total, no_clamp]);
        }
        self.root.replace_all_uses_with(total);
    }
}

fn adds_words(instruction: Instruction<'_>) -> bool {
    instruction.ty().integer_bits() == Some(32)
        && (instruction.opcode() == Opcode::Add || instruction.calls_intrinsic(&["vector.reduce.add."]))
}

/// Whether `value` is an inner result of the sum that `user` is part of.
fn continues<'m>(user: Instruction<'m>, value: Value<'m>) -> bool {
    value.as_instruction().is_some_and(|inner| adds_words(inner) && inner.block() == user.block())
        && user.opcode() == Opcode::Add
        && user.operand(0) != user.operand(1)
        && value.users() == [*user]
}
