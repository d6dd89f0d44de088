//! A copy that LLVM cannot see through, so that a fold does not match.
//!
//! ```llvm
//! %copy = call i32 @llvm.amdgcn.softwqm.i32(i32 %x) ; AMDGPU
//! %copy = call i32 asm "", "=r,0"(i32 %x)           ; NVPTX
//! ```
//!
//! Outside pixel shaders that intrinsic is a plain copy. It lasts until after the folds on machine
//! code, and register allocation then usually removes it. Unlike inline assembly it leaves a uniform
//! value in a scalar register, and unlike `freeze` it is never folded away.

use crate::llvm::{Assembly, Builder, Cast, Instruction, Module, Value};

const EMPTY_ASSEMBLY: Assembly = Assembly { text: "", constraints: "=r,0", has_side_effects: false };

/// `value` is a pointer, an integer, a float, or a vector of numbers.
pub fn copy<'m>(module: &'m Module, builder: &Builder<'m>, value: Value<'m>) -> Value<'m> {
    if let Some((space, layout)) = value.ty().address_space().zip(module.data_layout()) {
        let address = builder.context.integer_type(8 * layout.pointer_size(space));
        let hidden = copy(module, builder, builder.cast(Cast::PtrToInt, value, address));
        return builder.cast(Cast::IntToPtr, hidden, value.ty());
    }
    let (context, bits) = (builder.context, value.ty().primitive_bits());
    let (word, words) = (context.integer_type(32), bits.div_ceil(32));
    let (exact, padded) = (context.integer_type(bits), context.integer_type(32 * words));
    let is_amdgpu = module.triple().starts_with("amd");
    let hide = |part| match is_amdgpu {
        true => **builder.call_named(module, "llvm.amdgcn.softwqm.i32", word, &[part]),
        false => **builder.assembly(EMPTY_ASSEMBLY, word, &[part]),
    };
    // One lane that is poison must not spread to the others.
    let value = if value.ty().lanes().is_some() { builder.freeze(value) } else { value };
    let mut whole = builder.int_cast(builder.cast(Cast::BitCast, value, exact), padded, false);
    if words == 1 {
        whole = hide(whole);
    } else {
        let mut parts = builder.cast(Cast::BitCast, whole, word.vector(words));
        for index in 0..words {
            parts = builder.insert_element(parts, hide(builder.extract_element(parts, index)), index);
        }
        whole = builder.cast(Cast::BitCast, parts, padded);
    }
    builder.cast(Cast::BitCast, builder.int_cast(whole, exact, false), value.ty())
}

pub fn hide_operand<'m>(module: &'m Module, user: Instruction<'m>, index: u32) {
    user.set_operand(index, copy(module, &Builder::before(module, user), user.operand(index)));
}

/// Gives all its users the same copy.
pub fn hide_result<'m>(module: &'m Module, instruction: Instruction<'m>) {
    let users = instruction.users();
    let copy = copy(module, &Builder::after(module, instruction), *instruction);
    for user in users.into_iter().filter_map(Value::as_instruction) {
        user.replace_operand(*instruction, copy);
    }
}
