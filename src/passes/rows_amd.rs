//! More rows of the table, each with the name of the pass that it comes before.

use super::pass::Pass;
use super::pass::Purpose::{Abi, Lower};
use super::pass::Stage::{Function, Open, Program};
use super::{abi, lower};

#[rustfmt::skip]
pub const ROWS: &[(&str, Pass)] = &[
    ("strip-debug-info", Abi.pass("note-kernel-arguments", Open(abi::kernel_parameters::note)).amdgpu()),
    ("retarget", Lower.pass("note-printf-formats", Function(lower::opencl_printf::note_formats)).amdgpu()),
    ("assign-address-spaces", Abi.pass("lay-out-kernel-arguments", Program(abi::kernel_parameters::rebuild)).amdgpu()),
    ("fold-nvvm-reflect", Lower.pass("retype-lds-declarations", Program(lower::generic_pointers::retype_declarations)).amdgpu()),
    // It is the last pass on the whole program, since `globaldce` would undo it.
    ("remove-origin-tags", Abi.pass("reserve-outside-names", Program(abi::outside_names::run)).amdgpu()),
];
