//! OpenCL's `printf` on AMDGPU writes a format's number and the arguments to a buffer that the host reads.
//! A compiler that has done this itself has numbered its own formats from 1, so all are numbered again.
//!
//! ```llvm
//! ; before
//! call i32 (ptr, ...) @printf(ptr @format, i32 %x)
//! ; after
//! %buffer = call ptr addrspace(1) @__printf_alloc(i32 8)
//! store i32 2, ptr addrspace(1) %buffer ; and then %x
//! !llvm.printf.fmts = !{!{!"1:1:4:from another input"}, !{!"2:1:4:%d"}}
//! ```

use crate::diagnostics::Result;
use crate::input::elf::ElfObject;
use crate::ir::fault::Fault;
use crate::ir::{pointer_uses, walk};
use crate::llvm::{Attributed, Builder, Call, IntPredicate, Module, Opcode, Position, Value};
use crate::passes::{LoadedFunction, PassContext, ProgramState};
use crate::target::amdgpu::metadata::split_printf_format;

const FORMATS: &str = "llvm.printf.fmts";
const ALLOCATOR: &str = "__printf_alloc";
/// An attribute of a call of the allocator: its input's formats, as JSON.
const TAG: &str = "ptx-link-printf-formats";

/// Linking the inputs joins their lists, so each call is first given its own input's.
pub fn note_formats(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    let calls = module.function(ALLOCATOR).into_iter().flat_map(|allocator| allocator.calls());
    for call in calls.filter(|call| call.function() == function) {
        let text = serde_json::to_string(&module.named_strings(FORMATS)).expect("it has only strings");
        call.add_attribute(Position::Function, module.context().string_attribute(TAG, &text));
    }
}

pub fn run(module: &mut Module, context: &PassContext, state: &mut ProgramState) -> Result<()> {
    let from_inputs = module.named_strings(FORMATS).len();
    if state.binds_printf {
        context.run_llvm(module, "amdgpu-printf-runtime-binding")?;
    }
    let mut in_objects = Vec::new();
    for object in &state.objects {
        in_objects.extend(ElfObject::read(object.bytes)?.printf_formats().map(str::to_owned));
    }
    let old = module.named_strings(FORMATS);
    let taken = in_objects.iter().filter_map(|entry| Some(split_printf_format(entry)?.0)).max().unwrap_or(0);
    let new_number = |entry: &String| Some(taken + 1 + old.iter().position(|known| known == entry)? as u64);

    for call in module.function(ALLOCATOR).into_iter().flat_map(|allocator| allocator.calls()) {
        let noted = call.text_attribute(TAG).and_then(|text| serde_json::from_str::<Vec<String>>(&text).ok());
        call.remove_attribute(Position::Function, TAG);
        let own = noted.as_deref().unwrap_or(&old[from_inputs..]);
        let numbers =
            own.iter().filter_map(|entry| Some((split_printf_format(entry)?.0, new_number(entry)?)));
        renumber(module, call, &numbers.filter(|(old, new)| old != new).collect::<Vec<_>>());
    }
    module.rewrite_named_strings(FORMATS, |entry| {
        Some(format!("{}:{}", new_number(entry)?, split_printf_format(entry)?.1))
    });
    // The list also makes each kernel ask for the buffer, which machine code that it calls may need.
    for entry in in_objects {
        module.add_named_string(FORMATS, &entry);
    }
    Ok(())
}

/// The optimiser may have merged the store of the number with others, so the number is read back.
fn renumber<'m>(module: &'m Module, allocation: Call<'m>, numbers: &[(u64, u64)]) {
    if numbers.is_empty() {
        return;
    }
    let word = module.context().integer_type(32);
    let is_same_address = |user: &Value| user.operation() == Opcode::BitCast || user.byte_offset() == Some(0);
    let starts = walk::reachable([**allocation], |start| start.users().into_iter().filter(is_same_address));
    let uses: Vec<_> = starts.flat_map(|start| pointer_uses::of(start, &[])).collect();
    let writes: Vec<_> = uses.iter().filter(|used| used.access.writes()).collect();
    let is_merged = uses.iter().any(|used| matches!(used.instruction.opcode(), Opcode::Phi | Opcode::Select));
    if writes.is_empty() || is_merged {
        let fault = Fault::new("a printf format cannot be given a number that no other input uses");
        return fault.help("compile the sources that print as one file").plant(module, *allocation);
    }
    for write in writes {
        let builder = Builder::after(module, write.instruction);
        let stored = *builder.load(word, **allocation, 4);
        let number = numbers.iter().fold(stored, |otherwise, &(old, new)| {
            builder.select(
                builder.icmp(IntPredicate::Eq, stored, word.integer(old)),
                word.integer(new),
                otherwise,
            )
        });
        builder.store(number, **allocation, 4);
    }
}
