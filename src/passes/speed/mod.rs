//! Passes that make the link or the kernels faster.

pub mod array_parameters;
pub mod clang_kernels;
pub mod debug_info;
pub mod direct_calls;
pub mod formatters;
pub mod host_pointers;
pub mod idle_vectorizers;
pub mod libm_crate;
pub mod long_functions;
pub mod memory_intrinsics;
pub mod memory_loops;
pub mod null_checks;
pub mod object_alignment;
pub mod overlapping_vectors;
pub mod panic_arguments;
pub mod pipelines;
pub mod pointer_parameters;
pub mod size_attributes;
pub mod stack_copies;
pub mod vector_phis;
