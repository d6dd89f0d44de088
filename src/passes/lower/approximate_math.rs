//! Gives the GPU's own instruction to the math that an input allows to be approximate.
//!
//! ```llvm
//! ; before
//! %y = call afn float @llvm.sin.f32(float %x)
//! ; after, on NVPTX
//! %y = call float asm "sin.approx.f32 $0, $1;", "=f,f"(float %x)
//! ```

use crate::ir::{float_mode, producer};
use crate::llvm::{Assembly, Attributed, BinaryOp, Builder, Cast, FastMath, Position, TypeKind};
use crate::passes::{LoadedFunction, PassContext};
use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

pub fn use_ptx_instructions(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    let calls = function.instructions().filter(|one| one.has_fast_math(FastMath::APPROXIMATE));
    for call in calls.filter_map(|one| one.as_call()).filter(|call| call.ty().kind() == TypeKind::Float) {
        // The instruction, and the factors for its operand and its result.
        let (instruction, before, after) = match call.intrinsic().unwrap_or_default().as_str() {
            "sin.f32" => ("sin", None, None),
            "cos.f32" => ("cos", None, None),
            "exp2.f32" => ("ex2", None, None),
            "exp.f32" => ("ex2", Some(LOG2_E), None),
            "exp10.f32" => ("ex2", Some(LOG2_10), None),
            "log2.f32" => ("lg2", None, None),
            "log.f32" => ("lg2", None, Some(LN_2)),
            "log10.f32" => ("lg2", None, Some(LOG10_2)),
            _ => continue,
        };
        let (builder, context) = (Builder::before(module, *call), module.context());
        let scaled = |value, factor: Option<f32>| {
            let bits = factor.map(|factor| context.integer_type(32).integer(factor.to_bits().into()));
            bits.map_or(value, |bits| {
                builder.binary(BinaryOp::FMul, value, builder.cast(Cast::BitCast, bits, call.ty()))
            })
        };
        let text = format!(
            "{instruction}.approx{}.f32 $0, $1;",
            if float_mode::flushes(function) { ".ftz" } else { "" }
        );
        let code = Assembly { text: &text, constraints: "=f,f", has_side_effects: false };
        let result = builder.assembly(code, call.ty(), &[scaled(call.operand(0), before)]);
        for name in ["memory", "nounwind", "willreturn"] {
            result.add_attribute(Position::Function, context.attribute(name, 0));
        }
        call.replace_with(scaled(**result, after));
    }
}

/// For CUDA, clang has libdevice take square roots approximately.
pub fn allow_sqrt_for_cuda(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    if producer::cuda_clang_version(module).is_some()
        && module.integer_flag("nvvm-reflect-prec-sqrt") != Some(1)
    {
        function.add_attribute(
            Position::Function,
            module.context().string_attribute(float_mode::APPROXIMATE_SQRT, ""),
        );
    }
}

/// ROCm's libraries write `native_sin` and `__sinf` as a plain `llvm.sin`, and their exact `sin` without it.
/// They, and each module that clang has linked them into, say which OpenCL they are for.
pub fn allow_in_rocm_libraries(&LoadedFunction { module, function, .. }: &LoadedFunction, _: &PassContext) {
    if module.named_metadata("opencl.ocl.version").is_empty() {
        return;
    }
    for call in function.instructions().filter(|one| one.calls_intrinsic(&["sin.", "cos."])) {
        call.add_fast_math(FastMath::APPROXIMATE);
    }
}
