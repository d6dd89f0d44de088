//! Random chains of operations, run from the final output.
