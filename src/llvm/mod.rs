//! Finds and loads LLVM, and wraps its C API. All of the crate's `unsafe` is here.
//!
//! [`Context`], [`Module`], [`Builder`] and [`Machine`] own their LLVM objects. Everything else is
//! a copyable handle that borrows its module, so passes and linking, which need the module
//! itself, cannot leave one dangling. The exception is `erase` and `replace_uses`: the caller must
//! drop its other handles to what was erased, and to constants built from what was replaced.

#![allow(unsafe_code)]

#[macro_use]
mod call;

mod attribute;
mod builder;
mod compile_units;
mod constant;
mod context;
pub mod crash;
mod debug_info;
mod disassembler;
mod discover;
mod global;
#[cfg(target_os = "linux")]
pub mod heir;
mod instruction;
mod library;
mod machine;
mod module;
pub mod process;
mod types;
mod value;

pub use attribute::{Attributed, Position};
pub use builder::{BinaryOp, Builder, Cast, Comparison};
pub use context::Context;
pub use debug_info::ORIGIN_TAG;
pub use disassembler::disassemble;
pub use discover::{Requirement, Toolchains};
pub use global::{CallingConvention, Comdat, Function, Global, Linkage, References, Variable, Visibility};
pub use instruction::{Block, Call, FastMath, Instruction, Opcode, Ordering};
pub use library::{Backend, Llvm, Version};
pub use machine::{CodegenLevel, FileKind, Machine, MachineSpec};
pub use module::Module;
pub use types::{Layout, Type, TypeKind};
pub use value::Value;
