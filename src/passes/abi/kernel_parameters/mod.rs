//! On AMDGPU, rustc before 1.100 gives a kernel the signature of a device function: a struct becomes a pointer, or
//! two parameters if it has two fields. Every rustc aligns a `u128` to 8. The host lays each out as in `repr(C)`.
//!
//! ```llvm
//! ; before
//! define amdgpu_kernel void @k(ptr dead_on_return align 4 dereferenceable(20) %camera)
//! ; after
//! define amdgpu_kernel void @k(ptr addrspace(4) byref([20 x i8]) align 4 %argument) {
//!   %camera = alloca [20 x i8]
//!   call void @llvm.memcpy(%camera, %argument, 20)
//! ```
//!
//! The first pass notes what each parameter is while the debug info is still there. The second rebuilds the kernel.

mod recognize;

use crate::cli::options::CodeOptions;
use crate::diagnostics::Result;
use crate::ir::{space, walk, wrapper};
use crate::llvm::{
    Attributed, Builder, DataLayout, Function, Instruction, Module, Opcode, Position, Type, Value,
};
use crate::passes::lower::generic_pointers;
use crate::passes::{PassContext, ProgramState};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// An attribute with a kernel's `Vec<Argument>`, as JSON.
const TAG: &str = "ptx-link-arguments";

/// One thing that the host passes, and the parameters that rustc has made of it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Argument {
    /// One parameter, which is as the host passes it.
    Unchanged,
    /// A pointer to it.
    Indirect { size: u64, alignment: u64 },
    /// A parameter for each of its fields.
    Fields { count: usize, alignment: u64 },
}

impl Argument {
    fn parameter_count(self) -> usize {
        if let Self::Fields { count, .. } = self { count } else { 1 }
    }
}

/// The parameters that each argument has become.
fn spans(arguments: &[Argument]) -> Vec<Range<usize>> {
    let mut end = 0;
    let spans = arguments.iter().map(|argument| {
        end += argument.parameter_count();
        end - argument.parameter_count()..end
    });
    spans.collect()
}

fn is_only_read(kernel: Function, parameter: usize) -> bool {
    ["readonly", "readnone"]
        .iter()
        .any(|name| kernel.attribute(Position::Parameter(parameter as u32), name).is_some())
}

pub fn note(module: &mut Module, _: &CodeOptions) {
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        let arguments = recognize::arguments(module, kernel);
        for (argument, span) in arguments.iter().zip(spans(&arguments)) {
            if matches!(argument, Argument::Indirect { .. }) && !is_only_read(kernel, span.start) {
                remove_casts_to_global(module, kernel, span.start);
            }
        }
        if arguments.iter().any(|&argument| argument != Argument::Unchanged) {
            let text = serde_json::to_string(&arguments).expect("it has only numbers and lists");
            kernel.add_attribute(Position::Function, module.context().string_attribute(TAG, &text));
        }
    }
}

/// rustc's optimiser has taken the parameter for a pointer to global memory, also in the functions that it is
/// passed to. It is to point to the stack.
fn remove_casts_to_global<'m>(module: &'m Module, kernel: Function<'m>, index: usize) {
    let visit = |(function, index): (Function<'m>, usize)| {
        module.materialize(function);
        let (Some(parameter), mut onward) = (function.parameters().nth(index), Vec::new()) else {
            return Vec::new();
        };
        let derivations = [Opcode::GetElementPtr, Opcode::Phi, Opcode::Select];
        let derived = |pointer: Value<'m>| {
            pointer.users().into_iter().filter(move |user| derivations.contains(&user.operation()))
        };
        for pointer in walk::reachable([parameter], derived).collect::<Vec<_>>() {
            for user in pointer.users().into_iter().filter_map(Value::as_instruction) {
                if user.opcode() == Opcode::AddrSpaceCast && user.ty().address_space() == Some(space::GLOBAL)
                {
                    let name = format!("an argument of {}", kernel.name());
                    generic_pointers::redirect_pointer(module, *user, pointer, name);
                    user.erase();
                } else if let Some(callee) = user.as_call().and_then(|call| call.callee().as_function()) {
                    let positions = user.operands().enumerate().filter(|&(_, operand)| operand == pointer);
                    onward.extend(positions.filter(|_| callee.is_local()).map(|(index, _)| (callee, index)));
                }
            }
        }
        onward
    };
    walk::reachable([(kernel, index)], visit).for_each(drop);
}

pub fn rebuild(module: &mut Module, _: &PassContext, _: &mut ProgramState) -> Result<()> {
    let Some(layout) = module.data_layout() else { return Ok(()) };
    for function in module.definitions().filter(|function| function.has(TAG)).collect::<Vec<_>>() {
        let arguments =
            function.text_attribute(TAG).and_then(|text| serde_json::from_str::<Vec<Argument>>(&text).ok());
        function.remove_attribute(Position::Function, TAG);
        let fits = |arguments: &Vec<Argument>| {
            spans(arguments).last().is_some_and(|last| last.end == function.parameter_count() as usize)
        };
        // The outlined body of a kernel has its attributes too.
        if let Some(arguments) = arguments.filter(|arguments| function.is_kernel() && fits(arguments)) {
            Rebuilder { module, layout: &layout }.rebuild(function, &arguments);
        }
    }
    Ok(())
}

/// Unlike AMDGPU's data layout, every host aligns 128 bits to 16 bytes.
fn host_alignment(layout: &DataLayout, ty: Type) -> u64 {
    if layout.size(ty) == 16 { 16 } else { layout.alignment(ty).into() }
}

struct Rebuilder<'a, 'm> {
    module: &'m Module<'m>,
    layout: &'a DataLayout,
}

impl<'m> Rebuilder<'_, 'm> {
    fn rebuild(&self, kernel: Function<'m>, arguments: &[Argument]) {
        let (context, old) = (self.module.context(), kernel.parameters().collect::<Vec<_>>());
        let spans = spans(arguments);
        let types = arguments.iter().zip(&spans).map(|(argument, span)| match argument {
            Argument::Unchanged => old[span.start].ty(),
            _ => context.pointer_type(space::CONSTANT),
        });
        let signature = context.void_type().function(&types.collect::<Vec<_>>());
        let successor = wrapper::look_alike_but_for_parameters(self.module, kernel, signature);
        kernel.move_blocks_to(successor);

        let first = successor.instructions().next().expect("a body is not empty");
        for ((index, new), (&argument, span)) in
            (0..).zip(successor.parameters()).zip(arguments.iter().zip(spans))
        {
            let at = Position::Parameter(index);
            let (size, alignment) = match argument {
                Argument::Unchanged => {
                    for attribute in kernel.attributes(Position::Parameter(span.start as u32)) {
                        successor.add_attribute(at, attribute);
                    }
                    old[span.start].replace_all_uses_with(new);
                    continue;
                }
                Argument::Indirect { size, alignment } => {
                    let pointer = if is_only_read(kernel, span.start) {
                        Builder::before(self.module, first)
                            .pointer_cast(new, context.pointer_type(space::GENERIC))
                    } else {
                        self.copy(first, new, size, alignment)
                    };
                    old[span.start].replace_all_uses_with(pointer);
                    (size, alignment)
                }
                Argument::Fields { alignment, .. } => self.load_fields(first, new, &old[span], alignment),
            };
            successor.add_attribute(at, context.type_attribute("byref", context.integer_type(8).array(size)));
            successor.add_attribute(at, context.attribute("align", alignment));
        }
        kernel.replace_with(*successor);
    }

    /// The host's arguments cannot be written.
    fn copy(&self, before: Instruction<'m>, argument: Value<'m>, size: u64, alignment: u64) -> Value<'m> {
        let (context, builder) = (self.module.context(), Builder::before(self.module, before));
        let slot = builder.alloca(context.integer_type(8).array(size));
        slot.set_alignment(alignment as u32);
        let operands =
            [*slot, argument, context.integer_type(64).integer(size), context.integer_type(1).zero()];
        let copy = builder.call_named(self.module, "llvm.memcpy.p5.p4.i64", context.void_type(), &operands);
        for pointer in 0..2 {
            copy.add_attribute(Position::Parameter(pointer), context.attribute("align", alignment));
        }
        builder.pointer_cast(*slot, context.pointer_type(space::GENERIC))
    }

    /// Returns the size and the alignment of the whole.
    fn load_fields(
        &self,
        before: Instruction<'m>,
        argument: Value<'m>,
        fields: &[Value<'m>],
        mut alignment: u64,
    ) -> (u64, u64) {
        let (builder, mut end) = (Builder::before(self.module, before), 0u64);
        for field in fields {
            let (ty, own) = (field.ty(), host_alignment(self.layout, field.ty()));
            let offset = end.next_multiple_of(own);
            // A `bool` is a byte in memory.
            let stored =
                if ty.integer_bits() == Some(1) { self.module.context().integer_type(8) } else { ty };
            let value = *builder.load(stored, builder.offset(argument, offset), own as u32);
            field.replace_all_uses_with(if stored == ty {
                value
            } else {
                builder.int_cast(value, ty, false)
            });
            (end, alignment) = (offset + self.layout.size(ty), alignment.max(own));
        }
        (end.next_multiple_of(alignment), alignment)
    }
}
