//! Faults of the AMDGPU back end.
//!
//! Most are folds that are made without checking all that they need. The usual cure is to pass one
//! value through [`opaque`], so that the fold does not match.

pub mod bfloat;
pub mod bit_fields;
pub mod bit_tests;
pub mod bitop3;
pub mod branch_compares;
pub mod byte_permutes;
pub mod carry_out;
pub mod constant_lanes;
pub mod constant_vectors;
pub mod count_zeros;
pub mod dot_products;
pub mod dynamic_allocas;
pub mod early_cse;
mod features;
pub mod flat_offsets;
pub mod float_median;
pub mod fract;
pub mod half_zeros;
mod known_bits;
pub mod narrow_division;
pub mod narrow_fma;
pub mod negated_sums;
pub mod negated_vectors;
pub mod odd_vectors;
pub mod or_ones;
pub mod promote_alloca;
pub mod saturating_casts;
pub mod sdwa;
pub mod select_constant;
pub mod true16;
pub mod uniform_carries;
pub mod uniform_lanes;
pub mod wave_reductions;
pub mod wide_carries;
pub mod zero_minus;

use super::opaque;
