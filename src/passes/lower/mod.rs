//! Passes that rewrite what a GPU or its back end does not have.

pub mod address_spaces;
pub mod aliases;
pub mod approximate_math;
pub mod arithmetic;
pub mod boolean_overflow;
pub mod compile_units;
pub mod constant_writes;
pub mod constructors;
pub mod convergent;
pub mod driver_thunks;
pub mod empty_parameters;
pub mod float_modes;
pub mod fp128;
pub mod generic_pointers;
pub mod library_branches;
pub mod math_intrinsics;
pub mod nvvm_reflect;
pub mod oclc_settings;
pub mod opencl_printf;
pub mod over_aligned_parameters;
pub mod relative_tables;
pub mod shared_tables;
pub mod stack_atomics;
