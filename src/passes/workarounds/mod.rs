//! Passes that avoid faults in LLVM or rustc. Those in this directory are for both vendors.

pub mod alloc_error_shim;
pub mod amdgpu;
pub mod int_to_half;
pub mod nvptx;
pub mod select_signed_zero;
