//! What ROCm's loader and libraries ask of a code object.

use super::{compile, kernel, run, toolchains_and_levels};
use crate::support::amdgpu;
use crate::support::toolchain::Toolchain;
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, output, repository, tool};
use emulator::{Argument, Device, Launch};

fn increment(name: &str) -> String {
    kernel(name, "%y = add i32 %x, 1")
}

fn version_flag(version: u32) -> String {
    format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}")
}

#[test]
fn the_code_object_version_can_be_chosen() {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", AMDGPU, &increment("k"));
    sandbox.assemble("six", AMDGPU, &(increment("k") + &version_flag(600)));
    for toolchain in Toolchain::all_for_amdgpu() {
        for (arguments, version) in [
            ("a.ll", 6),
            ("a.ll --code-object-version 4", 4),
            ("a.ll --llvm-arg=--amdhsa-code-object-version=5", 5),
            ("-flavor gnu a.ll -mllvm -amdhsa-code-object-version=4", 4),
            ("six.ll --code-object-version 5", 5),
        ] {
            toolchain.linker(&sandbox, &format!("{arguments} --target-cpu=gfx90a -o out")).succeeds();
            // `EI_ABIVERSION` counts from version 2.
            assert_eq!(sandbox.read("out")[8] + 2, version, "{arguments}");
            assert_eq!(run(&sandbox, "k", 1), 2);
        }
    }
    compile(&sandbox, "b", "gfx90a", &increment("k"));
    for (arguments, cause) in [
        ("six.ll -a gfx90a --code-object-version 4", "version 6, but the options ask for 4"),
        ("b.o --code-object-version 5", "version 6, but the options ask for 5"),
        ("a.ll -a gfx11-generic --code-object-version 5", "needs code object version 6"),
        ("a.ll -a gfx90a --code-object-version 3", "--code-object-version"),
        ("a.ll -a gfx90a --llvm-arg=-amdhsa-code-object-version=7", "no code object version 7"),
    ] {
        sandbox.linker(&format!("{arguments} -o out")).is_refused(&[cause]);
    }
}

#[test]
fn one_note_lists_each_kernel_once() {
    let sandbox = Sandbox::new();
    let weak = |name: &str| increment(name).replace("define", "define weak_odr");
    compile(&sandbox, "a", "gfx90a", &(increment("a") + &weak("twice")));
    compile(&sandbox, "b", "gfx90a", &(increment("b") + &weak("twice")));
    sandbox.assemble("c", AMDGPU, &increment("c"));
    assert_eq!(sandbox.link("a.o b.o c.ll").matches("NT_AMDGPU_METADATA").count(), 1);
    assert_eq!(amdgpu::kernels_by_comgr(&sandbox.path("out")), ["a", "b", "c", "twice"]);
    assert_eq!(run(&sandbox, "twice", 1), 2);
}

#[test]
fn machine_code_names_its_gpu() {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", AMDGPU, "define KERNEL void @k() {\nret void\n}");
    let listing =
        sandbox.command("llc-22", "-mtriple=amdgcn -mcpu=help").stdin(std::process::Stdio::null()).finish();
    let listing = crate::support::text(&listing.stderr);
    let cpus = listing.split("Available features").next().unwrap().split_whitespace();
    let cpus: std::collections::BTreeSet<_> = cpus.filter(|word| word.starts_with("gfx")).collect();
    assert!(cpus.len() > 40);
    for cpu in cpus {
        sandbox.run(&format!("llc-22 -filetype=obj a.bc -mcpu={cpu}"));
        let other = if cpu == "gfx1100" { "gfx1101" } else { "gfx1100" };
        sandbox.linker(&format!("a.o -a {other} -o out")).is_refused(&[&format!("compiled for {cpu}")]);
    }
    for toolchain in Toolchain::all_for_amdgpu() {
        toolchain.linker(&sandbox, "a.ll -a gfx90a:xnack+ --emit obj -o own.o").succeeds();
        sandbox.assemble("b", AMDGPU, &increment("b"));
        assert_has(&sandbox.link("own.o b.ll"), &["gfx90a:xnack+"]);
        sandbox.linker("own.o -a gfx942 -o out").is_refused(&["compiled for gfx90a"]);
    }
}

#[test]
fn a_kernels_target_features_are_passed_on() {
    let sandbox = Sandbox::new();
    let with = |features: &str| {
        let attributes = format!("%p) \"target-cpu\"=\"gfx90a\" \"target-features\"=\"{features}\" {{");
        sandbox.assemble("a", AMDGPU, &increment("k").replace("%p) {", &attributes));
    };
    let waits_after_store = |toolchain: Toolchain, arguments: &str| {
        assert_eq!(toolchain.linker(&sandbox, &format!("a.ll {arguments} -o out")).logs(), "");
        output::check(&sandbox.path("out")).text.split_once("_store_dword").unwrap().1.contains("s_waitcnt")
    };
    for toolchain in Toolchain::all_for_amdgpu() {
        with("+dpp");
        assert!(
            !waits_after_store(toolchain, "")
                && waits_after_store(toolchain, "--target-feature=+precise-memory")
        );
        with("+dpp,+precise-memory,+no-longer-known");
        assert!(
            waits_after_store(toolchain, "")
                && !waits_after_store(toolchain, "--target-feature=-precise-memory")
        );
    }
}

#[test]
fn a_device_library_gives_the_same_code_named_or_found() {
    let sandbox = Sandbox::new();
    std::fs::copy(repository("fixtures/amdgpu/libraries.ll"), sandbox.path("amd.ll")).unwrap();
    let power =
        "declare double @__nv_pow(double, double)\ndefine KERNEL void @k(ptr %p, double %x, double %y) {
        %z = call double @__nv_pow(double %x, double %y)\nstore double %z, ptr %p\nret void\n}";
    sandbox.assemble("nvidia", NVPTX, power);
    for (name, library) in [
        ("one.bc", "rocm/lib/amdgcn/bitcode/ocml.bc"),
        ("two.bc", "rocm/lib/amdgcn/bitcode/ockl.bc"),
        ("three.bc", "cuda/nvvm/libdevice/libdevice.10.bc"),
    ] {
        std::fs::copy(tool(library), sandbox.path(name)).unwrap();
    }
    sandbox.run("llvm-ar-22 rc both.a one.bc two.bc");
    for (toolchain, level) in
        toolchains_and_levels().into_iter().filter(|(_, level)| ["-O0", "-O2"].contains(level))
    {
        for (program, libraries) in [
            ("amd.ll -a gfx90a", "one.bc two.bc"),
            ("amd.ll -a gfx1100", "both.a"),
            ("nvidia.ll", "three.bc"),
        ] {
            let [found, named] = [String::new(), format!("{libraries} --no-device-libs")].map(|libraries| {
                toolchain
                    .linker(&sandbox, &format!("{program} {libraries} --fast-math {level} -o out"))
                    .succeeds();
                sandbox.read("out")
            });
            assert!(found == named, "{program} at {level} with LLVM {}", toolchain.llvm);
        }
    }
}

#[test]
fn a_private_static_of_several_units_does_not_meet_machine_code() {
    let sandbox = Sandbox::new();
    let counter = |name: &str, steps: usize| {
        let step = |number| format!("%n{number} = atomicrmw add ptr addrspace(1) @count, i32 0 monotonic\n");
        kernel(
            name,
            &((0..steps).map(step).collect::<String>()
                + "%y = atomicrmw add ptr addrspace(1) @count, i32 %x monotonic"),
        )
    };
    let private = "@count = internal addrspace(1) global i32 5\n".to_owned()
        + &counter("one", 0)
        + &counter("two", 300);
    // The second is given the first's name once it is clear of numbers.
    for private in [private.clone(), private.replace("@count", "@count.1")] {
        sandbox.assemble("a", AMDGPU, &private);
        for linkage in ["", "weak"] {
            compile(
                &sandbox,
                "b",
                "gfx90a",
                &format!("@count = {linkage} addrspace(1) global i32 9\n{}", counter("theirs", 0)),
            );
            assert_has(&sandbox.linker("a.ll b.o -v -o out").logs(), &["compiling 2 unit(s)"]);
            assert_eq!(["one", "two", "theirs"].map(|kernel| run(&sandbox, kernel, 1)), [5, 5, 9]);
        }
    }
}

#[test]
fn a_weak_reference_in_machine_code_is_null_or_finds_its_definition() {
    let sandbox = Sandbox::new();
    let code = "%is_there = icmp ne ptr @hook, null\nbr i1 %is_there, label %call, label %end
        call:\n%z = call i32 @hook(i32 %x)\nstore i32 %z, ptr %p\nret void
        end:\n%pointer = load volatile i64, ptr addrspace(1) @table\n%y = trunc i64 %pointer to i32";
    let declarations = "declare extern_weak i32 @hook(i32)\n@maybe = extern_weak addrspace(1) global i32
        @table = internal addrspace(1) global ptr addrspace(1) @maybe\n";
    compile(&sandbox, "a", "gfx90a", &(kernel("k", code) + declarations));
    assert_lacks(&sandbox.link("a.o"), &["hook", "maybe"]);
    assert_eq!(run(&sandbox, "k", 7), 0);
    sandbox.assemble("b", AMDGPU, "define i32 @hook(i32 %x) {\n%y = add i32 %x, 1\nret i32 %y\n}");
    sandbox.link("a.o b.ll");
    assert_eq!(run(&sandbox, "k", 7), 8);
}

#[test]
fn constructors_run_once_though_both_hip_and_the_host_launch_their_kernel() {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(repository("fixtures/cases/amd-constructor/a.ll")).unwrap();
    sandbox.write("a.ll", source.replace("%old = load", "%old = load volatile"));
    for (toolchain, level) in toolchains_and_levels() {
        for (option, launches) in [("", 0), ("--init-kernel start", 1)] {
            toolchain.linker(&sandbox, &format!("a.ll -a gfx90a {option} {level} -o out")).succeeds();
            let (mut device, mut runs) = (amdgpu::load(&sandbox.path("out")), [0; 8]);
            let one_thread = Launch::linear(1, 1);
            for _ in 0..launches {
                device.launch("start", &one_thread, &mut []).unwrap();
            }
            device.launch("read_it", &one_thread, &mut [Argument::Buffer(&mut runs)]).unwrap();
            assert_eq!(u64::from_le_bytes(runs), 1);
        }
    }
}

/// The inputs' own allocator hands out the kernel's buffer, so that the test sees what the host would read.
#[test]
fn each_printf_writes_the_number_of_its_own_format() {
    let sandbox = Sandbox::new();
    let printer = |name: &str, store: &str| {
        format!(
            "declare ptr addrspace(1) @__printf_alloc(i32)\n@buffer = external addrspace(1) global ptr addrspace(1)
            define KERNEL void @{name}(ptr addrspace(1) %p) {{\nstore ptr addrspace(1) %p, ptr addrspace(1) @buffer
            %b = call ptr addrspace(1) @__printf_alloc(i32 8)\nstore {store}, ptr addrspace(1) %b, align 4\nret void\n}}
            !llvm.printf.fmts = !{{!0, !1}}\n!0 = !{{!\"1:0:common\"}}\n!1 = !{{!\"2:1:4:from {name}\"}}"
        )
    };
    let allocator = "@buffer = addrspace(1) global ptr addrspace(1) null\ndefine ptr addrspace(1) @__printf_alloc(i32 %n) {
        %b = load ptr addrspace(1), ptr addrspace(1) @buffer\nret ptr addrspace(1) %b\n}";
    sandbox.assemble("allocator", AMDGPU, allocator);
    compile(&sandbox, "a", "gfx90a", &printer("a", "<2 x i32> <i32 2, i32 77>"));
    sandbox.assemble("b", AMDGPU, &printer("b", "<2 x i32> <i32 2, i32 77>"));
    sandbox.assemble("c", AMDGPU, &printer("c", &format!("i64 {}", 77u64 << 32 | 2)));
    for (toolchain, level) in toolchains_and_levels() {
        let first = if level == "-O0" { "a.ll" } else { "a.o" };
        toolchain
            .linker(&sandbox, &format!("{first} b.ll c.ll allocator.ll -a gfx90a {level} -o out"))
            .succeeds();
        let (text, mut device) =
            (output::check(&sandbox.path("out")).text, amdgpu::load(&sandbox.path("out")));
        for kernel in ["a", "b", "c"] {
            let mut record = [0; 8];
            device.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(&mut record)]).unwrap();
            assert_eq!((record[4], text.matches(&format!("'{}:", record[0])).count()), (77, 1), "{text}");
            assert_has(&text, &[&format!("'{}:1:4:from {kernel}'", record[0])]);
        }
    }
}

#[test]
fn machine_code_from_rustc_gets_a_warning() {
    let sandbox = Sandbox::new();
    let source = repository("fixtures/amdgpu/table.rs");
    for toolchain in Toolchain::all_for_amdgpu().into_iter().filter(|toolchain| toolchain.llvm < 23) {
        let mut rustc = toolchain.rustc(&source, &sandbox.path("table.o"), &[]);
        rustc.args(["-O", "-Clinker-plugin-lto=no", "-Clto", "--emit=obj"]).succeeds();
        let warning = toolchain.linker(&sandbox, "table.o -o out").logs();
        assert_has(&warning, &["warning: table.o is machine code from rustc 1.", "-Clinker-plugin-lto"]);

        let (mut words, [count, which]) =
            ([3u32, 2047, 3].map(u32::to_le_bytes).concat(), [3u64, 0].map(u64::to_le_bytes));
        let arguments = &mut [Argument::Buffer(&mut words), Argument::Value(&count), Argument::Value(&which)];
        amdgpu::load(&sandbox.path("out")).launch("k", &Launch::linear(1, 1), arguments).unwrap();
        assert_eq!(words[0], 2);
    }
}
