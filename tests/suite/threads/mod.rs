//! Programs of many threads and crates, and the emulator that judges them.

mod ptx_emulator;
