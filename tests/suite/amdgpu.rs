//! Runs code objects in the emulator.
