//! What each kernel can reach in the finished program, through calls, pointers and other objects.
//!
//! LLVM sizes a kernel's descriptor from direct calls within one module. Here each unit and each input
//! in machine code is summarised function by function, and the summaries are joined into one call graph.

mod call_graph;
mod instructions;
mod machine_code;
mod unit;

pub use call_graph::{CallGraph, Demand};
pub use machine_code::summarize;
pub use unit::{LDS_TAG, UnitObject};

use serde::{Deserialize, Serialize};

/// How many registers of each kind.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Registers {
    pub vgprs: u64,
    pub agprs: u64,
    pub sgprs: u64,
}

impl Registers {
    fn max(self, other: Self) -> Self {
        Self {
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            sgprs: self.sgprs.max(other.sgprs),
        }
    }
}

/// A function's own part of one thread's stack.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Frame {
    pub bytes: u64,
    /// It is sized at run time, or its machine code does not show its size.
    pub may_be_larger: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Reference {
    /// An index into the same summary.
    Local(usize),
    Global(String),
}

/// A function type as LLVM prints it. Machine code has none, and so matches any.
pub type Signature = Option<String>;

#[derive(Default, Serialize, Deserialize)]
pub struct FunctionSummary {
    pub name: String,
    pub is_kernel: bool,
    /// Whether it is part of Rust's `core`, and never returns.
    pub is_panic: bool,
    pub signature: Signature,
    pub frame: Frame,
    pub registers: Registers,
    pub callees: Vec<Reference>,
    pub pointer_calls: Vec<Signature>,
    /// The LDS that it uses, in words, if only kernels of its own object have a place for that.
    pub own_lds: Option<String>,
}

/// The functions of one object.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub functions: Vec<FunctionSummary>,
    /// The name of each function that other objects can refer to, and its index.
    pub globals: Vec<(String, usize)>,
    pub address_taken: Vec<Reference>,
}
