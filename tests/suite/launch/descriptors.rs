//! A descriptor covers all that its kernel can reach. The emulator gives a kernel no more than it declares.

use super::{compile, kernel, run, toolchains_and_levels};
use crate::support::amdgpu;
use crate::support::toolchain::Toolchain;
use crate::support::{AMDGPU, Run, Sandbox, assert_has, assert_lacks, repository};
use emulator::{Argument, Device, Launch};

const ALLOWANCE: u64 = 16 << 10;

/// The stack of a kernel in `out`, and whether it may need more.
fn stack(sandbox: &Sandbox, kernel: &str) -> (u64, bool) {
    let metadata = amdgpu::metadata(&sandbox.path("out"), kernel);
    let is_dynamic = metadata[".uses_dynamic_stack"].as_bool() == Some(true);
    (metadata[".private_segment_fixed_size"].as_u64().unwrap(), is_dynamic)
}

/// Returns `%x` plus the `%more` that `code` computes, by way of the last word of a frame of this size.
fn function(header: &str, bytes: u32, code: &str) -> String {
    format!(
        "define {header}(i32 %x) noinline {{\n%frame = alloca [{bytes} x i8], align 4, addrspace(5)
        %zero = lshr i32 %x, 31\n%offset = add i32 %zero, {}\n%at = getelementptr i8, ptr addrspace(5) %frame, i32 %offset
        store volatile i32 %x, ptr addrspace(5) %at\n{code}
        %kept = load volatile i32, ptr addrspace(5) %at\n%sum = add i32 %kept, %more\nret i32 %sum\n}}\n",
        bytes - 4
    )
}

const ADDS_ONE: &str = "%more = add i32 0, 1";

/// The kernel `k`, which calls `@f` through a pointer. The host can write that, so the call stays indirect.
fn pointer_caller() -> String {
    let call = "%f = load volatile ptr, ptr addrspace(1) @pointer\n%y = call i32 %f(i32 %x)";
    "@pointer = addrspace(1) global ptr @f\n".to_owned() + &kernel("k", call)
}

/// `@f` calls itself `%x` times, and returns the sum of 1 to `%x`.
fn recursion(frame_bytes: u32) -> String {
    let code = "%ends = icmp eq i32 %x, 0\nbr i1 %ends, label %stop, label %again\nstop:\nret i32 0
        again:\n%less = sub i32 %x, 1\n%more = call i32 @f(i32 %less)";
    function("i32 @f", frame_bytes, code) + &kernel("k", "%y = call i32 @f(i32 %x)")
}

#[test]
fn rust_calls_through_tables_and_trait_objects() {
    // Formatting is slow to compile.
    let is_chosen = |(toolchain, level): &(Toolchain, &str)| {
        *level == "-O2" || (*toolchain, *level) == (Toolchain::DEFAULT, "-O0")
    };
    for (toolchain, level) in toolchains_and_levels().into_iter().filter(is_chosen) {
        let sandbox = Sandbox::new();
        let launch = |source: &str, arguments: &mut [Argument]| {
            let source = repository(&format!("fixtures/amdgpu/{source}"));
            toolchain.rustc(&source, &sandbox.path("out"), &[level]).arg("-O").succeeds();
            amdgpu::load(&sandbox.path("out")).launch("k", &Launch::linear(1, 1), arguments).unwrap();
            stack(&sandbox, "k")
        };
        let mut words = [3u32, 2047, 3].map(u32::to_le_bytes).concat();
        let [count, which] = [3u64, 0].map(u64::to_le_bytes);
        let table = launch(
            "table.rs",
            &mut [Argument::Buffer(&mut words), Argument::Value(&count), Argument::Value(&which)],
        );
        assert!(matches!(table, (8192..8300, false)) && words[0] == 2, "{table:?} at {level}");

        let (mut text, x, i) = ([0; 14], 2.5f32.to_le_bytes(), 7u32.to_le_bytes());
        let format =
            launch("format.rs", &mut [Argument::Buffer(&mut text), Argument::Value(&x), Argument::Value(&i)]);
        assert_eq!(&text, b"item 7: 2.500\0");
        // In older releases, `write_fmt` has the signature of `fmt`, and so seems to call itself.
        assert!(toolchain.llvm < 22 || matches!(format, (..9000, false)), "{format:?} at {level}");
    }
}

#[test]
fn the_stack_is_that_of_the_deepest_chain_with_a_matching_signature() {
    let sandbox = Sandbox::new();
    let ir = [
        pointer_caller(),
        function("internal i32 @f", 3000, "%more = call i32 @leaf(i32 %x)").replace("align 4", "align 256"),
        function("private i32 @leaf", 5000, ADDS_ONE),
        "@unrelated = addrspace(1) global ptr @wide\n".into(),
        function("internal i32 @wide", 30_000, ADDS_ONE).replace("(i32 %x)", "(i32 %x, i64 %z)"),
    ];
    sandbox.assemble("a", AMDGPU, &ir.concat());
    for (toolchain, level) in toolchains_and_levels() {
        for gpu in ["gfx90a", "gfx942", "gfx1100"] {
            assert_eq!(toolchain.linker(&sandbox, &format!("a.ll -a {gpu} {level} -o out")).logs(), "");
            assert!(matches!(stack(&sandbox, "k"), (8000..9000, false)), "{:?}", stack(&sandbox, "k"));
            assert_eq!(run(&sandbox, "k", 20), 41);
        }
    }
    // The emulator has none of these.
    for gpu in ["gfx700", "gfx803", "gfx908", "gfx1030", "gfx1201", "gfx1250"] {
        sandbox.linker(&format!("a.ll -a {gpu} -o out")).succeeds();
        assert!(matches!(stack(&sandbox, "k"), (8000..9000, false)), "{gpu}: {:?}", stack(&sandbox, "k"));
    }

    let report = sandbox.linker("a.ll -a gfx90a -o out --report=json --deny recursion").succeeds();
    let (report, (bytes, _)) =
        (serde_json::from_str::<serde_json::Value>(&report).unwrap(), stack(&sandbox, "k"));
    assert_eq!(
        (&report["kernels"][0]["stack_bytes"], &report["kernels"][0]["stack_is_bounded"]),
        (&bytes.into(), &true.into())
    );
    sandbox
        .linker("a.ll -a gfx90a -o out --deny stack")
        .is_refused(&[&format!("`k` uses {bytes} bytes of stack")]);

    // What another tool finishes has the same stack.
    sandbox.linker("a.ll -a gfx90a --emit asm -o out.s").succeeds();
    sandbox
        .run("llvm-mc-22 -triple amdgcn-amd-amdhsa-unknown -mcpu gfx90a -filetype obj out.s -o from-text.o");
    sandbox.linker("a.ll -a gfx90a --emit obj -o out.o").succeeds();
    for object in ["from-text.o", "out.o"] {
        sandbox.run(&format!("ld.lld-22 -shared {object} -o out"));
        assert_eq!((stack(&sandbox, "k").0, run(&sandbox, "k", 20)), (bytes, 41));
    }
}

#[test]
fn recursion_gets_an_allowance_that_can_be_changed() {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", AMDGPU, &(recursion(16) + &kernel("plain", "%y = add i32 %x, 1")));
    for (toolchain, level) in toolchains_and_levels() {
        toolchain.linker(&sandbox, &format!("a.ll -a gfx1100 {level} -o out")).succeeds();
        assert!(matches!(stack(&sandbox, "k"), (ALLOWANCE..17_000, true)));
        assert_eq!(run(&sandbox, "k", 200), 20_100);
    }
    let report = sandbox.linker("a.ll -a gfx90a --stack-size 100000 --report -o out").succeeds();
    assert_has(&report, &["`k` can recurse, and was given 100000 bytes of stack; --stack-size"]);
    assert_lacks(&report, &["`plain` "]);
    assert_eq!([stack(&sandbox, "k"), stack(&sandbox, "plain")], [(100_000, true), (0, false)]);
    assert_eq!(run(&sandbox, "k", 1000), 500_500);
    sandbox
        .linker("a.ll -a gfx90a --stack-size 200000 -o out")
        .is_refused(&["--stack-size 200000", "131056"]);

    sandbox.assemble("large", AMDGPU, &recursion(4000));
    sandbox.link("large.ll -a gfx90a");
    assert_eq!(run(&sandbox, "k", 15), 120);
}

#[test]
fn a_chain_that_no_gpu_has_room_for_is_refused() {
    let sandbox = Sandbox::new();
    let calls = "%more = call i32 @g(i32 %x)";
    let ir = pointer_caller().replace("%y = call", "%big = alloca [70000 x i8], addrspace(5)\nstore ptr addrspace(5) %big, ptr %p\nstore volatile ptr addrspace(5) %big, ptr %p\n%y = call");
    sandbox.assemble(
        "a",
        AMDGPU,
        &(ir + &function("i32 @f", 70_000, calls) + &function("i32 @g", 16, ADDS_ONE)),
    );
    sandbox.linker("a.ll -a gfx90a -o out").is_refused(&["kernel `k` needs 140", "131056"]);
}

#[test]
fn the_stack_covers_machine_code_on_either_side() {
    let sandbox = Sandbox::new();
    for gpu in ["gfx90a", "gfx942", "gfx1100"] {
        compile(&sandbox, "caller", gpu, &(pointer_caller() + "declare i32 @f(i32)"));
        let middle = function("i32 @f", 20_000, "%more = call i32 @leaf(i32 %x)") + "declare i32 @leaf(i32)";
        compile(&sandbox, "middle", gpu, &middle);
        // Only this section shows the frame of a function that makes no call.
        compile(
            &sandbox,
            "leaf",
            &format!("{gpu} -stack-size-section"),
            &function("i32 @leaf", 30_000, ADDS_ONE),
        );
        for inputs in ["caller.ll middle.o leaf.ll", "caller.o middle.ll leaf.o", "caller.o middle.o leaf.o"]
        {
            for toolchain in Toolchain::all_for_amdgpu() {
                assert_eq!(toolchain.linker(&sandbox, &format!("{inputs} -o out")).logs(), "");
                assert!(
                    matches!(stack(&sandbox, "k"), (50_000..50_200, false)),
                    "{:?}",
                    stack(&sandbox, "k")
                );
                assert_eq!(run(&sandbox, "k", 20), 41);
            }
        }
        compile(&sandbox, "leaf", gpu, &function("i32 @leaf", 10_000, ADDS_ONE));
        let report = sandbox.linker("caller.ll middle.o leaf.o --report -o out").succeeds();
        assert_has(&report, &["`k` has a stack of unknown depth"]);
        assert_eq!(run(&sandbox, "k", 20), 41);
    }
}

#[test]
fn a_kernel_in_machine_code_gets_the_stack_of_the_definition_that_wins() {
    let sandbox = Sandbox::new();
    compile(
        &sandbox,
        "a",
        "gfx90a",
        &(kernel("k", "%y = call i32 @f(i32 %x)") + &function("weak i32 @f", 16, "%more = add i32 0, 7")),
    );
    sandbox.assemble("b", AMDGPU, &function("i32 @f", 4000, ADDS_ONE));
    sandbox.link("a.o b.ll");
    assert_eq!(run(&sandbox, "k", 20), 21);
}

/// `@f` adds one by way of a high register.
fn greedy(register: &str) -> String {
    let moves = match &register[..1] {
        "v" => format!("v_mov_b32 {register}, $1\\0Av_mov_b32 $0, {register}"),
        "a" => format!("v_accvgpr_write_b32 {register}, $1\\0Av_accvgpr_read_b32 $0, {register}"),
        _ => format!("v_readfirstlane_b32 {register}, $1\\0Av_mov_b32 $0, {register}"),
    };
    format!(
        "define i32 @f(i32 %x) \"amdgpu-flat-work-group-size\"=\"1,64\" {{
        %y = call i32 asm sideeffect \"{moves}\", \"=v,v,~{{{register}}}\"(i32 %x)\n%z = add i32 %y, 1\nret i32 %z\n}}"
    )
}

#[test]
fn a_kernel_gets_the_registers_of_code_in_other_objects() {
    let sandbox = Sandbox::new();
    let caller = pointer_caller() + "declare i32 @f(i32)";
    sandbox.assemble("a", AMDGPU, &caller);
    for (gpu, register, most_threads) in [
        ("gfx90a", "v100", 1024),
        ("gfx90a", "v200", 512),
        ("gfx942", "a50", 1024),
        ("gfx90a", "s95", 1024),
        ("gfx1100", "v250", 640),
    ] {
        compile(&sandbox, "b", gpu, &greedy(register));
        compile(&sandbox, "a", gpu, &caller);
        let with_each_llvm = Toolchain::all_for_amdgpu().into_iter().map(|toolchain| (toolchain, "a.ll b.o"));
        for (toolchain, inputs) in
            with_each_llvm.chain(["a.o b.o", "a.o b.ll"].map(|inputs| (Toolchain::DEFAULT, inputs)))
        {
            toolchain.linker(&sandbox, &format!("{inputs} -o out")).succeeds();
            assert_eq!(run(&sandbox, "k", 20), 21);
            assert_eq!(
                amdgpu::metadata(&sandbox.path("out"), "k")[".max_flat_workgroup_size"],
                most_threads.into()
            );
        }
    }
    let required = caller.replace("(ptr %p) {", "(ptr %p) !reqd_work_group_size !{i32 32, i32 32, i32 1} {");
    sandbox.assemble(
        "a",
        AMDGPU,
        &required.replace(") !reqd", ") \"amdgpu-flat-work-group-size\"=\"1024,1024\" !reqd"),
    );
    sandbox.linker("a.ll b.o -o out").is_refused(&["`k` requires workgroups of 1024 threads", "640"]);
}

/// `@NAME` returns `%x` plus one, by way of LDS.
fn with_lds(name: &str) -> String {
    format!(
        "@{name}_tile = addrspace(3) global [64 x i32] poison\ndefine i32 @{name}(i32 %x) noinline {{
        %at = getelementptr i32, ptr addrspace(3) @{name}_tile, i32 %x\nstore volatile i32 %x, ptr addrspace(3) %at
        %y = load volatile i32, ptr addrspace(3) %at\n%z = add i32 %y, 1\nret i32 %z\n}}\n"
    )
}

#[test]
fn lds_is_laid_out_for_what_machine_code_calls_back() {
    let sandbox = Sandbox::new();
    let each = "declare i32 @f(i32)\ndefine i32 @each(i32 %x) {\n%y = call i32 @f(i32 %x)\n%z = mul i32 %y, 2\nret i32 %z\n}";
    compile(&sandbox, "each", "gfx90a", each);
    let kernels = [
        kernel("k", "%y = call i32 @each(i32 %x)"),
        kernel("both", "%w = call i32 @g(i32 %x)\n%y = call i32 @each(i32 %w)"),
        kernel("plain", "%y = add i32 %x, 1"),
    ];
    sandbox.assemble(
        "a",
        AMDGPU,
        &(kernels.concat() + &with_lds("f") + &with_lds("g") + "declare i32 @each(i32)"),
    );
    for (toolchain, level) in toolchains_and_levels() {
        assert_eq!(toolchain.linker(&sandbox, &format!("a.ll each.o {level} -o out")).logs(), "");
        for (kernel, bytes, result) in [("k", 256, 42), ("both", 512, 44), ("plain", 0, 21)] {
            assert_eq!(
                amdgpu::metadata(&sandbox.path("out"), kernel)[".group_segment_fixed_size"],
                bytes.into()
            );
            assert_eq!(run(&sandbox, kernel, 20), result);
        }
    }
}

#[test]
fn lds_in_machine_code_serves_only_its_own_kernels() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "own", "gfx90a", &(with_lds("f") + &kernel("own", "%y = call i32 @f(i32 %x)")));
    sandbox.link("own.o");
    assert_eq!(run(&sandbox, "own", 20), 21);
    sandbox.assemble("a", AMDGPU, &(kernel("k", "%y = call i32 @f(i32 %x)") + "declare i32 @f(i32)"));
    sandbox.linker("a.ll own.o -o out").is_refused(&["kernel `k`", "shared memory", "`f`", "own.o"]);
}
