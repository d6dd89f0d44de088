//! Faults of the NVPTX back end.

pub mod atomic_fadd;
pub mod atomic_ordering;
pub mod atomic_scope;
pub mod byte_vectors;
pub mod canonicalize;
pub mod dynamic_allocas;
pub mod half_arguments;
pub mod half_bitcasts;
pub mod initializers;
pub mod nan_bits;
pub mod narrow_float_intrinsics;
pub mod narrow_fma;
pub mod scalarize;
pub mod shl_nsw;
pub mod sitofp_i1;
pub mod static_spaces;
pub mod vector_accesses;
