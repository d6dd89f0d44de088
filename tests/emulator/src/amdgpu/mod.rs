//! Runs AMDGPU code objects on the CPU.
