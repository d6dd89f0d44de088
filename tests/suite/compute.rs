//! Runs the optimised IR on the CPU, against plain Rust.

use crate::support::cpu::{self, RECORD_BYTES};
use crate::support::rust::Rust;
use crate::support::{NVPTX, Run, Sandbox, assert_has, repository, text};
use std::path::Path;

#[track_caller]
pub fn assert_same_results(linked: &Path, reference: &Path, kernels: &[String], count: usize) {
    assert!(!kernels.is_empty());
    let records = cpu::records(count);
    for kernel in kernels {
        let [actual, expected] = [linked, reference].map(|library| cpu::run(library, kernel, &records));
        assert!(expected != records, "{kernel} does nothing");
        if let Some(at) = (0..records.len()).find(|&at| actual[at] != expected[at]) {
            let around = |bytes: &[u8]| format!("{:02x?}", &bytes[at & !15..][..16]);
            panic!(
                "{kernel}, record {}, byte {}:\n{} from\n{} is not\n{}",
                at / RECORD_BYTES,
                at % RECORD_BYTES,
                around(&actual),
                around(&records),
                around(&expected)
            );
        }
    }
}

fn matches_plain_rust(fixture: &str, cpu_name: &str, options: &str) {
    let (sandbox, source) = (Sandbox::new(), repository(&format!("fixtures/run/{fixture}.rs")));
    let options: Vec<_> = options.split(' ').chain(["--emit=llvm-ir"]).collect();
    Rust::newest_for(cpu_name).rustc(&source, cpu_name, &sandbox.path("out"), &options).arg("-O").succeeds();
    cpu::retarget(&sandbox.text("out"), &sandbox.path("linked.so"));
    cpu::reference(&source, &sandbox.path("plain.so"));
    assert_same_results(
        &sandbox.path("linked.so"),
        &sandbox.path("plain.so"),
        &cpu::kernels_in(&source),
        1500,
    );
}

#[test]
fn repairs_compute_what_rust_does() {
    for (cpu, level) in [("sm_61", "-O0"), ("sm_80", "-O3"), ("gfx90a", "-O0"), ("gfx90a", "-O2")] {
        matches_plain_rust("repairs", cpu, level);
    }
}

/// The host's libm stands in for the vendor's.
#[test]
fn c_math_computes_what_libm_does() {
    let allowed =
        "sin sinf cos cosf lgamma lgammaf".split(' ').map(|name| format!(" --allow-undefined={name}"));
    let allowed: String = allowed.collect();
    for level in ["-O0", "-O2"] {
        matches_plain_rust("c_math", "gfx90a", &format!("{level} --no-device-libs{allowed}"));
    }
}

#[test]
fn formatting_computes_what_rust_does() {
    for (cpu, level) in [("sm_70", "-O0"), ("sm_70", "-O2"), ("gfx90a", "-O0")] {
        matches_plain_rust("formatting", cpu, level);
    }
}

#[test]
fn copies_compute_what_rust_does() {
    for (cpu, level) in [("sm_70", "-O3"), ("sm_70", "-Os"), ("gfx90a", "-O2")] {
        matches_plain_rust("copies", cpu, level);
    }
}

/// A helper may assume of a pointer only what holds at every call.
#[test]
fn helpers_learn_what_all_callers_pass() {
    let sandbox = Sandbox::new();
    let read_by_helper = |first: &str, second: &str| {
        let ir = format!(
            "define internal i32 @helper(ptr %q, i32 %n) noinline {{
               %v = load i32, ptr %q, align 1\n%done = icmp eq i32 %n, %v\nbr i1 %done, label %end, label %again
             again:\n%r = call i32 @helper(ptr %q, i32 %v)\n%s = xor i32 %r, %n\n%t = mul i32 %s, %r\nret i32 %t
             end:\nret i32 %v\n}}
             define KERNEL void @k(ptr %p, i32 %n) {{
               %slot = alloca [64 x i8]\nstore volatile i32 %n, ptr %slot\n%loaded = load ptr, ptr %p
               %at4 = getelementptr i8, ptr %slot, i64 4\n%at2 = getelementptr i8, ptr %slot, i64 2
               %anywhere = getelementptr i8, ptr %slot, i32 %n\n%next = getelementptr i8, ptr %p, i64 4
               %a = call i32 @helper(ptr %{first}, i32 %n)\n%b = call i32 @helper(ptr %{second}, i32 %a)
               store i32 %b, ptr %p\nret void\n}}"
        );
        sandbox.assemble("a", NVPTX, &ir);
        let ptx = sandbox.link("a.bc");
        let helper = ptx.rsplit(".func ").next().unwrap().split(".entry").next().unwrap();
        let mut loads =
            helper.split_whitespace().filter(|word| word.starts_with("ld.") && !word.contains("param"));
        loads.next().unwrap().replace(".u", ".b")
    };
    assert_eq!(read_by_helper("slot", "at4"), "ld.local.b32");
    assert_eq!(read_by_helper("slot", "at2"), "ld.local.b16");
    assert_eq!(read_by_helper("slot", "anywhere"), "ld.local.b8");
    assert_eq!(read_by_helper("p", "next"), "ld.global.b8");
    assert_eq!(read_by_helper("slot", "p"), "ld.b8");
    assert_eq!(read_by_helper("slot", "loaded"), "ld.b8");
}

/// Rust can only copy whole elements, so these lengths end in each kind of tail at each alignment.
#[test]
fn copies_of_any_length_touch_only_their_bytes() {
    let sandbox = Sandbox::new();
    let mut body = String::new();
    let cases: Vec<_> = ["memcpy", "memmove", "memset"]
        .iter()
        .flat_map(|operation| [1usize, 2, 4, 8, 16].map(|align| (*operation, align)))
        .collect();
    for (operation, align) in &cases {
        let (from, suffix) = if *operation == "memset" {
            ("i8 %b2".into(), "")
        } else {
            (format!("ptr align {align} %from"), ".p0")
        };
        let apart = if *operation == "memcpy" { 512 } else { 0 };
        body += &format!("define KERNEL void @{operation}{align}(ptr %p) {{\n");
        for at in 0..3 {
            body += &format!(
                "%p{at} = getelementptr i8, ptr %p, i64 {at}\n%b{at} = load i8, ptr %p{at}\n%n{at} = zext i8 %b{at} to i64\n%a{at} = and i64 %n{at}, -{align}\n"
            );
        }
        body += &format!(
            "%far = getelementptr i8, ptr %p, i64 {apart}\n%to = getelementptr i8, ptr %far, i64 %a1\n%from = getelementptr i8, ptr %p, i64 %a2\n\
             call void @llvm.{operation}.p0{suffix}.i64(ptr align {align} %to, {from}, i64 %n0, i1 false)\nret void\n}}\n"
        );
    }
    sandbox.assemble("a", NVPTX, &body);
    sandbox.link("a.bc --emit ptx,llvm-ir");
    assert!(!sandbox.text("out.ll").contains("call void @llvm.mem"));
    cpu::retarget(&sandbox.text("out.ll"), &sandbox.path("linked.so"));
    let records = cpu::records(3000);
    for (operation, align) in cases {
        let mut expected = records.clone();
        for record in expected.chunks_mut(RECORD_BYTES) {
            let (length, byte) = (usize::from(record[0]), record[2]);
            let [to, from] = [1, 2].map(|at| usize::from(record[at]) & !(align - 1));
            match operation {
                "memset" => record[to..][..length].fill(byte),
                _ => {
                    record.copy_within(from..from + length, to + if operation == "memcpy" { 512 } else { 0 })
                }
            }
        }
        assert!(
            cpu::run(&sandbox.path("linked.so"), &format!("{operation}{align}"), &records) == expected,
            "{operation}{align}"
        );
    }
}

/// A kernel in IR, against the bytes that it must write to the start of a record of ones.
fn writes(inputs: &[&str], kernel: &str, expected: &[u8]) {
    for level in ["-O0", "-O2"] {
        let sandbox = Sandbox::new();
        let inputs = inputs.iter().map(|input| repository("fixtures").join(input));
        sandbox.linker("--emit llvm-ir -o out.ll").arg(level).args(inputs).succeeds();
        cpu::retarget(&sandbox.text("out.ll"), &sandbox.path("linked.so"));
        assert_eq!(
            &cpu::run(&sandbox.path("linked.so"), kernel, &[1; RECORD_BYTES])[..expected.len()],
            expected,
            "{kernel} {level}"
        );
    }
}

/// Every thread of these does the same to the first record, so they can also run on a GPU.
pub const REPAIRED_IR: [(&str, &str, &[u8]); 3] = [
    ("cases/kernel-calls-kernel/a.ll", "outer", &[1, 1, 1, 1, 41, 0, 0, 0]),
    ("cases/global-ctor/folded.ll", "draw", &[42, 0, 0, 0]),
    ("run/ring.ll", "ring", &[20]),
];

#[test]
fn repaired_ir_computes_what_it_says() {
    for (input, kernel, expected) in REPAIRED_IR {
        writes(&[input], kernel, expected);
    }
    writes(&["cases/kernel-alias/a.ll"], "bump", &[6, 1, 1, 1]);
    writes(&["cases/relative-table/a.ll"], "name", b"y");
    writes(&["cases/mixed-calling-convention/a.ll", "cases/mixed-calling-convention/b.ll"], "apply", &[0; 4]);
    writes(&["run/spellings.ll", "run/spellings-callee.ll"], "pass_struct", &[3, 0, 0, 0, 7, 0, 0, 0]);
    let clamped = [(1i128 << 99) - 1, -(1 << 99), (1 << 100) - 1].map(i128::to_le_bytes).concat();
    writes(&["run/spellings.ll", "run/spellings-callee.ll"], "saturate", &clamped);
    let parts = [-2.0f32, -0.75, 0.0, 3.0, 1.0].map(f32::to_le_bytes).concat();
    writes(&["run/spellings.ll", "run/spellings-callee.ll"], "split_reals", &parts);
}

#[test]
fn a_parameter_that_is_read_in_place_keeps_its_values() {
    let sandbox = Sandbox::new();
    let source = repository("fixtures/cases/struct-parameter/input.rs");
    Rust::DEFAULT.rustc(&source, "sm_70", &sandbox.path("out"), &["--emit=llvm-ir"]).arg("-O").succeeds();
    // This launches it with the record as the parameter.
    let launch = "define void @launch(ptr %p) {\n%i = load i8, ptr %p\n%at = zext i8 %i to i64\n\
        call void @look_up(ptr byval([65 x i32]) align 4 %p, i64 %at, ptr %p)\nret void\n}";
    cpu::retarget(&(sandbox.text("out") + launch), &sandbox.path("linked.so"));
    let records = cpu::records(200);
    let results = cpu::run(&sandbox.path("linked.so"), "launch", &records);
    let word = |record: &[u8], at: usize| u32::from_le_bytes(*record[at * 4..].first_chunk().unwrap());
    for (record, result) in records.chunks(RECORD_BYTES).zip(results.chunks(RECORD_BYTES)) {
        assert_eq!(word(result, 0), word(record, usize::from(record[0] & 63)) ^ word(record, 64));
    }
}

#[test]
fn the_handler_gets_the_panic_that_it_reads() {
    let sandbox = Sandbox::new();
    let source = repository("fixtures/run/handler.rs");
    Rust::DEFAULT
        .rustc(
            &source,
            "sm_70",
            &sandbox.path("out"),
            &["--emit=llvm-ir", "--allow-undefined=exit", "--allow-undefined=write"],
        )
        .arg("-O")
        .succeeds();
    cpu::retarget(&sandbox.text("out"), &sandbox.path("linked.so"));
    let message = text(&cpu::run(&sandbox.path("linked.so"), "index", &[200; RECORD_BYTES]));
    assert_has(&message, &["handler.rs:17:", "the len is 100 but the index is 200"]);
}
