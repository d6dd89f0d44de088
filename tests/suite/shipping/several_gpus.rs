//! `--arch` lists, `native`, fatbins and bundles, read back with the vendors' tools.

use super::with_gpus;
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, output, repository, text, tool};
use emulator::{Argument, Launch};
use serde_json::Value;

/// A kernel `k` that stores `value`.
fn storing(value: u32, attributes: &str) -> String {
    format!("define KERNEL void @k(ptr %p) {attributes} {{\nstore i32 {value}, ptr %p\nret void\n}}")
}

fn for_cpu(cpu: &str) -> String {
    format!("\"target-cpu\"=\"{cpu}\"")
}

fn sandbox_with(triple: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", triple, &storing(7, ""));
    sandbox
}

fn stored_by(sandbox: &Sandbox, file: &str) -> u32 {
    let mut bytes = [0; 4];
    let mut device = output::emulate(&sandbox.path(file));
    device.launch("k", &Launch::linear(1, 1), &mut [Argument::Buffer(&mut bytes)]).unwrap();
    u32::from_le_bytes(bytes)
}

fn cuobjdump(sandbox: &Sandbox, arguments: &str) -> String {
    let mut cuobjdump = sandbox.command(tool("cuobjdump/bin/cuobjdump"), arguments);
    cuobjdump.env("NVDISASM_PATH", tool("cuda/bin")).succeeds()
}

/// Such as `sm_75.cubin sm_75.ptx`.
fn in_fatbin(sandbox: &Sandbox, file: &str) -> String {
    let listing = cuobjdump(sandbox, &format!("--list-elf --list-ptx {file}"));
    listing.lines().filter_map(|line| Some(&line[line.find("sm_")?..])).collect::<Vec<_>>().join(" ")
}

/// Writes each code object to a file named after its target ID, and returns those.
fn unbundle(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let bundler = format!("clang-offload-bundler-22 --type=o --input={file}");
    let mut ids = Vec::new();
    for entry in sandbox.run(&format!("{bundler} --list")).lines().filter(|entry| !entry.starts_with("host-"))
    {
        let id = entry.strip_prefix("hipv4-amdgcn-amd-amdhsa--").unwrap();
        sandbox.run(&format!("{bundler} --unbundle --targets={entry} --output={id}"));
        ids.push(id.to_owned());
    }
    ids.sort();
    ids
}

#[test]
fn a_fatbin_has_a_cubin_for_each_gpu_and_ptx_for_the_rest() {
    let sandbox = sandbox_with(NVPTX);
    assert_eq!(sandbox.linker("a.bc --arch sm_90,sm_75,sm_80,sm_75 --emit fatbin -o k").logs(), "");
    assert_eq!(in_fatbin(&sandbox, "k"), "sm_75.cubin sm_75.ptx sm_80.cubin sm_90.cubin sm_90.ptx");
    assert_has(&cuobjdump(&sandbox, "-sass -arch sm_80 k"), &["code for sm_80", "Function : k", "EXIT"]);
    assert_has(&cuobjdump(&sandbox, "-ptx k"), &[".target sm_90", ".entry k"]);

    sandbox.linker("a.bc --arch sm_75,sm_80,sm_90 -j1 -o default").succeeds();
    assert_eq!(sandbox.read("default"), sandbox.read("k"));
    sandbox.linker("a.bc --arch sm_75,sm_80 --arch sm_86 --emit fatbin -o k").succeeds();
    assert_eq!(in_fatbin(&sandbox, "k"), "sm_86.cubin sm_86.ptx");
    sandbox.linker("a.bc --arch sm_75,sm_80,sm_90 --no-cubins --ptxas absent -o k").succeeds();
    assert_eq!(in_fatbin(&sandbox, "k"), "sm_75.ptx sm_80.ptx sm_90.ptx");
    sandbox.linker("a.bc --arch sm_75,sm_80 --ptxas absent -o k").is_refused(&["ptxas", "--no-cubins"]);
}

#[test]
fn each_gpu_gets_what_a_link_of_its_own_gives() {
    for (triple, gpus, container, kind) in
        [(NVPTX, ["sm_75", "sm_90a"], "fatbin", "ptx"), (AMDGPU, ["gfx90a", "gfx1100"], "bundle", "hsaco")]
    {
        let sandbox = sandbox_with(triple);
        let list = gpus.join(",");
        sandbox.linker(&format!("a.bc -a {list} -O1 --ftz --emit {kind},{container} -o k.all")).succeeds();
        for gpu in gpus {
            sandbox.link(&format!("a.bc -a {gpu} -O1 --ftz"));
            assert_eq!(sandbox.read(format!("k.{gpu}.{kind}")), sandbox.read("out"));
        }
        let files = gpus.map(|gpu| format!("k.{gpu}.{kind}")).join(" ");
        sandbox.linker(&format!("{files} --emit {container} -o again")).succeeds();
        assert_eq!(sandbox.read("again"), sandbox.read("k.all"));
        sandbox
            .linker(&format!("{files} a.bc --emit {container} -o x"))
            .is_refused(&["a.bc", "finished code"]);
        sandbox.linker(&format!("a.bc -a {list} --emit {kind} -o x")).is_refused(&["2 GPUs", container]);
    }
}

#[test]
fn a_family_shares_one_link_unless_the_code_asks_for_its_gpu() {
    let sandbox = Sandbox::new();
    let asking = "@question = private constant [12 x i8] c\"__CUDA_ARCH\\00\"\ndeclare i32 @__nvvm_reflect(ptr)
        define KERNEL void @k(ptr %p) {\n%sm = call i32 @__nvvm_reflect(ptr @question)\nstore i32 %sm, ptr %p\nret void\n}";
    sandbox.assemble("asking", NVPTX, asking);
    let corners = repository("fixtures/cases/back-end-corners/corners.ll").display().to_string();
    for (input, shared) in [(&*corners, 2), ("asking.bc", 0)] {
        let gpus = ["sm_89", "sm_80", "sm_86", "sm_90", "sm_120", "sm_121"];
        let mut linker = sandbox.linker(&format!("-a {} -e fatbin,ptx --no-cubins -o k -v", gpus.join(",")));
        assert_eq!(linker.arg(input).logs().matches("shares the link").count(), shared);
        for gpu in gpus {
            sandbox.linker(&format!("-a {gpu} -o own")).arg(input).succeeds();
            assert!(sandbox.text(&format!("k.{gpu}.ptx")) == sandbox.text("own"), "{input} for {gpu}");
        }
    }
    sandbox.linker("-a sm_80,sm_81 -o x").arg(corners).is_refused(&["unknown GPU `sm_81`"]);
}

/// `fatbinary` strips PTX of its comments, so PTX is given to both as it leaves it.
#[test]
fn a_fatbin_is_what_nvidias_tool_writes() {
    let sandbox = sandbox_with(NVPTX);
    for toolkit in ["cuda", "cuda-13"] {
        for sm in ["75", "90a", "100f", "120"] {
            let fatbinary = |images: &str| {
                let arguments = format!("--create theirs --64 --compress=false {images}");
                sandbox.command(tool(&format!("{toolkit}/bin/fatbinary")), &arguments).succeeds();
                sandbox.read("theirs")
            };
            let ptxas = tool(&format!("{toolkit}/bin/ptxas"));
            sandbox.linker(&format!("a.bc -a sm_{sm} -o k.ptx")).succeeds();
            let ptx = format!("--image3=kind=ptx,sm={sm},file=k.ptx");
            let stripped = text(&fatbinary(&ptx)[96..]);
            sandbox.write("k.ptx", stripped.trim_end_matches('\0'));
            sandbox.linker("k.ptx --emit fatbin -o ours --ptxas").arg(&ptxas).succeeds();
            let extracted = cuobjdump(&sandbox, "--extract-elf all ours");
            let cubin =
                format!("--image3=kind=elf,sm={sm},file={}", extracted.split(' ').next_back().unwrap());
            assert!(sandbox.read("ours") == fatbinary(&format!("{cubin} {ptx}")), "{toolkit}, sm_{sm}");
        }
    }
}

#[test]
fn bitcode_that_names_no_gpu_serves_all() {
    let sandbox = sandbox_with(AMDGPU);
    assert_eq!(sandbox.linker("a.bc -a gfx90a:xnack+,gfx90a:xnack-,gfx1100 --emit bundle -o k").logs(), "");
    let ids = unbundle(&sandbox, "k");
    assert_eq!(ids, ["gfx1100", "gfx90a:xnack+", "gfx90a:xnack-"]);
    for id in ids {
        assert_has(&output::check(&sandbox.path(&id)).text, &[&id]);
        assert_eq!(stored_by(&sandbox, &id), 7);
    }
    sandbox.linker("a.bc -a gfx90a,gfx90a:xnack+ -o x").is_refused(&["serve the same GPU"]);
    sandbox.linker("a.bc -a gfx90a,sm_80 -o x").is_refused(&["sm_80", "each vendor"]);
    sandbox.linker("a.bc -a gfx90a, -o x").is_refused(&["empty name"]);
    sandbox.linker("a.bc -a gfx90a --emit fatbin -o x").is_refused(&["--emit bundle"]);
}

#[test]
fn a_bundle_is_made_from_each_gpus_own_inputs() {
    let sandbox = Sandbox::new();
    sandbox.assemble("kernel", AMDGPU, "declare i32 @f()\ndefine KERNEL void @k(ptr %p) {\n%v = call i32 @f()\nstore i32 %v, ptr %p\nret void\n}");
    for (name, cpu, value) in [("old", "gfx90a", 90), ("new", "gfx1100", 1100)] {
        sandbox.assemble(name, AMDGPU, &format!("define i32 @f() {} {{\nret i32 {value}\n}}", for_cpu(cpu)));
    }
    sandbox.run("llvm-ar-22 rcs both.a old.bc new.bc");
    sandbox.run("llc-22 -filetype=obj -mcpu=gfx1100 new.bc -o new.o");
    for inputs in
        ["old.bc new.ll -a gfx1100,gfx90a", "old.bc new.bc", "both.a -a gfx90a,gfx1100", "old.bc new.o"]
    {
        sandbox.linker(&format!("kernel.bc {inputs} --emit bundle -o k")).succeeds();
        assert_eq!(unbundle(&sandbox, "k"), ["gfx1100", "gfx90a"], "{inputs}");
        assert_eq!(["gfx90a", "gfx1100"].map(|id| stored_by(&sandbox, id)), [90, 1100], "{inputs}");
    }
    sandbox
        .linker("kernel.bc old.bc -a gfx90a,gfx1100 -o x")
        .is_refused(&["no input was compiled for gfx1100"]);
    sandbox.linker("kernel.bc old.bc new.bc -a gfx90a,gfx942 -o x").is_refused(&["gfx942"]);
}

#[test]
fn an_nvidia_gpu_takes_the_newest_input_that_suits_it() {
    let sandbox = Sandbox::new();
    for sm in [75, 90] {
        sandbox.assemble(&format!("for{sm}"), NVPTX, &storing(sm, &for_cpu(&format!("sm_{sm}"))));
    }
    sandbox.assemble("common", NVPTX, &storing(1, &for_cpu("sm_75")).replace("@k", "@other"));
    sandbox.linker("for90.bc common.bc for75.bc -a sm_75,sm_86,sm_90,sm_100 -e fatbin,ptx -o k").succeeds();
    for (gpu, value) in [("sm_75", 75), ("sm_86", 75), ("sm_90", 90), ("sm_100", 90)] {
        assert_eq!(stored_by(&sandbox, &format!("k.{gpu}.ptx")), value);
        assert_has(&sandbox.text(&format!("k.{gpu}.ptx")), &[".entry other"]);
    }
}

#[test]
fn native_means_this_machines_gpus() {
    let (nvidia, amd) = (sandbox_with(NVPTX), sandbox_with(AMDGPU));
    let machine = "sm_86,gfx90a:sramecc+:xnack-,sm_90,sm_86,gfx1100";
    assert_eq!(
        with_gpus(nvidia.linker("--list-gpus"), machine).succeeds(),
        "sm_86\nsm_90\ngfx90a\ngfx1100\n"
    );
    with_gpus(nvidia.linker("a.bc -a native,sm_75 --no-cubins -o k"), machine).succeeds();
    assert_eq!(in_fatbin(&nvidia, "k"), "sm_75.ptx sm_86.ptx sm_90.ptx");
    with_gpus(nvidia.linker("a.bc -a native -o k"), "sm_89").succeeds();
    assert_has(&nvidia.text("k"), &["\n.target sm_89"]);
    with_gpus(amd.linker("a.bc -a native -o k"), machine).succeeds();
    assert_eq!(unbundle(&amd, "k"), ["gfx1100", "gfx90a"]);
    with_gpus(amd.linker("a.bc -a native -o k"), "sm_86").is_refused(&[
        "`native`",
        "none was found",
        "gfx90a",
    ]);
    with_gpus(amd.linker("--list-gpus"), "").is_refused(&["cuInit", "hipGetDeviceCount"]);
}

#[test]
fn each_gpu_is_reported_on() {
    let sandbox = sandbox_with(NVPTX);
    let options = "--report --report-file r.json --time-trace trace --save-temps --why-live k";
    let table = sandbox.linker(&format!("a.bc -a sm_75,sm_90 -o k.fatbin {options}")).succeeds();
    assert_has(&table, &["sm_75:\nkernel ", "sm_90:\nkernel "]);
    let report: Value = serde_json::from_str(&sandbox.text("r.json")).unwrap();
    assert_eq!(
        [&report["cpu"], &report["gpus"][0]["cpu"], &report["gpus"][1]["cpu"]],
        ["sm_75", "sm_75", "sm_90"]
    );
    assert!(report["gpus"][1]["kernels"][0]["registers"].as_u64() > Some(0));
    assert_has(&sandbox.text("trace"), &["\"pid\":3", "generate code"]);
    assert_has(
        &sandbox.file_names().join(" "),
        &["k.sm_75.fatbin.1-linked.ll", "k.sm_90.fatbin.1-linked.ll"],
    );
}

#[test]
fn a_failure_names_its_gpus_once_and_writes_nothing() {
    let sandbox = sandbox_with(NVPTX);
    sandbox.write("k", "as it was");
    let message =
        sandbox.linker("a.bc -a sm_75,sm_999 -o k").is_refused(&["unknown GPU", "cannot link for sm_999"]);
    assert_lacks(&message, &["sm_75:"]);
    sandbox.assemble(
        "b",
        NVPTX,
        "declare void @absent()\ndefine KERNEL void @b() {\ncall void @absent()\nret void\n}",
    );
    let message = sandbox.linker("b.bc -a sm_75,sm_80,sm_90 -o k").is_refused(&["sm_75, sm_80, sm_90"]);
    assert_eq!(message.matches("error:").count(), 2, "{message}");
    assert_eq!(sandbox.text("k"), "as it was");
}

#[test]
fn a_list_works_with_streams_the_cache_and_reproduce() {
    let sandbox = Sandbox::new();
    let sine = "define KERNEL void @k(ptr %p, float %x) {\n%y = call float @llvm.sin.f32(float %x)\nstore float %y, ptr %p\nret void\n}";
    sandbox.assemble("a", NVPTX, sine);
    let cached = || {
        let mut linker = sandbox
            .linker("a.bc -a sm_75,sm_90 -o k -v --cache-dir cache --reproduce r.tar --dependency-file d");
        linker.env_remove("PTX_LINK_NO_CACHE").logs()
    };
    assert_lacks(&cached(), &["found in the cache"]);
    assert_has(
        &cached(),
        &["whole link was found in the cache", "cubin for sm_75 was found", "cubin for sm_90 was found"],
    );
    assert_has(&sandbox.text("d"), &["libdevice.10.bc"]);
    sandbox.run("tar xf r.tar");
    sandbox.linker("@arguments").current_dir(sandbox.path("r")).succeeds();
    assert_eq!(sandbox.read("r/k"), sandbox.read("k"));

    let input = std::fs::File::open(sandbox.path("a.bc")).unwrap();
    assert_eq!(sandbox.linker("- -a sm_75,sm_90 -o -").stdin(input).finish().stdout, sandbox.read("k"));
}

#[test]
fn a_list_stays_within_the_jobserver() {
    let sandbox = sandbox_with(NVPTX);
    for tokens in [0, 2] {
        let (client, mut linker) = (jobserver::Client::new(tokens).unwrap(), sandbox.linker("a.bc -o k -j8"));
        client.configure(linker.args(["-a", "sm_75,sm_80,sm_90,sm_100", "--time-trace", "trace"]));
        linker.succeeds();
        assert_eq!(client.available().unwrap(), tokens);
        let trace: Value = serde_json::from_str(&sandbox.text("trace")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let links = events.filter(|event| event["name"].as_str().unwrap().starts_with("sm_"));
        let spans: Vec<_> = links.map(|link| ["ts", "dur"].map(|key| link[key].as_u64().unwrap())).collect();
        let at_once =
            |time| spans.iter().filter(|[start, length]| (*start..start + length).contains(&time)).count();
        assert_eq!(spans.len(), 4);
        assert!(spans.iter().all(|[start, _]| at_once(*start) <= tokens + 1));
    }
}
