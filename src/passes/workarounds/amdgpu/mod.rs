//! Faults of the AMDGPU back end.
//!
//! Most are folds that are made without checking all that they need. The usual cure is to pass one
//! value through [`opaque`], so that the fold does not match.

mod bfloat;
mod bitop3;
mod byte_permutes;
mod carry_out;
mod count_zeros;
mod dot_products;
mod dynamic_allocas;
pub mod early_cse;
mod features;
mod flat_offsets;
mod float_median;
mod fract;
mod half_zeros;
mod known_bits;
mod narrow_division;
pub mod narrow_fma;
mod odd_vectors;
mod or_ones;
pub mod promote_alloca;
mod saturating_casts;
mod sdwa;
mod select_constant;
mod true16;
mod uniform_lanes;
mod wave_reductions;
mod wide_carries;
mod zero_minus;

use super::opaque;
use crate::passes::pass::Pass;
use crate::passes::pass::Purpose::Workaround;
use crate::passes::pass::Stage::{LlvmOption, Program, Unit};

/// These run after the other passes of their stage.
#[rustfmt::skip]
pub const PASSES: &[Pass] = &[
    // A 64-bit `llvm.amdgcn.mul.u24` loses its masks, and is then added by a 32-bit multiply-add. Only
    // this part of the back end makes one. Instruction selection still finds 24-bit multiplies.
    Workaround.pass("select-mul24-late", LlvmOption("-amdgpu-codegenprepare-mul24=false")).amdgpu().until_llvm(22).upstream("llvm#198729"),

    Workaround.pass("hide-wave-reduce-operands", Program(wave_reductions::run)).amdgpu().since_llvm(21).until_llvm(22).upstream("llvm#193142"),

    Workaround.pass("scalarize-odd-vectors", Unit(odd_vectors::run)).amdgpu(),
    Workaround.pass("hide-negative-stack-offsets", Unit(promote_alloca::hide_negative_offsets)).amdgpu().since_llvm(21).until_llvm(21),
    Workaround.pass("hide-indexed-vectors", Unit(uniform_lanes::run)).amdgpu().until_llvm(21),
    Workaround.pass("hide-bfloat-sources", Unit(bfloat::run)).amdgpu(),
    Workaround.pass("drop-flat-offsets", Unit(flat_offsets::run)).amdgpu().until_llvm(21).upstream("llvm#165427"),
    Workaround.pass("use-whole-registers", Unit(true16::run)).amdgpu().since_llvm(21).upstream("llvm#220843"),
    Workaround.pass("unscale-dynamic-allocas", Unit(dynamic_allocas::run)).amdgpu().upstream("llvm#201142"),
    Workaround.pass("widen-saturating-casts", Unit(saturating_casts::run)).amdgpu().since_llvm(23).upstream("llvm#211703"),
    // This packs bytes, so it comes before the pass that guards their permutes.
    Workaround.pass("form-dot4", Unit(dot_products::run)).amdgpu().upstream("llvm#198412"),
    Workaround.pass("hide-dividend-width", Unit(narrow_division::run)).amdgpu().upstream("llvm#202753"),
    Workaround.pass("hide-ones-from-or", Unit(or_ones::run)).amdgpu().until_llvm(22).upstream("llvm#189655"),
    Workaround.pass("copy-wide-addends", Unit(wide_carries::run)).amdgpu().until_llvm(22).upstream("llvm#204694"),
    Workaround.pass("hide-sum-before-carry", Unit(carry_out::run)).amdgpu().until_llvm(22).upstream("llvm#204362"),
    Workaround.pass("hide-shifts-from-perm", Unit(byte_permutes::run)).amdgpu().until_llvm(22).upstream("llvm#198708"),
    Workaround.pass("hide-ashr-i16", Unit(sdwa::hide_ashr_i16)).amdgpu().until_llvm(22).upstream("llvm#198491"),
    Workaround.pass("hide-sext-from-floats", Unit(sdwa::hide_sext_from_floats)).amdgpu(),
    Workaround.pass("hide-fcmp-one-constant", Unit(select_constant::run)).amdgpu().since_llvm(21).upstream("llvm#213029"),
    Workaround.pass("hide-narrow-ctlz", Unit(count_zeros::run)).amdgpu(),
    Workaround.pass("hide-float-median", Unit(float_median::run)).amdgpu(),
    Workaround.pass("hide-fract", Unit(fract::run)).amdgpu(),
    Workaround.pass("hide-shared-logic", Unit(bitop3::run)).amdgpu().until_llvm(22).upstream("llvm#198556"),
    Workaround.pass("hide-half-zero-lanes", Unit(half_zeros::hide_from_packing)).amdgpu().until_llvm(22),
    Workaround.pass("hide-rounded-products", Unit(half_zeros::hide_rounded_products)).amdgpu(),
    Workaround.pass("hide-zero-addend", Unit(zero_minus::run)).amdgpu(),
];
