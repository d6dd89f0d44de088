//! Bindings to LLVM's C API.
//!
//! [`Context`], [`Module`], [`Builder`] and [`TargetMachine`] own their LLVM objects. Everything else is
//! a copyable handle that borrows its module. Nothing that a handle can point to is freed without
//! `&mut Module`, so no handle can dangle: see `deferred.rs`.

#![allow(unsafe_code)]

#[macro_use]
mod call;

mod attribute;
mod builder;
mod compile_units;
mod constant;
mod context;
mod control_flow;
mod debug_info;
mod debug_types;
mod deferred;
mod disassembler;
mod global;
mod instruction;
mod library;
mod machine;
mod module;
mod named_strings;
mod patterns;
mod types;
mod value;

pub use attribute::{Attributed, Position};
pub use builder::{Assembly, BinaryOp, Builder, Cast, IntPredicate};
pub use call::edit_count;
pub use context::Context;
pub use debug_info::ORIGIN_TAG;
pub use debug_types::DebugType;
pub use disassembler::Disassembler;
pub use global::{CallingConvention, Comdat, Function, Global, Linkage, References, Variable, Visibility};
pub use instruction::{Block, Call, FastMath, Instruction, Opcode, Ordering};
#[cfg(not(feature = "static-llvm"))]
pub use library::SharedLibrary;
pub use library::{Backend, Llvm, Version};
pub use machine::{CodegenLevel, FileKind, MachineSpec, TargetMachine};
pub use module::Module;
pub use types::{DataLayout, Type, TypeKind};
pub use value::Value;
