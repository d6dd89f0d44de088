//! Every rewrite of the IR, in the order in which they run.
//!
//! Each pass has a file, which opens with the IR before and after. A pass leaves valid IR. Each
//! workaround has a fixture that `needs` it, and that must fail when the pass is skipped.

mod abi;
mod listing;
mod lower;
mod pass;
mod rows_amd;
mod rows_threads;
mod rows_values;
mod runner;
pub mod runtime;
mod speed;
mod workarounds;

pub use abi::calling_conventions::normalize_call;
pub use listing::{check_names, list};
pub use pass::{LoadedFunction, PassContext, ProgramState};
pub use runner::Runner;
pub use speed::panic_arguments::noreturn_calls;

use pass::Pass;
use pass::Purpose::{Abi, Lower, Runtime, Speed, Workaround};
use pass::Stage::{Function, Input, LlvmOption, Open, Program, Split, Unit};
use workarounds::nvptx;

/// Whether LLVM upgrades something in this module wrongly, or not at all, when it reads a body at a time.
pub fn needs_full_read(module: &crate::llvm::Module) -> bool {
    abi::kernel_annotations::needs_full_read(module) || speed::debug_info::has_intrinsics(module)
}

fn table() -> impl Iterator<Item = &'static Pass> {
    let mut passes: Vec<_> = TABLE.iter().chain(workarounds::amdgpu::PASSES).collect();
    for (next, pass) in [rows_amd::ROWS, rows_threads::ROWS, rows_values::ROWS].into_iter().flatten() {
        passes.insert(passes.iter().position(|other| other.name == *next).unwrap(), pass);
    }
    passes.into_iter()
}

#[rustfmt::skip]
const TABLE: &[Pass] = &[
    // The back ends would otherwise convert wider integers to floats with library calls.
    Lower.pass("expand-wide-fp-converts", LlvmOption("-expand-fp-convert-bits=128")),

    Speed.pass("strip-debug-info", Open(speed::debug_info::strip_unless_kept)),
    Abi.pass("mark-annotated-kernels", Open(abi::kernel_annotations::run)),

    Abi.pass("relax-module-flags", Input(abi::module_flags::relax)),
    Abi.pass("hide-foreign-openmp", Input(abi::foreign_openmp::run)),
    Abi.pass("set-reflect-ftz-flag", Input(abi::module_flags::set_reflect_ftz)).nvptx(),
    Abi.pass("relax-code-object-flag", Input(abi::module_flags::relax_code_object_version)).amdgpu(),

    Abi.pass("keep-input-ptx-version", Function(abi::ptx_version::keep_input)).nvptx(),
    Abi.pass("drop-inferred-attributes", Function(abi::inferred_attributes::run)).amdgpu(),
    Abi.pass("retarget", Function(abi::retarget::run)),
    Abi.pass("normalize-calling-conventions", Function(abi::calling_conventions::run)),
    Abi.pass("tag-cuda-atomics", Function(abi::cuda_atomics::tag)).nvptx(),
    Speed.pass("approximate-afn-math", Function(lower::approximate_math::use_ptx_instructions)).nvptx(),
    Speed.pass("allow-approximate-sqrt", Function(lower::approximate_math::allow_sqrt_for_cuda)).nvptx(),
    Speed.pass("keep-native-trigonometry", Function(lower::approximate_math::allow_in_rocm_libraries)).amdgpu(),
    Lower.pass("lower-math-intrinsics", Function(lower::math_intrinsics::run)),
    Workaround.pass("clamp-int-to-half", Function(workarounds::int_to_half::run)),
    Lower.pass("lower-fp128", Function(lower::fp128::run)),
    Speed.pass("drop-unread-panic-arguments", Function(speed::panic_arguments::run)).optimized(),
    Speed.pass("add-fast-math-flags", Function(lower::float_modes::add_fast_math_flags)),
    Speed.pass("keep-clangs-decisions", Function(speed::clang_kernels::run)).optimized(),

    Lower.pass("bind-opencl-printf", Program(lower::opencl_printf::run)).amdgpu(),
    Lower.pass("resolve-aliases", Program(lower::aliases::run)),
    Workaround.pass("bypass-alloc-error-shim", Program(workarounds::alloc_error_shim::run)),
    Abi.pass("outline-called-kernels", Program(abi::called_kernels::run)),
    Lower.pass("assign-address-spaces", Program(lower::address_spaces::run)),
    Lower.pass("mark-constant-writes", Program(lower::constant_writes::run)),
    Lower.pass("expand-input-shared-tables", Program(|module, context, _| lower::shared_tables::run(module, context))),
    Speed.pass("set-float-modes", Program(lower::float_modes::set_modes)),
    Lower.pass("fold-nvvm-reflect", Program(lower::nvvm_reflect::run)).nvptx(),
    Lower.pass("define-oclc-settings", Program(lower::oclc_settings::run)).amdgpu(),
    Abi.pass("reserve-outside-registers", Program(abi::outside_registers::run)).amdgpu(),
    Abi.pass("reconcile-signatures", Program(abi::signatures::run)),
    Lower.pass("add-driver-thunks", Program(lower::driver_thunks::run)).nvptx(),
    Lower.pass("drop-empty-parameters", Program(lower::empty_parameters::run)).nvptx(),
    Workaround.pass("widen-odd-parameters", Program(nvptx::odd_width_parameters::run)).nvptx(),
    Lower.pass("expand-input-relative-tables", Program(|module, context, _| lower::relative_tables::run(module, context))).nvptx(),
    Speed.pass("index-parameters-in-place", Program(speed::array_parameters::run)).nvptx().optimized(),
    Speed.pass("raise-object-alignment", Program(speed::object_alignment::run)).nvptx().optimized(),
    Lower.pass("lower-constructors", Program(lower::constructors::run)),
    Lower.pass("mark-convergent", Program(lower::convergent::run)),
    Speed.pass("drop-uncalled-formatters", Program(speed::formatters::run)),
    Speed.pass("add-size-attributes", Program(speed::size_attributes::run)).optimized(),
    Speed.pass("keep-only-line-tables", Program(speed::debug_info::keep_line_tables)).optimized(),
    Lower.pass("fold-library-branches", Program(lower::library_branches::run)).unoptimized(),
    Abi.pass("mark-weak-exports", Program(abi::weak_exports::mark)),
    Speed.pass("drop-dead-globals", Program(|module, context, _| context.run_llvm(module, "globaldce"))),

    Speed.pass("remove-origin-tags", Split(|module| module.remove_origins())),
    Lower.pass("stabilize-names", Split(crate::ir::names::stabilize)),

    Speed.pass("optimize-nvptx", Unit(speed::pipelines::default)).nvptx(),
    Speed.pass("optimize-amdgpu", Unit(speed::pipelines::default_or_lto)).amdgpu(),
    Speed.pass("simplify-long-functions", Unit(speed::long_functions::run)).amdgpu().unoptimized(),
    Speed.pass("infer-parameter-alignment", Unit(speed::pointer_parameters::infer_alignment)).nvptx().optimized(),
    Lower.pass("expand-shared-tables", Unit(lower::shared_tables::run)).optimized(),
    Lower.pass("copy-over-aligned-parameters", Unit(lower::over_aligned_parameters::run)).nvptx(),
    Lower.pass("guard-stack-atomics", Unit(lower::stack_atomics::run)).nvptx(),
    Lower.pass("lower-arithmetic", Unit(lower::arithmetic::run)),
    Runtime.pass("link-runtime", Unit(runtime::link)),
    Speed.pass("expand-memory-intrinsics", Unit(speed::memory_intrinsics::run)).nvptx().optimized(),
    Speed.pass("clean-up", Unit(speed::pipelines::clean_up)),
    // No optimiser runs from here on: it would undo most of these.
    Abi.pass("relax-cuda-atomics", Unit(abi::cuda_atomics::relax)).nvptx(),
    Workaround.pass("fence-ordered-atomics", Unit(nvptx::atomic_ordering::run)).nvptx(),
    Lower.pass("expand-relative-tables", Unit(lower::relative_tables::run)).nvptx(),
    Workaround.pass("select-for-sitofp-i1", Unit(nvptx::sitofp_i1::run)).nvptx(),
    Workaround.pass("widen-float-intrinsics", Unit(nvptx::narrow_float_intrinsics::run)).nvptx(),
    Workaround.pass("drop-nsw-on-shl", Unit(nvptx::shl_nsw::run)).nvptx(),
    Workaround.pass("scalarize-vectors", Unit(nvptx::scalarize::run)).nvptx(),
    Workaround.pass("access-vectors-as-integers", Unit(nvptx::vector_accesses::run)).nvptx(),
    Workaround.pass("shift-byte-lanes", Unit(nvptx::byte_vectors::run)).nvptx().since_llvm(21).until_llvm(21),
    Workaround.pass("flatten-initializers", Unit(nvptx::initializers::run)).nvptx(),
    Speed.pass("infer-parameter-spaces", Unit(speed::pointer_parameters::infer_address_spaces)).nvptx().optimized(),
    Lower.pass("merge-compile-units", Unit(lower::compile_units::run)).nvptx().unoptimized(),
    Workaround.pass("align-dynamic-allocas", Unit(nvptx::dynamic_allocas::run)).nvptx(),
    Workaround.pass("negate-zero-compares", Unit(workarounds::select_signed_zero::run)),
    Abi.pass("weaken-exports", Unit(abi::weak_exports::weaken)),
    Abi.pass("raise-ptx-version", Unit(abi::ptx_version::raise)).nvptx(),
];
