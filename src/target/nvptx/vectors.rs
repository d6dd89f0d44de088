//! Takes apart the vectors that PTX has no instructions for, where the back end would do that wrongly.

use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault};
use crate::llvm::{
    Attributed, Builder, Cast, Instruction, Machine, Module, Opcode, Position, Type, TypeKind,
};

pub fn take_apart(module: &mut Module, machine: &Machine, llvm_major: u32) -> Result<(), String> {
    if ir::instructions(module).any(|instruction| needs_scalars(instruction, llvm_major)) {
        // LLVM's passes skip a function that has this.
        module.definitions().for_each(|function| function.remove_attribute(Position::Function, "optnone"));
        machine.run_passes(module, "function(scalarizer)")?;
    }
    for access in ir::instructions(module).filter(|one| matches!(one.opcode(), Opcode::Load | Opcode::Store))
    {
        access_as_integer(module, access, llvm_major);
    }
    Ok(())
}

fn needs_scalars(instruction: Instruction<'_>, llvm_major: u32) -> bool {
    let ty = instruction.ty();
    let takes_lanes = |bits| instruction.operands().any(|operand| lanes_of(operand.ty(), bits).is_some());
    match instruction.opcode() {
        // See `byte_lanes`.
        _ if llvm_major == 21 && (lanes_of(ty, 8).is_some() || takes_lanes(8)) => true,
        // The back end fails on the rest.
        Opcode::ExtractLane if llvm_major == 21 && !instruction.operand(1).is_constant() => true,
        _ if ty.lanes() == Some(3) && matches!(ty.scalar().kind(), TypeKind::Half | TypeKind::BFloat) => true,
        Opcode::Compare => llvm_major < 20 && takes_lanes(16),
        Opcode::Call => {
            let name = ty.lanes().and_then(|_| instruction.as_call()?.intrinsic());
            name.is_some_and(|name| name.starts_with("bswap."))
        }
        _ => false,
    }
}

fn lanes_of(ty: Type<'_>, bits: u32) -> Option<u32> {
    ty.lanes().filter(|_| ty.scalar().integer_bits() == Some(bits))
}

/// The back end loads booleans as bits but stores them as bytes, and LLVM 19 loads 16 bytes at once
/// whatever their alignment.
fn access_as_integer<'m>(module: &'m Module, access: Instruction<'m>, llvm_major: u32) {
    let is_load = access.opcode() == Opcode::Load;
    let ty = if is_load { access.ty() } else { access.operand(0).ty() };
    let bytes =
        lanes_of(ty, 8).filter(|&lanes| llvm_major < 20 && is_load && lanes > 8 && access.alignment() < 16);
    let Some(bits) = lanes_of(ty, 1).or(bytes.map(|bytes| 8 * bytes)) else { return };
    let builder = Builder::before(module, access);
    let [packed, stored] = [bits, bits.next_multiple_of(8)].map(|bits| builder.context.integer_type(bits));
    if is_load {
        let load = builder.load(stored, access.operand(0), access.alignment());
        load.set_volatile(access.is_volatile());
        access.replace_with(builder.cast(Cast::Bits, builder.resize(*load, packed, false), ty));
    } else {
        access.set_operand(
            0,
            builder.resize(builder.cast(Cast::Bits, access.operand(0), packed), stored, false),
        );
    }
}

/// The functions with a vector in their signature that the back end gives too little room.
pub fn badly_passed(module: &Module, llvm_major: u32) -> Vec<Fault> {
    let is_bad = |ty: Type| lanes_of(ty, 1).is_some() || (llvm_major < 20 && lanes_of(ty, 8) == Some(2));
    let faults = module.functions().filter(|function| !function.is_intrinsic()).filter_map(|function| {
        let signature = function.content_type();
        let bad =
            signature.parameters().into_iter().chain([signature.result()]).find(|ty| ty.contains(&is_bad))?;
        let message = format!(
            "`{}` passes a `{bad}`, which LLVM {llvm_major} lays out wrongly",
            demangle(&function.name())
        );
        Some(
            Fault::new(message)
                .help("pass it as an integer, or have the function inlined")
                .of(function.name()),
        )
    });
    faults.collect()
}
