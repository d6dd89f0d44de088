//! Runs finished PTX against plain Rust: in the emulator, and on a GPU if there is one.

use crate::compute::REPAIRED_IR;
use crate::support::cpu::{self, RECORD_BYTES};
use crate::support::gpu::{self, Folder, NO_GPU};
use crate::support::gpu_script::RECORDING_VARIABLE;
use crate::support::rust::Rust;
use crate::support::{NVPTX, Run, Sandbox, assert_has, output, repository, text, zoo};

/// Leaves the suite in `target/tmp/gpu-suite`, which runs by itself on any machine with a GPU.
#[test]
fn gpu_suite() {
    let (sandbox, mut folder) = (Sandbox::new(), Folder::new("gpu-suite"));
    let records = cpu::records(256);
    for fixture in ["repairs", "copies", "formatting", "math", "c_math", "everyday"] {
        let source = repository(&format!("fixtures/run/{fixture}.rs"));
        cpu::reference(&source, &sandbox.path("plain.so"));
        for (cpu, level) in [("sm_70", "-O0"), ("sm_75", "-O3")] {
            let ptx = format!("{fixture}{level}.ptx");
            Rust::DEFAULT.rustc(&source, cpu, &folder.path.join(&ptx), &[level]).arg("-O").succeeds();
            for kernel in output::check(&folder.path.join(&ptx)).kernels {
                let expected = cpu::run(&sandbox.path("plain.so"), &kernel, &records);
                folder.add(
                    &ptx,
                    &kernel,
                    &records,
                    &expected,
                    kernel.split_once("math_").map_or("exact", |(_, real)| real),
                );
            }
        }
    }
    for (input, kernel, start) in REPAIRED_IR {
        let (ptx, ones) = (format!("{kernel}.ptx"), [1; 64 * RECORD_BYTES]);
        sandbox.linker("-o").arg(folder.path.join(&ptx)).arg(repository("fixtures").join(input)).succeeds();
        folder.add(&ptx, kernel, &ones, &[start, &ones[start.len()..]].concat(), "exact");
    }
    add_cooperating_kernels(&mut folder, &records);
    add_corners(&mut folder, &records);
    crate::threads::add_programs(&mut folder);
    std::fs::copy(crate::cargo::zoo_for_nvptx(), folder.path.join("zoo.ptx")).unwrap();
    add_zoo(&mut folder, "zoo.ptx", &records);
    let emulated = folder.emulate();
    assert!(emulated.status.success(), "{}{}", text(&emulated.stdout), text(&emulated.stderr));
    if let Some(cpu) = std::env::var("PTX_LINK_TEST_GPU").ok().or_else(own_gpu) {
        let cubin = zoo::build_with(&cpu, "release", "", &["--emit=cubin"]);
        let name = format!("zoo.{cpu}.cubin");
        std::fs::copy(cubin, folder.path.join(&name)).unwrap();
        add_zoo(&mut folder, &name, &records);
    }
    let run = folder.finish().finish();
    println!("{}", text(&run.stdout));
    assert!(run.status.success() || run.status.code() == Some(NO_GPU));
    if let Some(recording) = std::env::var_os(RECORDING_VARIABLE) {
        std::fs::create_dir_all(&recording).unwrap();
        gpu::build_runner(recording.as_ref());
    }
}

fn own_gpu() -> Option<String> {
    let gpus = text(&Sandbox::new().linker("--list-gpus").finish().stdout);
    gpus.split_whitespace().find(|word| word.starts_with("sm_")).map(str::to_owned)
}

fn add_zoo(folder: &mut Folder, module: &str, records: &[u8]) {
    let reference = zoo::reference();
    for kernel in zoo::kernels() {
        folder.add(module, &kernel, records, &cpu::run(&reference, &kernel, records), "exact");
    }
}

/// These have no one-thread reference.
fn add_cooperating_kernels(folder: &mut Folder, records: &[u8]) {
    Rust::DEFAULT
        .rustc(&repository("fixtures/run/block.rs"), "sm_75", &folder.path.join("block.ptx"), &[])
        .arg("-O")
        .succeeds();
    let mut expected = records.to_vec();
    for block in expected.chunks_mut(64 * RECORD_BYTES) {
        let sum: u32 = block.chunks(RECORD_BYTES).map(|record| u32::from(record[0])).sum();
        block
            .chunks_mut(RECORD_BYTES)
            .for_each(|record| record[4..8].copy_from_slice(&(sum * 3).to_le_bytes()));
    }
    for kernel in output::check(&folder.path.join("block.ptx")).kernels {
        folder.add("block.ptx", &kernel, records, &expected, "exact");
    }
}

/// The fixture `back-end-corners` runs these in the emulator, with each LLVM.
fn add_corners(folder: &mut Folder, records: &[u8]) {
    let sandbox = Sandbox::new();
    let source = std::fs::read_to_string(repository("fixtures/cases/back-end-corners/corners.ll")).unwrap();
    cpu::retarget(&source.replace("spir_kernel ", ""), &sandbox.path("plain.so"));
    sandbox.write("corners.ll", with_a_record_for_each_thread(&source));
    for (cpu, level) in [("sm_61", "-O0"), ("sm_75", "-O2")] {
        let ptx = format!("corners{level}.ptx");
        sandbox.linker(&format!("corners.ll -a {cpu} {level} -o")).arg(folder.path.join(&ptx)).succeeds();
        for kernel in output::check(&folder.path.join(&ptx)).kernels {
            let expected = cpu::run(&sandbox.path("plain.so"), &kernel, records);
            folder.add(&ptx, &kernel, records, &expected, "exact");
        }
    }
}

/// Each kernel takes `%p`, and is written for one thread.
fn with_a_record_for_each_thread(source: &str) -> String {
    const FIND_RECORD: &str = "%launch.thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %launch.block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
        %p = getelementptr [64 x [1024 x i8]], ptr %records, i32 %launch.block, i32 %launch.thread";
    let lines = source.lines().map(|line| match line.starts_with("define spir_kernel") {
        true => format!("{}\n{FIND_RECORD}\n", line.replace("%p)", "%records)")),
        false => format!("{line}\n"),
    });
    lines.collect()
}

/// The CPU is no reference here, since it too goes by way of `float`.
#[test]
fn an_integer_is_rounded_to_bfloat_once() {
    let sandbox = Sandbox::new();
    let convert = "define KERNEL void @k(ptr %p) {
        %whole = load i32, ptr %p\n%real = sitofp i32 %whole to bfloat
        %most = call bfloat @llvm.maximum.bf16(bfloat %real, bfloat 1.0)\nstore bfloat %most, ptr %p\nret void\n}";
    sandbox.assemble("a", NVPTX, convert);
    let ptx = sandbox.link("a.bc");
    for (whole, expected) in [(0x4040_0000u32, 0x4e80u16), (0x4040_0001, 0x4e81), (u32::MAX, 0x3f80)] {
        assert_eq!(gpu::emulate_each(&ptx, "k", &whole.to_le_bytes()).unwrap()[..2], expected.to_le_bytes());
    }
}

/// A kernel with the address of its thread's record in `%at`.
fn kernel(name: &str, code: &str) -> String {
    format!(
        ".entry {name}(.param .u64 p) {{\n.reg .b64 %at, %other;\n.reg .b32 %r;\n.local .align 4 .b8 slot[8];
        ld.param.u64 %at, [p];\nmov.u32 %r, %tid.x;\nmad.wide.u32 %at, %r, 1024, %at;\n{code}\nret;\n}}\n"
    )
}

#[test]
fn the_gpu_runner_tells_right_from_wrong() {
    let mut folder = Folder::new("gpu-runner-test");
    let (input, one_record) = (vec![0; 64 * RECORD_BYTES], [&[1][..], &[0; RECORD_BYTES - 1]].concat());
    let right = one_record.repeat(64);
    for (name, cpu, code, expected, comparison) in [
        ("right", "sm_70", "st.u8 [%at], 1;", &right, "exact"),
        ("close", "sm_70", "st.u8 [%at], 1;", &input, "f32"),
        ("wrong", "sm_70", "st.u8 [%at], 1;", &input, "exact"),
        ("traps", "sm_70", "trap;", &input, "exact"),
        ("newer", "sm_100", "trap;", &input, "exact"),
    ] {
        std::fs::write(
            folder.path.join(name),
            format!(".version 8.6\n.target {cpu}\n{}", kernel(name, code)),
        )
        .unwrap();
        folder.add(name, name, &input, expected, comparison);
    }
    folder.add("right", "absent", &input, &input, "exact");
    let run = folder.emulate();
    assert_eq!(run.status.code(), Some(1));
    assert_has(
        &text(&run.stdout),
        &["FAILED wrong", "FAILED absent", "FAILED traps", "2 passed, 3 failed, 1 are for other GPUs"],
    );
}
