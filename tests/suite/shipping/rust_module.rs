//! `--rust-module`, compiled into small host programs.

use crate::support::rust::Rust;
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, isolated, tool};
use std::process::Command;

const KERNELS: &str = r#"
@LIMIT = addrspace(1) externally_initialized global [3 x i32] zeroinitializer
define KERNEL void @scale(i8 %tag, ptr %p, float %by, i64 %n) BOUNDS { ret void }
define KERNEL void @by_value(i32 %n, ptr BY_VALUE({ i64, i32 }) align 8 %pair) { ret void }
define KERNEL void @type() { ret void }
define KERNEL void @self() { ret void }
define KERNEL void @"a$b"() { ret void }
define KERNEL void @a_b(i16 %n) { ret void }
define KERNEL void @core() { ret void }
define KERNEL void @uneven(UNEVEN) { ret void }
"#;

/// Writes `k.rs` for both vendors. They disagree on the kernel `uneven`.
fn with_module(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let nvidia = KERNELS.replace("BOUNDS", r#""nvvm.maxntid"="64,4""#).replace("BY_VALUE", "byval");
    sandbox.assemble("nvidia", NVPTX, &nvidia.replace("UNEVEN", "i64 %both"));
    let amd = KERNELS.replace("BOUNDS", r#""amdgpu-flat-work-group-size"="1,128""#);
    let amd = amd.replace("BY_VALUE", "addrspace(4) byref").replace("UNEVEN", "i32 %one, i32 %other");
    sandbox.assemble("amd", AMDGPU, &amd);
    sandbox.linker("nvidia.bc -a sm_75,sm_80,sm_90a,sm_100f,sm_120 --no-cubins -o nvidia").succeeds();
    sandbox.linker("amd.bc -a gfx90a:xnack+,gfx1100,gfx11-generic -o amd").succeeds();
    assert_eq!(sandbox.linker(&format!("nvidia amd --rust-module k.rs {options}")).logs(), "");
    sandbox
}

fn rustc(sandbox: &Sandbox, body: &str) -> Command {
    let source = format!("mod gpu {{ include!(\"k.rs\"); }}\nfn main() {{\n{body}\n}}");
    sandbox.write("main.rs", source);
    let mut rustc = Rust::DEFAULT.command("rustc");
    rustc.env_remove("RUSTC_BOOTSTRAP").current_dir(sandbox.path("")).args([
        "--edition=2021",
        "-Dwarnings",
        "main.rs",
    ]);
    rustc
}

fn printed_by(sandbox: &Sandbox, body: &str) -> String {
    rustc(sandbox, body).succeeds();
    isolated(sandbox.path("main")).succeeds()
}

/// Each device's images, best first.
fn choices(sandbox: &Sandbox, devices: &[&str]) -> Vec<String> {
    let body = format!(
        r#"for device in {devices:?} {{
            let names: Vec<_> = gpu::images_for(device).map(|image| format!("{{:?}} {{}}", image.format, image.gpu)).collect();
            println!("{{}}", names.join(", "));
        }}
        for image in gpu::IMAGES {{
            match image.format {{
                gpu::Format::Ptx => assert!(std::ffi::CStr::from_bytes_with_nul(image.bytes).is_ok()),
                _ => assert!(image.bytes.starts_with(b"\x7fELF") && image.bytes.as_ptr() as usize % 64 == 0),
            }}
        }}"#
    );
    printed_by(sandbox, &body).lines().map(str::to_owned).collect()
}

#[test]
fn each_device_gets_its_best_image_first() {
    let expected = [
        ("sm_70", ""),
        ("sm_75", "Cubin sm_75, Ptx sm_75"),
        ("sm_86", "Cubin sm_80, Ptx sm_75"),
        ("sm_87", "Ptx sm_75"),
        ("sm_90", "Cubin sm_90a, Ptx sm_90a, Ptx sm_75"),
        ("sm_103", "Cubin sm_100f, Ptx sm_100f, Ptx sm_75"),
        ("sm_110", "Ptx sm_75"),
        ("sm_130", "Ptx sm_120, Ptx sm_75"),
        ("gfx90a:sramecc+:xnack+", "CodeObject gfx90a:xnack+"),
        ("gfx90a:sramecc+:xnack-", ""),
        ("gfx1100", "CodeObject gfx1100, CodeObject gfx11-generic"),
        ("gfx1151", "CodeObject gfx11-generic"),
        ("gfx1200", ""),
    ];
    assert_eq!(choices(&with_module(""), &expected.map(|row| row.0)), expected.map(|row| row.1));
    assert_eq!(choices(&with_module("--no-cubins"), &["sm_86"]), ["Ptx sm_80, Ptx sm_75"]);
}

#[test]
fn a_launch_compiles_only_with_the_right_layout() {
    let sandbox = with_module("--no-cubins");
    let body = r#"
        #[derive(Clone, Copy)] #[repr(C)] struct Pair(u64, u32);
        let by = 0.5f32;
        let launch = gpu::kernels::scale(&1u8, &0u64, &by, &9usize);
        assert_eq!(launch.arguments[2], (&raw const by).cast_mut().cast());
        let offsets: Vec<_> = launch.kernel.parameters.iter().map(|parameter| parameter.offset).collect();
        println!("{offsets:?} {} {}", launch.kernel.max_threads, launch.kernel.accepts([64, 4, 1]));
        println!("{:?}", gpu::kernels::by_value(&1u32, &Pair(1, 2)).kernel.parameters[1]);
        use gpu::kernels::{a_b, a_b_, core, r#type, self__};
        println!("{:?}", [a_b(&1u16).kernel, a_b_().kernel, core().kernel, r#type().kernel, self__().kernel].map(|kernel| kernel.name));
        println!("{:?} {}", gpu::statics::LIMIT::<[u32; 3]>().c_name, gpu::STATICS.len());"#;
    let expected = [
        "[0, 8, 16, 24] 128 false",
        "Parameter { offset: 8, size: 16 }",
        r#"["a_b", "a$b", "core", "type", "self"]"#,
        r#""LIMIT" 1"#,
    ];
    assert_eq!(printed_by(&sandbox, body).lines().collect::<Vec<_>>(), expected);
    for (wrong, complaint) in [
        ("kernels::scale(&1u8, &0u64, &0f32)", "takes 4 arguments"),
        ("kernels::scale(&1u8, &0u64, &0f64, &0u64)", "argument 3 of `scale` must have 4 bytes"),
        ("kernels::by_value(&1u32, &[0u32; 4])", "argument 2 of `by_value` lies at offset 8"),
        ("kernels::uneven(&1u32, &1u32)", "the GPUs do not agree"),
        ("statics::LIMIT::<u64>()", "`LIMIT` has 12 bytes"),
    ] {
        rustc(&sandbox, &format!("gpu::{wrong};")).is_refused(&[complaint]);
    }
}

#[test]
fn a_required_block_is_known_on_both_vendors() {
    for (triple, cpu, bounds) in [
        (NVPTX, "sm_80", r#""nvvm.reqntid"="8,4""#),
        (
            AMDGPU,
            "gfx90a",
            r#""amdgpu-flat-work-group-size"="32,32" !reqd_work_group_size !{i32 8, i32 4, i32 1}"#,
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.assemble("a", triple, &format!("define KERNEL void @k() {bounds} {{ ret void }}"));
        sandbox.linker(&format!("a.bc -a {cpu} --rust-module k.rs")).succeeds();
        assert_has(&sandbox.text("k.rs"), &["max_threads: 32,", "required_block: Some([8, 4, 1])"]);
    }
}

#[test]
fn signatures_need_no_ptxas_and_come_from_the_cache() {
    let sandbox = with_module("--no-cubins");
    let link = || {
        let mut linker = sandbox
            .linker("nvidia.bc -o k.ptx --rust-module k.rs --no-cubins --ptxas absent --cache-dir cache -v");
        (linker.env_remove("PTX_LINK_NO_CACHE").logs(), sandbox.text("k.rs"))
    };
    let ((first_log, first), (second_log, second)) = (link(), link());
    assert_lacks(&first_log, &["in the cache"]);
    assert_has(&second_log, &["the whole link was found in the cache"]);
    assert_has(&first, &["pub fn r#scale<"]);
    assert_eq!(first, second);
    assert_eq!(sandbox.read("k.ptx"), sandbox.read("k.rs.sm_70.ptx"));
}

#[test]
fn ptx_stands_in_where_the_toolkit_has_dropped_a_gpu() {
    let sandbox = with_module("--no-cubins");
    let mut linker = sandbox.linker("nvidia.bc -a sm_70,sm_80 --rust-module k.rs --ptxas");
    assert_has(&linker.arg(tool("cuda-13/bin/ptxas")).logs(), &["warning: sm_70 gets PTX and no cubin"]);
    assert_eq!(choices(&sandbox, &["sm_70", "sm_80"]), ["Ptx sm_70", "Cubin sm_80, Ptx sm_80, Ptx sm_70"]);
}
