//! Large unoptimised programs, which are divided by function.

use crate::support::rust::Rust;
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, output, tool};
use crate::units::{cached, compiled_units};
use emulator::{Argument, Launch};

const LINKS: u32 = 60;

/// `first` and `second` call through a chain of functions, which count the calls. `edited` is what one of those adds.
fn program(sandbox: &Sandbox, triple: &str, edited: u32, dead_call: bool) {
    // Enough for several units on either back end.
    let filler = (0..if triple == AMDGPU { 200 } else { 4000 }).map(|n| format!("%f{n} = xor i32 %x, {n}\n"));
    let filler: String = filler.collect();
    let mut ir = format!(
        "@calls = internal addrspace(1) global i32 0
        @tile = internal addrspace(3) global i32 undef
        @last = internal addrspace(1) global ptr @link{LINKS}
        declare void @nowhere()
        define internal void @unreached() {{\ncall void @nowhere()\nret void\n}}
        define internal i32 @choose(i1 %is_dead, i32 %x) alwaysinline {{
          br i1 %is_dead, label %dead, label %live
        dead:\n{}br label %live
        live:\nret i32 %x\n}}
        define internal i32 @through_tile(i32 %x) {{
          store volatile i32 %x, ptr addrspace(3) @tile\n%y = load volatile i32, ptr addrspace(3) @tile\nret i32 %y\n}}
        define internal i32 @link{LINKS}(i32 %x) {{\n%n = load i32, ptr addrspace(1) @calls\n%y = add i32 %x, %n\nret i32 %y\n}}\n",
        if dead_call { "call void @unreached()\n" } else { "" }
    );
    for n in 0..LINKS {
        let next = if n + 1 < LINKS { format!("@link{}", n + 1) } else { "%last".into() };
        ir += &format!(
            "@step{n} = internal addrspace(1) global i32 {}
            define internal i32 @link{n}(i32 %x) {{\n{filler}
              %old = atomicrmw add ptr addrspace(1) @calls, i32 1 monotonic
              %step = load i32, ptr addrspace(1) @step{n}\n%last = load ptr, ptr addrspace(1) @last
              %kept = call i32 @choose(i1 false, i32 %step)\n%sum = add i32 %x, %kept
              %y = call i32 {next}(i32 %sum)\nret i32 %y\n}}\n",
            if n == 7 { edited } else { 1000 }
        );
    }
    let long = "store volatile i32 0, ptr %out\n".repeat(5100);
    // A long function that each kernel has a copy of, and one that only it calls.
    ir += &format!(
        "define internal i32 @start() {{\nret i32 5000000\n}}
        define internal i32 @copied(ptr %out) {{\n{long}%x = call i32 @start()\n%y = call i32 @through_tile(i32 %x)\nret i32 %y\n}}\n"
    );
    for (name, start, more) in [("first", 0, ""), ("second", LINKS - 2, &long)] {
        ir += &format!(
            "define KERNEL void @{name}(ptr %out) {{\n{more}%x = call i32 @copied(ptr %out)
            %y = call i32 @link{start}(i32 %x)\nstore i32 %y, ptr %out\nret void\n}}\n"
        );
    }
    sandbox.assemble("a", triple, &ir);
}

fn results(sandbox: &Sandbox) -> [u32; 2] {
    assert_eq!(output::check(&sandbox.path("out")).kernels, ["first", "second"]);
    let mut device = output::emulate(&sandbox.path("out"));
    ["first", "second"].map(|kernel| {
        let mut word = [0; 4];
        device.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(&mut word)]).unwrap();
        u32::from_le_bytes(word)
    })
}

#[test]
fn each_function_is_compiled_once_and_an_edit_recompiles_its_unit() {
    for (triple, cpu) in [(NVPTX, "sm_70"), (AMDGPU, "gfx90a"), (AMDGPU, "gfx1100")] {
        let sandbox = Sandbox::new();
        let link = || {
            compiled_units(
                &cached(&sandbox, &format!("a.bc -a {cpu} -O0 -o out --report-file report")).logs(),
            )
        };
        program(&sandbox, triple, 1000, false);
        assert!(link() > 3, "{cpu}");
        program(&sandbox, triple, 3000, false);
        assert_eq!(link(), 1, "{cpu}");
        assert_eq!(results(&sandbox), [5_062_060, 5_002_062], "{cpu}");
        assert_eq!(sandbox.text("report").matches("\"shared_bytes\": 4").count(), 2);
    }
}

#[test]
fn a_call_that_inlining_removes_needs_no_definition() {
    for (triple, cpu) in [(NVPTX, "sm_70"), (AMDGPU, "gfx90a")] {
        let sandbox = Sandbox::new();
        program(&sandbox, triple, 1000, true);
        sandbox.linker(&format!("a.bc -a {cpu} -O0 -o out")).succeeds();
        assert_eq!(results(&sandbox), [5_060_060, 5_002_062], "{cpu}");
    }
}

#[test]
fn large_ptx_describes_the_users_variables_and_has_the_lines_of_dependencies() {
    let sandbox = Sandbox::new();
    let function = |n: u32| {
        let steps = "theirs = theirs.wrapping_mul(3) ^ 1;\n".repeat(150);
        format!("pub fn f{n}(mut theirs: u32) -> u32 {{\n{steps}theirs\n}}\n")
    };
    let source = |count: u32| {
        std::fs::create_dir_all(sandbox.path("registry/src")).unwrap();
        sandbox.write("registry/src/fetched.rs", (0..count).map(function).collect::<String>());
        let calls: String = (0..count).map(|n| format!("mine = fetched::f{n}(mine);\n")).collect();
        let prelude = "#![no_std]\n#![feature(abi_gpu_kernel)]\n#[path = \"registry/src/fetched.rs\"] mod fetched;\n\
            #[panic_handler] fn on_panic(_: &core::panic::PanicInfo) -> ! { loop {} }\nstatic mut OWN_STATIC: u32 = 9;\n";
        sandbox.write("lib.rs", format!(
            "{prelude}#[unsafe(no_mangle)] pub unsafe extern \"gpu-kernel\" fn k(out: &mut u32) {{\nlet mut mine = unsafe {{ OWN_STATIC }};\n{calls}*out = mine;\n}}"
        ));
        let arguments = ["--emit=ptx,cubin"];
        Rust::DEFAULT
            .rustc(&sandbox.path("lib.rs"), "sm_75", &sandbox.path("out.ptx"), &arguments)
            .args(["-g", "-Copt-level=0"])
            .succeeds();
        let (mut word, expected) = ([0; 4], (0..count * 150).fold(9u32, |x, _| x.wrapping_mul(3) ^ 1));
        output::emulate(&sandbox.path("out.ptx"))
            .launch("k", &Launch::linear(1, 1), &mut [Argument::Buffer(&mut word)])
            .unwrap();
        assert_eq!(word, expected.to_le_bytes());
        sandbox.command(tool("cuda/bin/ptxas"), "-arch compute_75 out.ptx").succeeds();
        sandbox.run(
            "llvm-objcopy-22 --dump-section .debug_info=info --dump-section .debug_line=lines out.cubin copy",
        );
        ["info", "lines"].map(|section| crate::support::text(&sandbox.read(section)))
    };
    let [info, lines] = source(2);
    assert_has(&info, &["mine", "OWN_STATIC", "theirs"]);
    assert_has(&lines, &["lib.rs", "fetched.rs"]);
    let [info, lines] = source(100);
    assert_has(&info, &["mine", "OWN_STATIC"]);
    assert_lacks(&info, &["theirs"]);
    assert_has(&lines, &["lib.rs", "fetched.rs"]);
}
