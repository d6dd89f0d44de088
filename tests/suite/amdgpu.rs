//! Runs finished AMDGPU code objects in the emulator, against plain Rust, and tests the emulator.

use crate::support::amdgpu::{self, run_records};
use crate::support::cpu::{self, RECORD_BYTES};
use crate::support::{AMDGPU, Run, Sandbox, assert_has, output, repository};
use emulator::{Argument, Device, Launch};
use std::path::Path;

/// How far library math may be from the host's, in units in the last place.
const MOST_ULPS: i128 = 4;

/// Runs each kernel on the seeded records, and compares it with its namesake in a host library.
pub fn assert_matches_cpu(code_object: &Path, reference: &Path, kernels: &[String], count: usize) {
    println!("running {}", code_object.display());
    assert_device_matches_cpu(&mut amdgpu::load(code_object), reference, kernels, count);
}

/// The same, in either emulator.
pub fn assert_device_matches_cpu(
    device: &mut dyn Device,
    reference: &Path,
    kernels: &[String],
    count: usize,
) {
    assert!(!kernels.is_empty());
    let records = cpu::records(count);
    let mut failures = Vec::new();
    for kernel in kernels {
        let expected = cpu::run(reference, kernel, &records);
        assert!(expected != records, "{kernel} does nothing");
        // LLVM may have moved arrays from the stack to all the LDS that there is.
        match amdgpu::run_records_with_lds(device, kernel, &records, 0) {
            Ok(actual) => failures.extend(first_difference(kernel, &actual, &expected)),
            Err(why) => failures.push(why),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn first_difference(kernel: &str, actual: &[u8], expected: &[u8]) -> Option<String> {
    let calls_library = kernel.contains("math_") || kernel.starts_with("composed_");
    let tolerance = if calls_library { MOST_ULPS } else { 0 };
    let width = if kernel.ends_with("f32") { 4 } else { 8 };
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | i128::from(byte));
    for (index, (actual, expected)) in actual.chunks(width).zip(expected.chunks(width)).enumerate() {
        let (actual, expected) = (bits(actual), bits(expected));
        if (actual - expected).abs() > tolerance {
            let (record, byte) = (index * width / RECORD_BYTES, index * width % RECORD_BYTES);
            return Some(format!("{kernel}: record {record}, byte {byte}: {actual:#x} is not {expected:#x}"));
        }
    }
    None
}

pub const WAVE64: &str = "--target-feature=+wavefrontsize64";

fn gpu_suite(cpu: &str, link_arguments: &[&str]) {
    let sandbox = Sandbox::new();
    let (linked, reference) = (sandbox.path("out"), sandbox.path("plain.so"));
    for fixture in ["repairs", "copies", "formatting", "math", "c_math"] {
        let source = repository(&format!("fixtures/run/{fixture}.rs"));
        amdgpu::rustc(&source, cpu, &linked, link_arguments).arg("-O").succeeds();
        cpu::reference(&source, &reference);
        assert_matches_cpu(&linked, &reference, &cpu::kernels_in(&source), 128);
    }

    // These have no one-thread reference.
    let (source, records) = (repository("fixtures/run/block.rs"), cpu::records(256));
    amdgpu::rustc(&source, cpu, &linked, link_arguments).arg("-O").succeeds();
    let mut expected = records.clone();
    for block in expected.chunks_mut(64 * RECORD_BYTES) {
        let sum: u32 = block.chunks(RECORD_BYTES).map(|record| u32::from(record[0])).sum();
        for record in block.chunks_mut(RECORD_BYTES) {
            record[4..8].copy_from_slice(&(sum * 3).to_le_bytes());
        }
    }
    let mut device = amdgpu::load(&linked);
    for kernel in cpu::kernels_in(&source) {
        let actual = run_records(&mut device, &kernel, &records).unwrap();
        assert_eq!(first_difference(&kernel, &actual, &expected), None);
    }
}

#[test]
fn gpu_suite_on_gfx90a() {
    gpu_suite("gfx90a", &["-O0"]);
    gpu_suite("gfx90a", &["-O3"]);
}

#[test]
fn gpu_suite_on_gfx942() {
    gpu_suite("gfx942", &["-O2"]);
}

#[test]
fn gpu_suite_on_gfx1100() {
    gpu_suite("gfx1100", &["-O3"]);
    gpu_suite("gfx1100", &["-O2", WAVE64]);
}

#[test]
fn rocm_finds_the_kernels_of_every_unit() {
    let (sandbox, source) = (Sandbox::new(), repository("fixtures/run/repairs.rs"));
    amdgpu::rustc(&source, "gfx90a", &sandbox.path("out"), &["--save-temps"]).arg("-O").succeeds();
    assert!(sandbox.file_names().iter().filter(|name| name.contains("optimized")).count() > 1);
    let mut kernels = cpu::kernels_in(&source);
    kernels.sort();
    assert_eq!(amdgpu::kernels_by_comgr(&sandbox.path("out")), kernels);
    assert_eq!(output::check(&sandbox.path("out")).kernels, kernels);
}

// The emulator's own tests link with llc and lld, so that ptx-link repairs nothing.

const GPUS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1100 -mattr=+wavefrontsize64"];

fn compile(gpu: &str, ir: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", AMDGPU, ir);
    sandbox.run(&format!("llc-22 a.bc -filetype=obj -mcpu={gpu}"));
    sandbox.run("ld.lld-22 -shared a.o -o out");
    sandbox
}

/// The kernel `k`, with a buffer in `%p`, its thread's number in `%t`, and that thread's word at `%mine`.
fn kernel(code: &str) -> String {
    format!(
        "define KERNEL void @k(ptr addrspace(1) %p) {{\n%t = call i32 @llvm.amdgcn.workitem.id.x()
        %mine = getelementptr i32, ptr addrspace(1) %p, i32 %t\n{code}\nret void\n}}\n"
    )
}

/// Launches `k` on a buffer of zeros, and returns that.
fn launch(device: &mut impl Device, launch: Launch, words: usize) -> Result<Vec<u32>, String> {
    let mut bytes = vec![0; 4 * words];
    device.launch("k", &launch, &mut [Argument::Buffer(&mut bytes)])?;
    Ok(bytes.chunks(4).map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect())
}

fn run(gpu: &str, ir: &str, threads: u32) -> Result<Vec<u32>, String> {
    let mut device = amdgpu::try_load(&compile(gpu, ir).path("out"))?;
    launch(&mut device, Launch::linear(1, threads), threads as usize)
}

/// LLVM counts the registers in `clobbers`, and knows nothing of the others in the text.
fn assembly(text: &str, clobbers: &str) -> String {
    kernel(&format!("call void asm sideeffect \"{text}\", \"{clobbers}\"()"))
}

#[test]
fn the_emulator_refuses_what_it_does_not_know() {
    for (gpu, text, cause) in [
        ("gfx90a", "v_cubeid_f32 v0, v0, v0, v0", "unknown instruction v_cubeid_f32"),
        ("gfx90a", "s_memtime s[0:1]", "unknown instruction s_memtime"),
        ("gfx90a", "s_mov_b32 s0, ttmp0", "unknown operand ttmp0"),
        ("gfx90a", "buffer_load_dword v0, v0, s[0:3], 0 idxen", "unknown modifier idxen"),
        ("gfx1100", "ds_load_b32 v0, v0 gds", "unknown modifier gds"),
        ("gfx1100", "s_round_mode 1", "unknown rounding mode"),
    ] {
        assert_has(&run(gpu, &assembly(text, ""), 1).unwrap_err(), &[cause, " in k"]);
    }
}

#[test]
fn the_emulator_gives_only_the_registers_in_the_descriptor() {
    for (gpu, clobbers, last, next, cause) in [
        ("gfx90a", "~{v47},~{a47}", "v_mov_b32 v47, 0", "v_mov_b32 v48, 0", "VGPR overrun: v48"),
        ("gfx90a", "~{v3},~{a3}", "v_accvgpr_write a3, 0", "v_accvgpr_write a4, 0", "AGPR overrun: a4"),
        ("gfx90a", "~{s41}", "s_mov_b32 s41, 0", "s_mov_b32 s48, 0", "SGPR overrun: s48"),
        (GPUS[2], "~{v8}", "v_mov_b32 v15, 0", "v_mov_b32 v16, 0", "VGPR overrun: v16"),
        (GPUS[3], "~{v8}", "v_mov_b32 v11, 0", "v_mov_b32 v12, 0", "VGPR overrun: v12"),
    ] {
        assert_eq!(run(gpu, &assembly(last, clobbers), 1), Ok(vec![0]));
        assert_has(&run(gpu, &assembly(next, clobbers), 1).unwrap_err(), &[cause]);
    }
}

#[test]
fn the_emulator_gives_only_the_memory_that_hip_would() {
    // Each thread writes 16 bytes further on.
    let write = |space: u32, base: &str| {
        format!(
            "%at = getelementptr [16 x i8], ptr addrspace({space}) {base}, i32 %t
            store volatile i32 1, ptr addrspace({space}) %at\n"
        )
    };
    let tile = "@tile = addrspace(3) global [512 x i8] poison\n";
    let frame = |bytes: u32| format!("%frame = alloca [{bytes} x i8], addrspace(5)\n{}", write(5, "%frame"));
    let callee = format!("define void @callee(i32 %t) {{\n{}ret void\n}}\n", frame(4096));
    let by_pointer = "%f = load volatile ptr, ptr addrspace(1) @pointer\ncall void %f(i32 %t)";
    let pointer = "@pointer = addrspace(1) global ptr @callee\n";
    for (ir, fitting, too_many, cause) in [
        // The launch adds 1024 bytes.
        (tile.to_owned() + &kernel(&write(3, "@tile")), 96, 97, "LDS overrun: 4 bytes at 1536"),
        (kernel(&frame(512)), 32, 34, "stack overrun"),
        (callee + pointer + &kernel(by_pointer), 64, 65, "the kernel has 1024 bytes"),
        (kernel(&write(1, "%p")), 1, 2, "in no allocation"),
    ] {
        for gpu in GPUS {
            let mut device = amdgpu::load(&compile(gpu, &ir).path("out"));
            launch(&mut device, Launch::linear(1, fitting), 1).unwrap();
            assert_has(&launch(&mut device, Launch::linear(1, too_many), 1).unwrap_err(), &[cause]);
        }
    }
}

#[test]
fn the_emulator_starts_with_garbage() {
    let tile = "@tile = addrspace(3) global i32 poison\n";
    for read in [
        "%x = call i32 asm \"\", \"={v9}\"()",
        "%x = call i32 asm \"\", \"={s30}\"()",
        "%x = load volatile i32, ptr addrspace(3) @tile",
        "%slot = alloca i32, addrspace(5)\n%x = load volatile i32, ptr addrspace(5) %slot",
    ] {
        let ir = tile.to_owned() + &kernel(&format!("{read}\nstore i32 %x, ptr addrspace(1) %p"));
        assert_ne!(run("gfx90a", &ir, 1).unwrap(), [0]);
    }
}

#[test]
fn the_emulator_loads_as_rocr_does() {
    let count = "%old = load i32, ptr addrspace(1) @count\n%new = add i32 %old, 1
        store i32 %new, ptr addrspace(1) @count\n";
    let counter = kernel(&format!("{count}store i32 %new, ptr addrspace(1) %p"));
    let defined = format!(
        "@count = addrspace(1) global i32 40\n{counter}
        define KERNEL void @start() \"device-init\" {{\n{count}ret void\n}}"
    );
    let mut device = amdgpu::load(&compile("gfx90a", &defined).path("out"));
    for expected in [42, 43] {
        assert_eq!(launch(&mut device, Launch::linear(1, 1), 1), Ok(vec![expected]));
    }
    let short = device.launch("k", &Launch::linear(1, 1), &mut [Argument::Value(&[0; 4])]);
    assert_has(&short.unwrap_err(), &["argument 0 has 4 bytes, but the kernel declares 8"]);

    let undefined = format!("@count = external addrspace(1) global i32\n{counter}");
    assert_has(&run("gfx90a", &undefined, 1).unwrap_err(), &["`count` is undefined"]);
    let constant =
        format!("@count = addrspace(1) constant i32 0\n{}", counter.replace("store", "store volatile"));
    assert_has(&run("gfx90a", &constant, 1).unwrap_err(), &["read-only"]);
}

#[test]
fn the_emulator_numbers_threads_in_three_dimensions() {
    let mut code = "%packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
        %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n%before.z = add i32 0, 0\n"
        .to_owned();
    // The block's size comes from the dispatch packet, and the grid's from the hidden arguments.
    for (number, axis, next) in [(2, 'z', "before.y"), (1, 'y', "before.x"), (0, 'x', "index")] {
        code += &format!(
            "%size.at.{axis} = getelementptr i16, ptr addrspace(4) %packet, i32 {}
            %size.short.{axis} = load i16, ptr addrspace(4) %size.at.{axis}
            %size.{axis} = zext i16 %size.short.{axis} to i32
            %count.at.{axis} = getelementptr i32, ptr addrspace(4) %hidden, i32 {number}
            %count.{axis} = load i32, ptr addrspace(4) %count.at.{axis}
            %block.{axis} = call i32 @llvm.amdgcn.workgroup.id.{axis}()
            %thread.{axis} = call i32 @llvm.amdgcn.workitem.id.{axis}()
            %a.{axis} = mul i32 %before.{axis}, %count.{axis}\n%b.{axis} = add i32 %a.{axis}, %block.{axis}
            %c.{axis} = mul i32 %b.{axis}, %size.{axis}\n%{next} = add i32 %c.{axis}, %thread.{axis}\n",
            number + 2
        );
    }
    code += "%at = getelementptr i32, ptr addrspace(1) %p, i32 %index\natomicrmw add ptr addrspace(1) %at, i32 1 monotonic";
    let (shape, threads) = (Launch { grid: [2, 3, 4], block: [7, 5, 3], ..Launch::linear(1, 1) }, 24 * 105);
    for gpu in GPUS {
        let mut device = amdgpu::load(&compile(gpu, &kernel(&code)).path("out"));
        assert_eq!(launch(&mut device, shape, threads), Ok(vec![1; threads]));
    }
}

#[test]
fn the_emulator_shows_a_missing_or_doubled_barrier() {
    let barrier = "call void @llvm.amdgcn.s.barrier()";
    let exchange = |between: &str| {
        let code = format!(
            "%own = getelementptr i32, ptr addrspace(3) @tile, i32 %t\nstore volatile i32 %t, ptr addrspace(3) %own
            {between}\n%u = xor i32 %t, 64\n%other = getelementptr i32, ptr addrspace(3) @tile, i32 %u
            %x = load volatile i32, ptr addrspace(3) %other\nstore i32 %x, ptr addrspace(1) %mine"
        );
        "@tile = addrspace(3) global [128 x i32] poison\n".to_owned() + &kernel(&code)
    };
    let expected = Ok((0..128).map(|thread| thread ^ 64).collect());
    for (between, is_right) in [(barrier, true), ("", false)] {
        let mut device = amdgpu::load(&compile("gfx1100", &exchange(between)).path("out"));
        let mut with_seed = |seed| launch(&mut device, Launch { seed, ..Launch::linear(1, 128) }, 128);
        assert_eq!((0..20).all(|seed| with_seed(seed) == expected), is_right);
        assert_eq!(with_seed(3), with_seed(3));
    }
    let doubled = format!(
        "%low = icmp ult i32 %t, 64\nbr i1 %low, label %one, label %two
        one:\n{barrier}\nstore volatile i32 1, ptr addrspace(1) %p\nbr label %end\ntwo:\n{barrier}\nbr label %end\nend:"
    );
    assert_has(&run("gfx90a", &exchange(&doubled), 128).unwrap_err(), &["different barriers"]);
}

/// LLVM turns an atomic into a scan over the wave, by a loop over lanes or by DPP.
#[test]
fn the_emulator_runs_scans_across_lanes() {
    let code = "%third = urem i32 %t, 3\n%skips = icmp eq i32 %third, 0\nbr i1 %skips, label %end, label %add
        add:\n%old = atomicrmw add ptr addrspace(1) %p, i32 %t syncscope(\"agent\") monotonic
        store i32 %old, ptr addrspace(1) %mine\nbr label %end\nend:";
    for (gpu, lanes) in GPUS.into_iter().zip([64, 64, 32, 64]) {
        let mut expected = vec![0; lanes];
        for thread in (0..lanes).filter(|thread| thread % 3 != 0) {
            expected[thread] = expected[0];
            expected[0] += thread as u32;
        }
        for strategy in ["Iterative", "DPP"] {
            let gpu = format!("{gpu} -amdgpu-atomic-optimizer-strategy={strategy}");
            assert_eq!(run(&gpu, &kernel(code), lanes as u32).as_ref(), Ok(&expected), "{gpu}");
        }
    }
}

/// LLVM expands these into long sequences, which are exact only if each instruction is.
#[test]
fn the_emulator_divides_and_takes_roots_as_the_cpu_does() {
    let (mut ir, mut kernels) = (String::new(), Vec::new());
    for (real, name, bytes) in [("half", "f16", 2), ("float", "f32", 4), ("double", "f64", 8)] {
        for (operation, code) in [
            ("divide", format!("fdiv {real} %a, %b")),
            ("root", format!("call {real} @llvm.sqrt({real} %a)")),
        ] {
            kernels.push(format!("{operation}_{name}"));
            ir += &format!(
                "define KERNEL void @{operation}_{name}(ptr %p) {{
                start:\n%t = call i32 @llvm.amdgcn.workitem.id.x()\n%block = call i32 @llvm.amdgcn.workgroup.id.x()
                %record = getelementptr [64 x [1024 x i8]], ptr %p, i32 %block, i32 %t\nbr label %next
                next:\n%i = phi i32 [0, %start], [%j, %next]\n%j = add i32 %i, {bytes}
                %at = getelementptr i8, ptr %record, i32 %i\n%after = getelementptr i8, ptr %at, i32 8
                %a = load {real}, ptr %at\n%b = load {real}, ptr %after\n%r = {code}
                %nan = fcmp uno {real} %r, %r\n%plain = select i1 %nan, {real} 7.0, {real} %r\nstore {real} %plain, ptr %at
                %more = icmp ult i32 %j, 1016\nbr i1 %more, label %next, label %end\nend:\nret void\n}}\n"
            );
        }
    }
    let host = Sandbox::new();
    let numbered = "declare i32 @llvm.amdgcn.workitem.id.x()\ndeclare i32 @llvm.amdgcn.workgroup.id.x()\n";
    cpu::retarget(&(ir.replace("KERNEL", "") + numbered), &host.path("plain.so"));
    for gpu in ["gfx90a", "gfx1100"] {
        assert_matches_cpu(&compile(gpu, &ir).path("out"), &host.path("plain.so"), &kernels, 1024);
    }
}

#[test]
fn the_emulator_flushes_denormals_if_the_descriptor_says_so() {
    let code = "%one = add i32 %t, 1\n%tiny = bitcast i32 %one to float
        %sum = fadd float %tiny, %tiny\nstore float %sum, ptr addrspace(1) %p";
    let flushing = kernel(code).replace(") {", ") \"denormal-fp-math-f32\"=\"preserve-sign\" {");
    assert_eq!(run("gfx90a", &kernel(code), 1), Ok(vec![2]));
    assert_eq!(run("gfx90a", &flushing, 1), Ok(vec![0]));
}
