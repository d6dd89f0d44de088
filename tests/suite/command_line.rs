//! The dialects, the kinds of output, and the options for finding things out.

use crate::support::rust::Rust;
use crate::support::{
    AMDGPU, LINKER, NVPTX, Run, Sandbox, assert_has, assert_lacks, output, repository, tool,
};

pub const KERNEL: &str = "declare i32 @helper(i32)\n\
    define KERNEL void @k(ptr %p, i32 %x) {\n%v = call i32 @helper(i32 %x)\nstore i32 %v, ptr %p\nret void\n}";
pub const HELPER: &str =
    "define i32 @helper(i32 %x) {\n%r = mul i32 %x, 4321\nret i32 %r\n}\ndefine void @spare() {\nret void\n}";

/// `a.bc` has a kernel that calls `helper`, which is in `b.bc` and `libb.a`.
pub fn two_files(triple: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", triple, KERNEL);
    sandbox.assemble("b", triple, HELPER);
    sandbox.run("llvm-ar-22 rc libb.a b.bc");
    sandbox
}

#[test]
fn all_dialects_give_the_same_ptx() {
    let sandbox = two_files(NVPTX);
    let plain = sandbox.link("a.bc b.bc");
    assert_has(&plain, &[".target sm_70", "4321"]);
    assert_lacks(&plain, &["spare", "helper"]);
    sandbox.write("list", "{\n  global:\n    k;\n  local:\n    *;\n};\n");
    sandbox.write("arguments", "a.bc\nlibb.a\n");
    for arguments in [
        "--export-symbol k a.bc libb.a -L . --target nvptx64-nvidia-cuda --target-cpu sm_70 -O3 --debug -O2",
        "--bitcode a.bc --rlib libb.a -L . -Olto --debug --fallback-arch sm_30 -a sm_70 -e ptx",
        "-flavor gnu --version-script=list --no-undefined-version a.bc --as-needed -L . -lb -Bdynamic --eh-frame-hdr -z noexecstack \
         -plugin-opt=O2 -plugin-opt=mcpu=sm_70 --gc-sections -shared -O1",
        "a.bc b.bc --lto",
        "a.bc b.bc -plugin LLVMgold.so --compress-debug-sections=zlib",
        "@arguments",
        "-L . -l :b.bc a.ll",
    ] {
        assert_eq!(sandbox.link(arguments), plain, "{arguments}");
    }
    assert_has(&sandbox.link("a.bc b.bc -O3 -O0"), &["call"]);
    assert_has(&sandbox.link("-flavor gnu a.bc b.bc -plugin-opt=O0 -O1"), &["call"]);
    assert_has(&sandbox.link("a.bc b.bc --fallback-arch sm_52"), &[".target sm_52"]);
    assert_has(&sandbox.link("a.bc b.bc --export-symbol spare"), &[".visible .func spare"]);
}

#[test]
fn the_gpu_comes_from_the_inputs() {
    let sandbox = two_files(AMDGPU);
    sandbox.linker("a.bc b.bc -o out").is_refused(&["AMDGPU has no default", "--target-cpu"]);
    assert_has(&sandbox.link("a.bc b.bc --target-cpu gfx90a:xnack-"), &["gfx90a:xnack-"]);
    for (triple, cpu) in [(AMDGPU, "gfx1030"), (NVPTX, "sm_86")] {
        sandbox.assemble(
            "c",
            triple,
            &format!("define KERNEL void @k() \"target-cpu\"=\"{cpu}\" {{\nret void\n}}"),
        );
        assert_has(&sandbox.link("c.bc"), &[cpu]);
    }
}

#[test]
fn each_kind_of_output() {
    let sandbox = two_files(NVPTX);
    sandbox.linker("a.bc b.bc -o k.ptx --emit llvm-ir,asm,ptx -e llvm-bc,cubin").succeeds();
    assert_eq!(output::check(&sandbox.path("k.ptx")).text, sandbox.text("k.s"));
    assert_has(&sandbox.text("k.ll"), &["define ptx_kernel void @k"]);
    assert!(sandbox.read("k.cubin").starts_with(b"\x7fELF"));
    assert_has(&sandbox.link("k.bc"), &["4321"]);
    assert_eq!(sandbox.linker("a.bc b.bc -o -").succeeds(), sandbox.text("k.ptx"));
    sandbox.linker("a.bc b.bc -o k --emit hsaco").is_refused(&["cannot emit hsaco"]);

    let sandbox = two_files(AMDGPU);
    sandbox.linker("a.bc b.bc -a gfx90a -o k.hsaco --emit hsaco,asm,obj").succeeds();
    assert_has(&sandbox.text("k.s"), &[".amdhsa_kernel k"]);
    assert_eq!(sandbox.link("k.o"), output::check(&sandbox.path("k.hsaco")).text);
    sandbox.linker("k.hsaco -o out").is_refused(&["k.hsaco", "finished code object"]);
}

#[test]
fn mistakes_are_named() {
    let sandbox = two_files(NVPTX);
    sandbox.write("out", "earlier");
    sandbox.run("cp b.bc c.bc");
    for (arguments, parts) in [
        ("a.bc absent.bc other.bc", &["absent.bc", "other.bc"][..]),
        ("a.bc -labsent", &["-labsent"]),
        ("a.bc b.bc c.bc", &["duplicate symbol `helper`", "b.bc", "c.bc"]),
        ("a.bc", &["undefined symbol `helper`"]),
        ("a.bc b.bc --export-symbol helpr", &["`helpr`", "`helper` is defined in b.bc"]),
        ("a.bc b.bc --turbo", &["--turbo"]),
        ("a.bc b.bc --version-script b.ll", &["version script", "b.ll"]),
        ("a.bc b.bc --llvm /absent/libLLVM.so", &["/absent/libLLVM.so"]),
        ("", &["no input"]),
    ] {
        sandbox.linker(arguments).args(["-o", "out"]).is_refused(parts);
        assert_eq!(sandbox.text("out"), "earlier");
    }
}

#[test]
fn at_most_twenty_problems_are_shown() {
    let sandbox = Sandbox::new();
    let [declarations, calls] = ["declare", "call"]
        .map(|verb| (0..30).map(|n| format!("{verb} void @missing{n}()\n")).collect::<String>());
    sandbox.assemble("a", NVPTX, &format!("{declarations}define KERNEL void @k() {{\n{calls}ret void\n}}"));
    let message = sandbox.linker("a.bc -o out").is_refused(&["and 10 more"]);
    assert_eq!(message.matches("error: undefined symbol").count(), 20);
}

#[cfg(not(feature = "static-llvm"))]
#[test]
fn the_first_llvm_that_fits_is_chosen() {
    let sandbox = two_files(NVPTX);
    let old = tool("rust-1.85");
    sandbox.linker("a.bc b.bc -o out").env("PTX_LINK_LLVM", &old).is_refused(&[
        "a.bc",
        "LLVM 22",
        "LLVM 19.1",
        "install",
    ]);
    let called_by_old = format!("{}/lib/rustlib/host/bin:{}", old.display(), std::env::var("PATH").unwrap());
    let log = |arguments: &str| {
        sandbox.linker(arguments).args(["-v", "-o", "out"]).env("PATH", &called_by_old).logs()
    };
    assert_has(&log("a.ll b.ll"), &["LLVM 19", "the calling toolchain's"]);
    assert_has(&log("a.bc b.bc"), &["the default rustc's"]);
    assert_has(
        &sandbox.linker("a.bc b.bc -o out").env("PATH", "").env("PTX_LINK_LOG", "info").logs(),
        &["the system's"],
    );

    sandbox.assemble("c", AMDGPU, "define KERNEL void @k() {\nret void\n}");
    assert_has(&log("c.ll -a gfx90a"), &["the default rustc's"]);
    sandbox.linker("c.ll -a gfx90a -o out --llvm").arg(old).is_refused(&["no AMDGPU back end"]);
}

#[test]
fn device_libraries_are_found_only_when_needed() {
    let sandbox = two_files(NVPTX);
    assert_lacks(&sandbox.linker("a.bc b.bc -o out -v --libdevice absent").logs(), &["libdevice"]);
    sandbox.assemble("c", NVPTX, "define KERNEL void @k(ptr %p, float %x) {\n%y = call float @llvm.exp.f32(float %x)\nstore float %y, ptr %p\nret void\n}");
    let link = || {
        let mut linker = sandbox.linker("c.bc -o out -v");
        linker.env_remove("CUDA_PATH");
        linker
    };
    for variable in ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"] {
        assert_has(&link().env(variable, tool("cuda")).logs(), &["libdevice.10.bc", variable]);
    }
    let path = format!("{}:{}", tool("cuda/bin").display(), std::env::var("PATH").unwrap());
    assert_has(&link().env("PATH", path).logs(), &["beside ptxas"]);
    let found = sandbox.text("out");
    assert_lacks(&found, &["__nv_sin"]);
    link().arg("--no-device-libs").arg(tool("cuda/nvvm/libdevice/libdevice.10.bc")).succeeds();
    assert_eq!(sandbox.text("out"), found);
    link().arg("--no-device-libs").is_refused(&["`expf`", "kernel `k`", "cuda-nvvm-impl"]);
    link().args(["--libdevice", "absent"]).is_refused(&["--libdevice absent"]);
}

#[test]
fn a_link_can_be_explained() {
    let sandbox = two_files(NVPTX);
    let answers = sandbox.linker("a.bc libb.a -o out --why-live helper --why-live spare --save-temps --time-trace trace --dependency-file deps").succeeds();
    assert_has(
        &answers,
        &["`helper` is kept by kernel `k` -> `helper` (libb.a(b.bc))", "`spare` is not kept"],
    );
    assert_has(&sandbox.text("out.1-linked.ll"), &["define internal i32 @helper"]);
    assert_lacks(&sandbox.text("out.3-optimized.0.ll"), &["@helper"]);
    assert_eq!(sandbox.text("deps"), "out: \\\n  a.bc \\\n  libb.a\n\na.bc:\n\nlibb.a:\n");
    let trace: serde_json::Value = serde_json::from_slice(&sandbox.read("trace")).unwrap();
    assert!(
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["name"] == "`k`" && event["dur"].is_u64())
    );
    assert_has(
        &sandbox.linker("a.bc b.bc -o out --time").logs(),
        &["resolve and link", "slowest kernels", "`k`"],
    );
    assert_has(&sandbox.link("a.bc b.bc --llvm-arg -inline-threshold=-100000"), &["call"]);
}

#[test]
fn make_reads_the_dependency_file() {
    let sandbox = two_files(NVPTX);
    let odd = "my #1 $x.bc";
    sandbox.write(odd, sandbox.read("b.bc"));
    sandbox.linker("a.bc -o out --dependency-file deps").arg(odd).succeeds();
    sandbox.write("Makefile", "out:\n\ttrue\ninclude deps\n");
    let is_current = || sandbox.command("make", "-q out").finish().status.success();
    assert!(is_current());
    sandbox.command("touch", "-d tomorrow").arg(odd).succeeds();
    assert!(!is_current());
}

#[test]
fn a_reproduction_gives_the_same_bytes_elsewhere() {
    let (sandbox, elsewhere) = (two_files(NVPTX), Sandbox::new());
    sandbox.run("llvm-ar-22 rcT thin.a b.bc");
    sandbox.write("list", "{ global: spare; };");
    let mut linker =
        sandbox.linker("a.bc thin.a -o out.ptx -a sm_80 -Os --fma --version-script list --reproduce");
    linker.arg(elsewhere.path("bug.tar")).arg(repository("fixtures/cases/math-sin/every.ll")).succeeds();
    let expected = sandbox.read("out.ptx");
    drop(sandbox);
    elsewhere.run("tar xf bug.tar");
    elsewhere.linker("@arguments").current_dir(elsewhere.path("bug")).env_remove("CUDA_PATH").succeeds();
    assert!(elsewhere.read("bug/out.ptx") == expected);
}

#[test]
fn it_describes_itself() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.linker("--version").succeeds(), format!("ptx-link {}\n", env!("CARGO_PKG_VERSION")));
    assert_has(&sandbox.linker("--completions bash").succeeds(), &["--target-cpu"]);
    assert_has(&sandbox.linker("--man").succeeds(), &[".TH ptx-link", "target\\-cpu"]);
    let help = sandbox.linker("--help").succeeds();
    assert_has(&help, &["Examples:", "-Clinker-plugin-lto"]);
    let manual = std::fs::read_to_string(repository("docs/options.md")).unwrap();
    assert_has(
        &manual,
        &help
            .split([' ', ',', '[', ']', '.', '\n', ';'])
            .filter(|word| word.starts_with("--"))
            .collect::<Vec<_>>(),
    );

    assert_has(
        &sandbox.linker("--doctor").succeeds(),
        &["LLVM for NVPTX", "rust-lld", "libdevice.10.bc (from CUDA_PATH)", "rust-src"],
    );
    assert_has(
        &sandbox.linker("--doctor --no-device-libs").succeeds(),
        &["missing libdevice", "install libdevice"],
    );
    assert_has(&sandbox.linker("--color always").is_refused(&[]), &["\x1b["]);
    assert_lacks(&sandbox.linker("").is_refused(&[]), &["\x1b["]);
}

#[test]
fn a_terminal_gets_colour_and_progress() {
    let sandbox = Sandbox::new();
    let on_terminal = |line: String| {
        let mut script = sandbox.command("script", "-qec");
        script.args([&line, "/dev/null"]).env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CI");
        crate::support::text(&script.finish().stdout)
    };
    assert_has(&on_terminal(format!("'{LINKER}'")), &["\x1b["]);
    assert_lacks(&on_terminal(format!("NO_COLOR=1 '{LINKER}'")), &["\x1b["]);
    // The input comes late, so that the link has run for a second when it starts to compile.
    sandbox.write("a.ll", crate::units::many_kernels(NVPTX, 4000));
    assert_has(&on_terminal(format!("(sleep 1.2; cat a.ll) | '{LINKER}' - -o out")), &["of 4000 kernels"]);
}

#[test]
fn the_report_has_each_kernels_costs() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/costs.rs"));
    for cpu in ["sm_80", "gfx90a"] {
        let link = |arguments: &[&str]| {
            let mut rustc = Rust::DEFAULT.rustc(&source, cpu, &sandbox.path("out"), arguments);
            rustc.current_dir(sandbox.path("")).arg("-O");
            rustc
        };
        link(&["--report-file=report", "--verify"]).succeeds();
        let report: serde_json::Value = serde_json::from_slice(&sandbox.read("report")).unwrap();
        let kernel = |name: &str| {
            report["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == name).unwrap()
        };
        let lean = kernel("lean");
        assert_eq!(
            lean["parameters"],
            serde_json::json!([{"size": 8, "alignment": 8}, {"size": 2, "alignment": 2}])
        );
        assert!(lean["registers"].as_u64() > Some(0) && lean["code_bytes"].as_u64() > Some(0));
        assert_eq!(
            ["stack_bytes", "spill_bytes", "shared_bytes"].map(|key| lean[key].as_u64()),
            [Some(0); 3]
        );
        assert_eq!(["can_recurse", "can_panic", "uses_f64"].map(|key| lean[key].as_bool()), [Some(false); 3]);
        assert!(
            kernel("scratch")["stack_bytes"].as_u64() >= Some(4000) && kernel("scratch")["can_panic"] == true
        );
        assert!(kernel("tiled")["shared_bytes"] == 256 && kernel("descend")["can_recurse"] == true);
        assert!(kernel("hoard")["spill_bytes"].as_u64() > Some(0));
        let parts = [
            "kernel `hoard` spills",
            "kernel `scratch` uses",
            "`precise` computes in f64",
            "through kernel `precise`",
        ];
        let message = link(&["--deny=spills,stack,f64"]).is_refused(&parts);
        assert_lacks(&message, &["`lean`"]);
        // For AMDGPU, rustc has already inlined everything.
        assert_eq!(message.contains("`precise` -> `costs::halve`"), cpu == "sm_80");
    }
    let sandbox = two_files(NVPTX);
    assert_has(&sandbox.linker("a.bc b.bc -o out --report").succeeds(), &["registers", "8/8 4/4"]);
    let without_ptxas = sandbox.linker("a.bc b.bc -o out --report=json").env_remove("CUDA_PATH").succeeds();
    assert!(serde_json::from_str::<serde_json::Value>(&without_ptxas).unwrap()["kernels"][0]["name"] == "k");
    let stack = repository("fixtures/cases/dynamic-alloca/a.ll");
    assert_eq!(sandbox.linker("-o out --warn f64").arg(&stack).logs(), "");
    assert_has(
        &sandbox
            .linker("a.bc b.bc -o out -O0 --warn stack,panic")
            .arg(repository("fixtures/cases/unreachable-barrier/a.ll"))
            .logs(),
        &["warning: kernel `guarded` can panic"],
    );
}

#[test]
fn the_oldest_amd_gpus_link() {
    let sandbox = Sandbox::new();
    let store =
        "define KERNEL void @k(ptr addrspace(1) %p) {\nstore i32 4321, ptr addrspace(1) %p\nret void\n}";
    sandbox.assemble("a", AMDGPU, store);
    assert_has(&sandbox.linker("a.bc -a gfx600 --emit asm -o -").succeeds(), &["gfx600", "0x10e1"]);
    sandbox.linker("a.bc -a gfx600 -o out").succeeds();
    assert_has(&sandbox.run("llvm-nm-22 -D out"), &["k.kd"]);
}

#[test]
fn options_that_would_leave_no_kernel_are_refused() {
    let sandbox = two_files(AMDGPU);
    let link = |arguments: &str| sandbox.linker(&format!("a.bc b.bc -a gfx90a -o out {arguments}"));
    link("--llvm-arg=--version").is_refused(&["nothing was linked"]);
    link("--target-feature +wavefrontsize32 --emit obj").is_refused(&["gfx90a has no wavefronts of 32"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn passes_can_be_listed_skipped_timed_and_dumped() {
    let sandbox = two_files(NVPTX);
    let table = sandbox.linker("--list-passes").succeeds();
    let row = table.lines().find(|line| line.contains(" optimize-nvptx ")).unwrap();
    assert_has(&table, &["workaround", "llvm#"]);
    assert_lacks(&sandbox.link("a.bc b.bc --save-temps --time-trace trace"), &["call"]);
    let number = row.split_whitespace().next().unwrap();
    assert_lacks(&sandbox.text(&format!("out.pass-{number:0>3}-optimize-nvptx.0.ll")), &["@helper"]);
    assert_has(&sandbox.text("trace"), &["\"optimize-nvptx\"", "\"retarget\""]);
    assert_has(&sandbox.link("a.bc b.bc --skip-pass optimize-nvptx"), &["call"]);
    sandbox.linker("a.bc b.bc -o out --skip-pass optimise-nvptx").is_refused(&["`optimize-nvptx`"]);
}
