//! Shared memory has no address until a kernel runs, so no initialiser can point to it. Compilers still
//! turn a `match` or a local array into such a table. Its reads are rewritten to need none.
//!
//! ```llvm
//! ; before
//! @table = private constant [2 x ptr] [ptr @RED, ptr @GREEN]
//! %plane = load ptr, ptr %entry
//! ; after
//! %is_first = icmp eq i64 %offset_of_entry, 0
//! %plane = select i1 %is_first, ptr @RED, ptr @GREEN
//! ```

use crate::diagnostics::Result;
use crate::ir::pointer_uses::{self, Access, PointerUse};
use crate::ir::{self, space};
use crate::llvm::{BinaryOp, Builder, Cast, IntPredicate, Module, Opcode, Value};
use crate::passes::PassContext;

pub fn run(module: &mut Module, context: &PassContext) -> Result<()> {
    let is_private_constant = |table: &crate::llvm::Variable| table.is_local() && table.is_global_constant();
    for table in module.variables().filter(is_private_constant) {
        if !table.references().addresses.iter().any(|global| global.address_space() == space::SHARED) {
            continue;
        }
        let Some(content) = table.initializer() else { continue };
        let reads = pointer_uses::of(**table, &[Opcode::AddrSpaceCast, Opcode::GetElementPtr]);
        // If its address gets out, it stays as it is, and is refused.
        let is_read = |used: &PointerUse| matches!(used.access, Access::Load | Access::CopyFrom);
        let is_in_a_static = module.variables().any(|other| other.references().addresses.contains(&table));
        if is_in_a_static || !reads.iter().all(is_read) {
            continue;
        }
        for read in reads {
            rewrite(module, context, **table, content, &read);
        }
        // Only its address is still used, to work out offsets.
        table.set_initializer(Some(content.ty().zero()));
        context.needs_cleanup.set(true);
    }
    Ok(())
}

fn rewrite<'m>(
    module: &'m Module,
    context: &PassContext,
    table: Value<'m>,
    content: Value<'m>,
    read: &PointerUse<'m>,
) {
    let (builder, word) = (Builder::before(module, read.instruction), module.context().integer_type(64));
    let address = |pointer| builder.cast(Cast::PtrToInt, pointer, word);
    let offset =
        builder.binary(BinaryOp::Sub, address(read.pointer), address(table.in_space_of(read.pointer.ty())));
    let entry = content.ty().as_array().map(|(entry, _)| entry);
    if let Some(entry) =
        entry.filter(|&entry| entry == read.instruction.ty() && entry.address_space().is_some())
    {
        let stride = context.machine.data_layout().size(entry);
        let chosen = content.elements().zip(0..).reduce(|(earlier, _), (value, index)| {
            let is_here = builder.icmp(IntPredicate::Eq, offset, word.integer(index * stride));
            (builder.select(is_here, value, earlier), index)
        });
        return read.instruction.replace_with(chosen.expect("it holds a pointer").0);
    }
    // Any other read gets a copy on the stack.
    let copy = ir::entry_alloca(module, read.instruction.function(), content.ty());
    builder.store(content, copy, 16);
    let source = builder.inbounds_offset(copy, offset);
    match read.instruction.as_call() {
        None => read.instruction.set_operand(0, source),
        Some(call) => {
            builder.memcpy(module, call.operand(0), source, call.operand(2));
            call.erase();
        }
    }
}
