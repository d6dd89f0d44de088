//! More rows of the table, each with the name of the pass that it comes before.

#[path = "lower/boolean_overflow.rs"]
mod boolean_overflow;

use super::pass::Pass;
use super::pass::Purpose::{Lower, Workaround};
use super::pass::Stage::{Function, Unit};
use super::workarounds::{self, amdgpu, nvptx};

#[rustfmt::skip]
pub const ROWS: &[(&str, Pass)] = &[
    ("lower-fp128", Lower.pass("expand-i1-overflow", Function(boolean_overflow::run)).until_llvm(20)),
    ("lower-fp128", Workaround.pass("guard-nested-frexp", Function(workarounds::nested_frexp::run)).until_llvm(20)),
    ("lower-fp128", Workaround.pass("shift-odd-lanes", Function(workarounds::odd_lanes::run))),
    ("lower-fp128", Workaround.pass("scalarize-funnel-shifts", Function(workarounds::vector_funnel_shifts::run)).optimized()),
    ("optimize-amdgpu", Workaround.pass("postpone-promote-alloca", Unit(amdgpu::promote_alloca::postpone)).amdgpu().since_llvm(21).until_llvm(21)),
    ("link-runtime", Workaround.pass("round-fma-once-nvptx", Unit(nvptx::narrow_fma::run)).nvptx()),
    ("link-runtime", Workaround.pass("round-fma-once-amdgpu", Unit(amdgpu::narrow_fma::run)).amdgpu()),
    ("negate-zero-compares", Workaround.pass("fold-unoptimized-code", Unit(amdgpu::early_cse::run)).amdgpu()),
    ("raise-ptx-version", Workaround.pass("expand-odd-funnel-shifts", Unit(workarounds::odd_funnel_shifts::run))),
    ("raise-ptx-version", Workaround.pass("avoid-wide-minus-one", Unit(workarounds::wide_minus_one::run)).until_llvm(19)),
    ("raise-ptx-version", Workaround.pass("hide-minimumnum-infinity", Unit(workarounds::minimumnum::run)).since_llvm(20).until_llvm(21)),
    ("raise-ptx-version", Workaround.pass("multiply-to-canonicalize", Unit(nvptx::canonicalize::run)).nvptx().until_llvm(21)),
    ("raise-ptx-version", Workaround.pass("hide-half-bitcasts", Unit(nvptx::half_bitcasts::run)).nvptx()),
    ("raise-ptx-version", Workaround.pass("hide-half-arguments", Unit(nvptx::half_arguments::run)).nvptx().until_llvm(21)),
    ("raise-ptx-version", Workaround.pass("keep-nan-bits", Unit(nvptx::nan_bits::run)).nvptx().upstream("llvm#219089")),
];
