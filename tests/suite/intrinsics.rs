//! Links a kernel for each intrinsic.
