//! The passes that make kernels faster: they leave each result as it is, and the emulators count less work.

mod libm_crate;
mod stack_copies;

use crate::amdgpu::assert_device_matches_cpu;
use crate::support::rust::Rust;
use crate::support::toolchain::Toolchain;
use crate::support::{Run, Sandbox, assert_has, assert_lacks, cpu, output, repository};
use emulator::Counts;

const EVERYDAY: &str = "fixtures/run/everyday.rs";

/// The everyday kernels, and the same as plain Rust.
struct Everyday(Sandbox);

impl Everyday {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        cpu::reference(&repository(EVERYDAY), &sandbox.path("plain.so"));
        Self(sandbox)
    }

    /// Checks each kernel's results, and returns what they ran.
    fn run(&self, toolchain: Toolchain, gpu: &str, link_arguments: &[&str]) -> Counts {
        let (source, linked) = (repository(EVERYDAY), self.0.path("out"));
        toolchain.with_llvm(toolchain.rust.rustc(&source, gpu, &linked, link_arguments)).arg("-O").succeeds();
        let mut device = output::emulate(&linked);
        assert_device_matches_cpu(&mut *device, &self.0.path("plain.so"), &cpu::kernels_in(&source), 16);
        device.take_counts()
    }
}

#[test]
fn everyday_kernels_compute_what_rust_does() {
    let everyday = Everyday::new();
    for (toolchain, level) in Toolchain::all_for_amdgpu().into_iter().zip(["-Os", "-O2", "-O3", "-O2"]) {
        everyday.run(toolchain, "sm_70", &[level]);
        everyday.run(toolchain, "gfx90a", &[level, "--launch-bounds=64"]);
    }
}

#[test]
fn everyday_kernels_use_the_stack_less() {
    const SKIP: &str = "--skip-pass=fold-null-checks,fold-inlined-null-checks,split-vector-phis,merge-stack-copies,split-overlapping-vectors";
    let everyday = Everyday::new();
    // rustc 1.100 leaves less for these passes to do.
    for (toolchain, percent) in [(Toolchain::of_llvm(22), 90), (Toolchain::DEFAULT, 95)] {
        let [with, without] =
            [&[][..], &[SKIP]].map(|arguments| everyday.run(toolchain, "gfx90a", arguments));
        let accesses = [with, without].map(|counts| counts.stack_accesses);
        assert!(accesses[0] < accesses[1] * percent / 100, "LLVM {}: {accesses:?}", toolchain.llvm);
        assert!(with.instructions < without.instructions);
    }
}

#[test]
fn trait_objects_and_formatting_need_no_pointers_to_functions() {
    let (sandbox, source) = (Sandbox::new(), std::fs::read_to_string(repository(EVERYDAY)).unwrap());
    sandbox.write("record.rs", std::fs::read(repository("fixtures/record.rs")).unwrap());
    let compiled_units = |source: &str| {
        sandbox.write("run/everyday.rs", source);
        let mut rustc = Rust::DEFAULT.rustc("run/everyday.rs".as_ref(), "sm_70", "out".as_ref(), &["-v"]);
        rustc.current_dir(sandbox.path("")).args(["-O", "--force-warn=linker-messages"]);
        rustc.env("PTX_LINK_NO_CACHE", "").env("PTX_LINK_CACHE_DIR", sandbox.path("cache"));
        rustc.logs().matches(": compiling\n").count()
    };
    assert!(compiled_units(&source) > 3);
    assert_lacks(&sandbox.text("out"), &[".callprototype"]);
    // This changes a function that only `march` calls, through a vtable.
    assert_eq!(compiled_units(&source.replace("to[1] - self.0", "to[2] - self.0")), 1);
}

#[test]
fn the_report_has_launch_bounds() {
    let sandbox = Sandbox::new();
    for gpu in ["sm_70", "gfx90a"] {
        let link = |report: &str| {
            let mut linker = sandbox.linker(&format!("-a {gpu} -o out --launch-bounds large=96 {report}"));
            linker.arg(repository("fixtures/cases/launch-bounds/a.ll")).succeeds()
        };
        let report: serde_json::Value = serde_json::from_str(&link("--report=json")).unwrap();
        let kernels = report["kernels"].as_array().unwrap().iter();
        let bounds: Vec<_> =
            kernels.map(|kernel| ["max_threads", "min_blocks"].map(|key| kernel[key].as_u64())).collect();
        assert_eq!(bounds, [[None, None], [Some(96), None], [Some(64), Some(2)]]);
        assert_has(&link("--report"), &["bounds", " 64,2 "]);
    }
}

#[test]
fn math_from_compiler_builtins_gets_a_warning() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/cases/math-sin/input.rs"));
    let messages = |arguments: &[&str], has_libdevice: bool| {
        let mut rustc = Rust::DEFAULT.rustc(&source, "sm_70", &sandbox.path("out"), arguments);
        if !has_libdevice {
            rustc.env_remove("CUDA_PATH");
        }
        rustc.args(["-O", "--force-warn=linker-messages"]).logs()
    };
    assert_eq!(messages(&[], true), "");
    assert_eq!(messages(&["--no-device-libs"], false), "");
    let is_elsewhere =
        sandbox.linker("--doctor").env_remove("CUDA_PATH").succeeds().contains("/libdevice.10.bc");
    let warning = messages(&[], false);
    if is_elsewhere {
        assert_eq!(warning, "");
    } else {
        assert_has(&warning, &["libdevice", "`compiler_builtins`", "kernel `wave`", "--no-device-libs"]);
    }
}
