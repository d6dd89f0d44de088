//! Random programs of several threads and crates.
