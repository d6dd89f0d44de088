//! Passes that rewrite what a GPU or its back end does not have.

pub mod address_spaces;
pub mod aliases;
pub mod arithmetic;
pub mod compile_units;
pub mod constructors;
pub mod convergent;
pub mod float_modes;
pub mod fp128;
pub mod generic_pointers;
pub mod library_branches;
pub mod math_intrinsics;
pub mod nvvm_reflect;
pub mod oclc_settings;
pub mod opencl_printf;
pub mod relative_tables;
pub mod stack_atomics;
