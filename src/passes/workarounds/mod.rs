//! Passes that avoid faults in LLVM or rustc. Those in this directory are for both vendors.

pub mod alloc_error_shim;
pub mod amdgpu;
pub mod chosen_functions;
pub mod doubled_calls;
pub mod int_to_half;
pub mod minimumnum;
mod narrow_fma;
pub mod nested_frexp;
pub mod nvptx;
pub mod odd_funnel_shifts;
pub mod odd_lanes;
pub mod odd_width_parameters;
mod opaque;
pub mod ordered_callees;
pub mod pointer_compares;
pub mod select_signed_zero;
pub mod vector_funnel_shifts;
pub mod wide_minus_one;
