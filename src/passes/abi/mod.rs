//! Passes that make the inputs agree with each other, and with the host.

pub mod called_kernels;
pub mod calling_conventions;
pub mod cuda_atomics;
pub mod foreign_openmp;
pub mod inferred_attributes;
pub mod kernel_annotations;
pub mod kernel_parameters;
pub mod launch_bounds;
pub mod module_flags;
pub mod outside_lds;
pub mod outside_names;
pub mod ptx_version;
pub mod retarget;
pub mod signatures;
pub mod weak_exports;
