//! rustc's AMDGPU code reaches a static through pointers to global memory, which cannot point
//! anywhere else. When the static moves, or another input defines it in LDS, all that derive from it are
//! rebuilt as generic pointers.
//!
//! ```llvm
//! ; before
//! %at = getelementptr float, ptr addrspace(1) @TILE, i64 %i
//! ; after
//! %at = getelementptr float, ptr addrspacecast (ptr addrspace(3) @TILE to ptr), i64 %i
//! ```

use crate::diagnostics::{Result, demangle};
use crate::ir::{self, fault::Fault, space};
use crate::llvm::{
    Attributed, Builder, Call, Cast, Instruction, Module, Opcode, Position, Type, Value, Variable,
};
use crate::passes::{PassContext, ProgramState};
use rustc_hash::FxHashSet;

struct Rewriter<'m> {
    module: &'m Module<'m>,
    generic: Type<'m>,
    name: String,
    /// Old pointers whose users are still to be visited, each with its generic twin.
    pending: Vec<(Value<'m>, Value<'m>)>,
    /// The users that have been replaced, to be erased at the end.
    retired: FxHashSet<Value<'m>>,
}

/// LLVM's linker joins a declaration to a definition in another address space by a cast. No cast leads
/// between LDS and global memory.
pub fn retype_declarations(module: &mut Module, _: &PassContext, state: &mut ProgramState) -> Result<()> {
    for variable in module.variables().filter(|variable| variable.address_space() != space::GENERIC) {
        let is_cast = |user: &Value| user.is_constant() && user.operation() == Opcode::AddrSpaceCast;
        for cast in variable.users().into_iter().filter(is_cast).filter(|cast| cast.is_used()) {
            match (variable.address_space(), cast.ty().address_space()) {
                (space::SHARED, Some(space::GLOBAL | space::CONSTANT)) => {
                    redirect_pointer(module, cast, variable.in_space_of(generic(module)), variable.name());
                }
                (space::GLOBAL | space::CONSTANT, Some(space::SHARED)) if !variable.is_declaration() => {
                    let name = demangle(&variable.name());
                    let fault = Fault::new(format!(
                        "`{name}` is declared in shared memory, but is not defined there"
                    ));
                    state
                        .faults
                        .push(fault.help("make its declaration match its definition").of(variable.name()));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

pub fn redirect<'m>(module: &'m Module, old: Variable<'m>, new: Variable<'m>) {
    redirect_pointer(module, **old, new.in_space_of(generic(module)), old.name());
}

fn generic<'m>(module: &'m Module) -> Type<'m> {
    module.context().pointer_type(space::GENERIC)
}

/// Rebuilds all that derives from `old` on the generic pointer `new`. `name` is what they point to.
pub fn redirect_pointer<'m>(module: &'m Module, old: Value<'m>, new: Value<'m>, name: String) {
    let (generic, pending) = (generic(module), vec![(old, new)]);
    let mut rewriter = Rewriter { module, generic, name, pending, retired: FxHashSet::default() };
    while let Some((old, new)) = rewriter.pending.pop() {
        for user in old.users() {
            rewriter.visit(user, old, new);
        }
    }
    rewriter.retired.into_iter().filter_map(Value::as_instruction).for_each(Instruction::erase);
}

fn replace<'m>(old: Value<'m>, new: Value<'m>) {
    if old.is_constant() { old.replace_at_commit(new) } else { old.replace_all_uses_with(new) }
}

impl<'m> Rewriter<'m> {
    fn visit(&mut self, user: Value<'m>, old: Value<'m>, new: Value<'m>) {
        let instruction = user.as_instruction();
        if instruction.is_some() && self.retired.contains(&user) {
            return;
        }
        let builder = instruction
            .map_or_else(|| Builder::for_constants(self.module), |at| Builder::before(self.module, at));
        // Any other pointer that is cast here is replaced in its turn, if it derives from the static.
        let twin_of = |builder: &Builder<'m>, value| {
            if value == old { new } else { builder.pointer_cast(value, self.generic) }
        };
        match (user.operation(), instruction) {
            (Opcode::AddrSpaceCast, _) => replace(user, builder.pointer_cast(new, user.ty())),
            (Opcode::PtrToInt, _) => replace(user, builder.cast(Cast::PtrToInt, new, user.ty())),
            (Opcode::GetElementPtr, _) => {
                let indices: Vec<_> = user.operands().skip(1).collect();
                self.pending
                    .push((user, builder.gep(user.source_element_type().expect("it is one"), new, &indices)));
            }
            (Opcode::Select, Some(_)) => {
                let [then, otherwise] = [1, 2].map(|index| twin_of(&builder, user.operand(index)));
                self.pending.push((user, builder.select(user.operand(0), then, otherwise)));
            }
            (Opcode::Phi, Some(phi)) => {
                let twin = builder.phi(self.generic);
                for (index, value) in (0..).zip(phi.operands()) {
                    let from = phi.incoming_block(index);
                    let repeated = (0..index).find(|&earlier| phi.incoming_block(earlier) == from);
                    let end =
                        Builder::before(self.module, from.last_instruction().expect("a block is not empty"));
                    twin.add_incoming(
                        repeated.map_or_else(|| twin_of(&end, value), |earlier| twin.operand(earlier)),
                        from,
                    );
                }
                self.pending.push((user, *twin));
            }
            (Opcode::ICmp, Some(compare)) => {
                return (0..2)
                    .for_each(|index| compare.set_operand(index, twin_of(&builder, compare.operand(index))));
            }
            (_, Some(access)) => return self.redirect_access(&builder, access, old, new),
            (_, None) => return,
        }
        self.retired.extend(instruction.map(|instruction| *instruction));
    }

    fn redirect_access(
        &self,
        builder: &Builder<'m>,
        access: Instruction<'m>,
        old: Value<'m>,
        new: Value<'m>,
    ) {
        let uses: Vec<u32> = (0..)
            .zip(access.operands())
            .filter(|(_, operand)| *operand == old)
            .map(|(index, _)| index)
            .collect();
        if let Some(index) = access.pointer_operand_index().filter(|&index| uses == [index]) {
            access.set_operand(index, new);
        } else if let Some(call) = access.as_call().filter(|&call| ir::is_memory_intrinsic(call)) {
            self.retype_intrinsic(builder, call, old, new);
        } else {
            let message = format!(
                "a pointer to `{}` is kept as one to global memory, where it is not",
                demangle(&self.name)
            );
            Fault::new(message).plant(self.module, access);
        }
    }

    /// A memory intrinsic's name spells its pointers' address spaces.
    fn retype_intrinsic(&self, builder: &Builder<'m>, call: Call<'m>, old: Value<'m>, new: Value<'m>) {
        let arguments: Vec<_> =
            call.arguments().map(|argument| if argument == old { new } else { argument }).collect();
        let spaces: String = arguments
            .iter()
            .filter_map(|argument| Some(format!(".p{}", argument.ty().address_space()?)))
            .collect();
        let name = call.callee().name();
        let name = format!("{}{spaces}.{}", name.split(".p").next().unwrap_or_default(), arguments[2].ty());
        let rebuilt = builder.call_named(self.module, &name, call.ty(), &arguments);
        (0..2).for_each(|index| rebuilt.copy_attributes(Position::Parameter(index), call));
        call.erase();
    }
}
