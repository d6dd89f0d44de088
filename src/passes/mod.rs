//! Every rewrite of the IR, in the order in which they run.
//!
//! Each pass has a file, which opens with the IR before and after. A pass leaves valid IR. Each
//! workaround has a fixture that `needs` it, and that must fail when the pass is skipped.

mod abi;
mod listing;
mod lower;
mod pass;
mod runner;
pub mod runtime;
mod speed;
mod workarounds;

pub use abi::calling_conventions::normalize_call;
pub use listing::{check_names, list};
pub use pass::{LoadedFunction, PassContext, ProgramState};
pub use runner::Runner;
pub use speed::libm_crate::c_name as libm_name;
pub use speed::long_functions::LONG_FUNCTION;
pub use speed::panic_arguments::noreturn_calls;

use crate::llvm::Module;
use pass::Pass;
use pass::Purpose::{Abi, Lower, Runtime, Speed, Workaround};
use pass::Stage::{Function, Input, LlvmOption, Open, Program, Split, Unit};
use workarounds::{amdgpu, nvptx};

/// Whether LLVM upgrades something in this module wrongly, or not at all, when it reads a body at a time.
pub fn needs_full_read(module: &Module) -> bool {
    abi::kernel_annotations::needs_full_read(module) || speed::debug_info::has_intrinsics(module)
}

#[rustfmt::skip]
const TABLE: &[Pass] = &[
    // The back ends would otherwise convert wider integers to floats with library calls.
    Lower.pass("expand-wide-fp-converts", LlvmOption("-expand-fp-convert-bits=128")),
    // Or else every atomic addition of floats is a loop. `keep-denormals-in-atomic-fadd` needs one less often.
    Speed.pass("allow-native-atomic-fadd", LlvmOption("-nvptx-allow-ftz-atomics")).nvptx().since_llvm(23),
    // A 64-bit `llvm.amdgcn.mul.u24` loses its masks, and is then added by a 32-bit multiply-add. Only
    // this part of the back end makes one. Instruction selection still finds 24-bit multiplies.
    Workaround.pass("select-mul24-late", LlvmOption("-amdgpu-codegenprepare-mul24=false")).amdgpu().until_llvm(22).upstream("llvm#198729"),
    // At -O3, LLVM copies twice as long blocks into their predecessors. Here those mostly switch lanes off and on.
    Speed.pass("limit-tail-duplication", LlvmOption("-tail-dup-placement-aggressive-threshold=2")).amdgpu().optimized(),
    // For unoptimised code, these two take a fifth of the back end's time, and save 3% of the instructions.
    Speed.pass("skip-copy-propagation", LlvmOption("-disable-copyprop")).amdgpu().unoptimized(),
    Speed.pass("skip-second-scheduler", LlvmOption("-enable-post-misched=false")).amdgpu().unoptimized(),

    Abi.pass("note-kernel-arguments", Open(abi::kernel_parameters::note)).amdgpu(),
    Speed.pass("note-read-only-pointers", Open(speed::host_pointers::note_read_only)).nvptx().optimized(),
    Speed.pass("strip-debug-info", Open(speed::debug_info::strip_unless_kept)),
    Abi.pass("mark-annotated-kernels", Open(abi::kernel_annotations::run)),

    Abi.pass("relax-module-flags", Input(abi::module_flags::relax)),
    Abi.pass("hide-foreign-openmp", Input(abi::foreign_openmp::run)),
    Abi.pass("set-reflect-ftz-flag", Input(abi::module_flags::set_reflect_ftz)).nvptx(),
    Abi.pass("relax-code-object-flag", Input(abi::module_flags::relax_code_object_version)).amdgpu(),

    Abi.pass("keep-input-ptx-version", Function(abi::ptx_version::keep_input)).nvptx(),
    Abi.pass("drop-inferred-attributes", Function(abi::inferred_attributes::run)).amdgpu(),
    Lower.pass("note-printf-formats", Function(lower::opencl_printf::note_formats)).amdgpu(),
    Abi.pass("note-launch-bounds", Function(abi::launch_bounds::note_section)),
    Speed.pass("replace-libm-routines", Function(speed::libm_crate::run)),
    Abi.pass("retarget", Function(abi::retarget::run)),
    Abi.pass("normalize-calling-conventions", Function(abi::calling_conventions::run)),
    Abi.pass("tag-cuda-atomics", Function(abi::cuda_atomics::tag)).nvptx(),
    Speed.pass("approximate-afn-math", Function(lower::approximate_math::use_ptx_instructions)).nvptx(),
    Speed.pass("allow-approximate-sqrt", Function(lower::approximate_math::allow_sqrt_for_cuda)).nvptx(),
    Speed.pass("keep-native-trigonometry", Function(lower::approximate_math::allow_in_rocm_libraries)).amdgpu(),
    Lower.pass("lower-math-intrinsics", Function(lower::math_intrinsics::run)),
    Workaround.pass("clamp-int-to-half", Function(workarounds::int_to_half::run)),
    Lower.pass("expand-i1-overflow", Function(lower::boolean_overflow::run)).until_llvm(20),
    Workaround.pass("guard-nested-frexp", Function(workarounds::nested_frexp::run)).until_llvm(20),
    Workaround.pass("shift-odd-lanes", Function(workarounds::odd_lanes::run)),
    Workaround.pass("scalarize-funnel-shifts", Function(workarounds::vector_funnel_shifts::run)).optimized(),
    Workaround.pass("hide-fmed3", Function(amdgpu::float_median::hide_intrinsic)).amdgpu().upstream("llvm#203827"),
    Lower.pass("lower-fp128", Function(lower::fp128::run)),
    Speed.pass("drop-unread-panic-arguments", Function(speed::panic_arguments::run)).optimized(),
    Speed.pass("add-fast-math-flags", Function(lower::float_modes::add_fast_math_flags)),
    Speed.pass("keep-clangs-decisions", Function(speed::clang_kernels::run)).optimized(),

    Lower.pass("bind-opencl-printf", Program(lower::opencl_printf::run)).amdgpu(),
    Lower.pass("resolve-aliases", Program(lower::aliases::run)),
    Workaround.pass("bypass-alloc-error-shim", Program(workarounds::alloc_error_shim::run)),
    Abi.pass("outline-called-kernels", Program(abi::called_kernels::run)),
    Abi.pass("set-launch-bounds-nvptx", Program(abi::launch_bounds::nvptx::run)).nvptx(),
    Abi.pass("set-launch-bounds-amdgpu", Program(abi::launch_bounds::amdgpu::run)).amdgpu(),
    Abi.pass("lay-out-kernel-arguments", Program(abi::kernel_parameters::rebuild)).amdgpu(),
    Lower.pass("assign-address-spaces", Program(lower::address_spaces::run)),
    Lower.pass("mark-constant-writes", Program(lower::constant_writes::run)),
    Lower.pass("expand-input-shared-tables", Program(|module, context, _| lower::shared_tables::run(module, context))),
    Speed.pass("set-float-modes", Program(lower::float_modes::set_modes)),
    Lower.pass("retype-lds-declarations", Program(lower::generic_pointers::retype_declarations)).amdgpu(),
    Lower.pass("fold-nvvm-reflect", Program(lower::nvvm_reflect::run)).nvptx(),
    Lower.pass("define-oclc-settings", Program(lower::oclc_settings::run)).amdgpu(),
    Abi.pass("expose-lds-callbacks", Program(abi::outside_lds::run)).amdgpu(),
    Abi.pass("reconcile-signatures", Program(abi::signatures::run)),
    Lower.pass("add-driver-thunks", Program(lower::driver_thunks::run)).nvptx(),
    Lower.pass("drop-empty-parameters", Program(lower::empty_parameters::run)).nvptx(),
    Workaround.pass("widen-odd-parameters", Program(workarounds::odd_width_parameters::for_nvptx)).nvptx(),
    Lower.pass("expand-input-relative-tables", Program(|module, context, _| lower::relative_tables::run(module, context))).nvptx(),
    Speed.pass("index-parameters-in-place", Program(speed::array_parameters::run)).nvptx().optimized(),
    Speed.pass("raise-object-alignment", Program(speed::object_alignment::run)).optimized(),
    Workaround.pass("move-statics-to-global", Program(nvptx::static_spaces::run)).nvptx(),
    Lower.pass("lower-constructors", Program(lower::constructors::run)),
    Workaround.pass("join-doubled-calls", Program(workarounds::doubled_calls::run)).upstream("rust#137086"),
    Lower.pass("mark-convergent", Program(lower::convergent::run)),
    Speed.pass("drop-uncalled-formatters", Program(speed::formatters::run)),
    Speed.pass("make-calls-direct", Program(speed::direct_calls::run)).optimized(),
    Speed.pass("add-size-attributes", Program(speed::size_attributes::run)).optimized(),
    Speed.pass("keep-only-line-tables", Program(speed::debug_info::keep_line_tables)).optimized(),
    Lower.pass("fold-library-branches", Program(lower::library_branches::run)).unoptimized(),
    Abi.pass("mark-weak-exports", Program(abi::weak_exports::mark)),
    Speed.pass("drop-dead-globals", Program(|module, context, _| context.run_llvm(module, "globaldce"))),
    Workaround.pass("hide-wave-reduce-operands", Program(amdgpu::wave_reductions::run)).amdgpu().since_llvm(21).until_llvm(22).upstream("llvm#193142"),
    // `globaldce` would undo this.
    Abi.pass("reserve-outside-names", Program(abi::outside_names::run)).amdgpu(),

    Speed.pass("remove-origin-tags", Split(|module| module.remove_origins())),
    Lower.pass("stabilize-names", Split(crate::ir::names::stabilize)),

    Abi.pass("annotate-launch-bounds", Unit(abi::launch_bounds::nvptx::annotate)).nvptx().until_llvm(20),
    Workaround.pass("hide-ordered-callees", Unit(workarounds::ordered_callees::run)).optimized(),
    Speed.pass("fold-null-checks", Unit(speed::null_checks::run)).optimized(),
    Speed.pass("skip-idle-vectorizers", Unit(speed::idle_vectorizers::skip)).nvptx().optimized(),
    Speed.pass("optimize-nvptx", Unit(speed::pipelines::default)).nvptx(),
    Speed.pass("resume-vectorizers", Unit(speed::idle_vectorizers::resume)).nvptx().optimized(),
    Speed.pass("keep-only-dependencies-lines", Unit(speed::debug_info::keep_lines_of_dependencies)).nvptx().unoptimized(),
    Workaround.pass("postpone-promote-alloca", Unit(amdgpu::promote_alloca::postpone)).amdgpu().since_llvm(21).until_llvm(22),
    Speed.pass("split-vector-phis", Unit(speed::vector_phis::run)).amdgpu().optimized(),
    Speed.pass("optimize-amdgpu", Unit(speed::pipelines::default_or_lto)).amdgpu(),
    Speed.pass("fold-inlined-null-checks", Unit(speed::null_checks::run_again)).optimized(),
    Speed.pass("merge-stack-copies", Unit(speed::stack_copies::run)).optimized(),
    Speed.pass("split-overlapping-vectors", Unit(speed::overlapping_vectors::run)).optimized(),
    Speed.pass("simplify-long-functions", Unit(speed::long_functions::run)).amdgpu().unoptimized(),
    Speed.pass("infer-parameter-alignment", Unit(speed::pointer_parameters::infer_alignment)).optimized(),
    Lower.pass("expand-shared-tables", Unit(lower::shared_tables::run)).optimized(),
    Lower.pass("copy-over-aligned-parameters", Unit(lower::over_aligned_parameters::run)).nvptx(),
    Workaround.pass("keep-denormals-in-atomic-fadd", Unit(nvptx::atomic_fadd::run)).nvptx(),
    Lower.pass("guard-stack-atomics", Unit(lower::stack_atomics::run)).nvptx(),
    Lower.pass("lower-arithmetic", Unit(lower::arithmetic::run)),
    Workaround.pass("round-fma-once-nvptx", Unit(nvptx::narrow_fma::run)).nvptx(),
    Workaround.pass("round-fma-once-amdgpu", Unit(amdgpu::narrow_fma::run)).amdgpu(),
    Runtime.pass("link-runtime", Unit(runtime::link)),
    Speed.pass("expand-memory-intrinsics", Unit(speed::memory_intrinsics::run)).nvptx().optimized(),
    Speed.pass("expand-stack-intrinsics", Unit(speed::memory_intrinsics::run_on_stack)).amdgpu().optimized(),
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
    Speed.pass("mark-host-pointers", Unit(speed::host_pointers::run)).nvptx().optimized(),
    Speed.pass("infer-parameter-spaces", Unit(speed::pointer_parameters::infer_address_spaces)).nvptx().optimized(),
    Lower.pass("merge-compile-units", Unit(lower::compile_units::run)).nvptx().unoptimized(),
    Workaround.pass("align-dynamic-allocas", Unit(nvptx::dynamic_allocas::run)).nvptx(),
    Workaround.pass("pack-odd-lane-parameters", Unit(workarounds::odd_width_parameters::for_amdgpu)).amdgpu(),
    Workaround.pass("fold-unoptimized-code", Unit(amdgpu::early_cse::run)).amdgpu(),
    Workaround.pass("negate-zero-compares", Unit(workarounds::select_signed_zero::run)),
    Workaround.pass("compare-narrow-addresses", Unit(workarounds::pointer_compares::run)).since_llvm(23).upstream("llvm#201970"),
    Abi.pass("weaken-exports", Unit(abi::weak_exports::weaken)),
    Workaround.pass("scope-atomics", Unit(nvptx::atomic_scope::run)).nvptx().until_llvm(22).upstream("llvm#195969"),
    Workaround.pass("expand-odd-funnel-shifts", Unit(workarounds::odd_funnel_shifts::run)),
    Workaround.pass("avoid-wide-minus-one", Unit(workarounds::wide_minus_one::run)).until_llvm(19),
    Workaround.pass("hide-minimumnum-infinity", Unit(workarounds::minimumnum::run)).since_llvm(20).until_llvm(21),
    Workaround.pass("multiply-to-canonicalize", Unit(nvptx::canonicalize::run)).nvptx().until_llvm(21),
    Workaround.pass("hide-half-bitcasts", Unit(nvptx::half_bitcasts::run)).nvptx(),
    Workaround.pass("hide-half-arguments", Unit(nvptx::half_arguments::run)).nvptx().until_llvm(21),
    Workaround.pass("keep-nan-bits", Unit(nvptx::nan_bits::run)).nvptx().upstream("llvm#219089"),
    Abi.pass("raise-ptx-version", Unit(abi::ptx_version::raise)).nvptx(),
    Workaround.pass("scalarize-odd-vectors", Unit(amdgpu::odd_vectors::run)).amdgpu(),
    Speed.pass("resume-promote-alloca", Unit(amdgpu::promote_alloca::resume)).amdgpu().since_llvm(21).until_llvm(22),
    Workaround.pass("freeze-loaded-indexes", Unit(amdgpu::promote_alloca::freeze_loaded_indexes)).amdgpu().until_llvm(22).upstream("llvm#188921"),
    Speed.pass("hide-negative-stack-offsets", Unit(amdgpu::promote_alloca::hide_negative_offsets)).amdgpu().since_llvm(21).until_llvm(21),
    Workaround.pass("hide-indexed-vectors", Unit(amdgpu::uniform_lanes::run)).amdgpu().until_llvm(21),
    Workaround.pass("hide-bfloat-sources", Unit(amdgpu::bfloat::run)).amdgpu(),
    Workaround.pass("drop-flat-offsets", Unit(amdgpu::flat_offsets::run)).amdgpu().until_llvm(21).upstream("llvm#165427"),
    Workaround.pass("use-whole-registers", Unit(amdgpu::true16::run)).amdgpu().since_llvm(21).upstream("llvm#220843"),
    Workaround.pass("unscale-dynamic-allocas", Unit(amdgpu::dynamic_allocas::run)).amdgpu().upstream("llvm#201142"),
    Workaround.pass("widen-saturating-casts", Unit(amdgpu::saturating_casts::run)).amdgpu().since_llvm(23).upstream("llvm#211703"),
    // This packs bytes, so it comes before the pass that guards their permutes.
    Workaround.pass("form-dot4", Unit(amdgpu::dot_products::run)).amdgpu().upstream("llvm#198412"),
    Workaround.pass("hide-dividend-width", Unit(amdgpu::narrow_division::run)).amdgpu().upstream("llvm#202753"),
    Workaround.pass("hide-ones-from-or", Unit(amdgpu::or_ones::run)).amdgpu().until_llvm(22).upstream("llvm#189655"),
    Workaround.pass("copy-wide-addends", Unit(amdgpu::wide_carries::run)).amdgpu().until_llvm(22).upstream("llvm#204694"),
    Workaround.pass("hide-sum-before-carry", Unit(amdgpu::carry_out::run)).amdgpu().until_llvm(22).upstream("llvm#204362"),
    Workaround.pass("hide-shifts-from-perm", Unit(amdgpu::byte_permutes::run)).amdgpu().until_llvm(22).upstream("llvm#198708"),
    Workaround.pass("hide-ashr-i16", Unit(amdgpu::sdwa::hide_ashr_i16)).amdgpu().until_llvm(22).upstream("llvm#198491"),
    Workaround.pass("hide-sext-from-floats", Unit(amdgpu::sdwa::hide_sext_from_floats)).amdgpu(),
    Workaround.pass("hide-words-of-float-vectors", Unit(amdgpu::negated_vectors::run)).amdgpu(),
    Workaround.pass("hide-fcmp-one-constant", Unit(amdgpu::select_constant::run)).amdgpu().since_llvm(21).upstream("llvm#213029"),
    Workaround.pass("hide-tested-bits", Unit(amdgpu::bit_tests::run)).amdgpu(),
    Workaround.pass("hide-selected-vectors", Unit(amdgpu::constant_vectors::run)).amdgpu(),
    Workaround.pass("hide-narrow-ctlz", Unit(amdgpu::count_zeros::run)).amdgpu(),
    Workaround.pass("hide-float-median", Unit(amdgpu::float_median::run)).amdgpu(),
    Workaround.pass("hide-fract", Unit(amdgpu::fract::run)).amdgpu(),
    Workaround.pass("hide-shared-logic", Unit(amdgpu::bitop3::run)).amdgpu().until_llvm(22).upstream("llvm#198556"),
    Workaround.pass("hide-half-zero-lanes", Unit(amdgpu::half_zeros::hide_from_packing)).amdgpu(),
    Workaround.pass("hide-rounded-products", Unit(amdgpu::half_zeros::hide_rounded_products)).amdgpu(),
    Workaround.pass("hide-zero-addend", Unit(amdgpu::zero_minus::run)).amdgpu(),
    Workaround.pass("hide-constant-lanes", Unit(amdgpu::constant_lanes::run)).amdgpu(),
    Workaround.pass("hide-xor-from-carry", Unit(amdgpu::uniform_carries::run)).amdgpu(),
    Workaround.pass("hide-negated-sums", Unit(amdgpu::negated_sums::run)).amdgpu().since_llvm(23).upstream("llvm#217573"),
    Workaround.pass("hide-bit-field-widths", Unit(amdgpu::bit_fields::run)).amdgpu().upstream("llvm#216310"),
    Workaround.pass("repeat-branch-compares", Unit(amdgpu::branch_compares::run)).amdgpu().upstream("llvm#215829"),
];
