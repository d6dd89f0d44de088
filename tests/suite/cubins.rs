//! Cubins that are assembled in pieces. No emulator runs one, so each is compared with what ptxas makes of the whole file.

use crate::support::cubin::Cubin;
use crate::support::{NVPTX, Run, Sandbox, assert_has, tool};
use crate::units::{cached, large_kernel};

const STATICS: &str = "
@count = internal addrspace(1) global i32 4242
@visible = weak_odr addrspace(1) global i32 5150
@unused = addrspace(1) global [9000 x i32] zeroinitializer
@table = internal addrspace(1) constant [3 x i32] [i32 7001, i32 7002, i32 7003]
@ring = internal addrspace(1) global [2 x ptr] [ptr addrspacecast (ptr addrspace(1) @next to ptr), ptr addrspacecast (ptr addrspace(1) @count to ptr)]
@next = internal addrspace(1) global ptr addrspacecast (ptr addrspace(1) @ring to ptr)
@weights = addrspace(4) externally_initialized global [4 x i32] [i32 1, i32 2, i32 3, i32 4]
@byte = addrspace(4) externally_initialized global i8 5
@aligned = addrspace(4) externally_initialized global [3 x i64] [i64 6, i64 7, i64 8], align 32
@half = addrspace(4) externally_initialized global i16 9
@slot = internal addrspace(1) global ptr null
@tile = internal addrspace(3) global [16 x i32] undef
@sized = external addrspace(3) global [0 x i32]
declare i32 @vprintf(ptr, ptr)
define internal void @callback(ptr %p) noinline {
  store volatile i32 31337, ptr %p
  ret void
}
define internal i32 @recurse(ptr %p, i32 %n) noinline {
  %frame = alloca [40 x i32]
  store volatile ptr %frame, ptr %p
  %is_last = icmp eq i32 %n, 0
  br i1 %is_last, label %last, label %deeper
deeper:
  %less = sub i32 %n, 1
  %rest = call i32 @recurse(ptr %frame, i32 %less)
  store volatile i32 %rest, ptr %p
  br label %last
last:
  ret i32 %n
}
define internal void @fill_tile(i32 %n) noinline {
  %at = getelementptr i32, ptr addrspace(3) @tile, i32 %n
  store volatile i32 1, ptr addrspace(3) %at
  ret void
}
";

/// What the kernels do in turn, beside their arithmetic.
const FEATURES: [&str; 11] = [
    "%a = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic\nstore volatile i32 %a, ptr addrspace(1) @visible",
    "%at = getelementptr i32, ptr addrspace(1) @table, i32 %v0\n%a = load i32, ptr addrspace(1) %at\nstore volatile i32 %a, ptr %p",
    "%at = getelementptr i32, ptr addrspace(4) @weights, i32 %v0\n%a = load i32, ptr addrspace(4) %at\nstore volatile i32 %a, ptr %p",
    "%a = load i16, ptr addrspace(4) @half\nstore volatile i16 %a, ptr %p\n%b = load i64, ptr addrspace(4) @aligned\nstore volatile i64 %b, ptr %p",
    "%a = load volatile double, ptr %p\n%b = fmul double %a, 0.1234\n%c = fdiv double 0.4321, %b\nstore volatile double %c, ptr %p",
    "call void @fill_tile(i32 %v0)\ncall void @llvm.nvvm.barrier0()\nstore volatile i32 2, ptr addrspace(3) @sized",
    "store volatile i32 3, ptr addrspace(3) @sized",
    "%big = alloca [500 x i32]\n%a = call i32 @recurse(ptr %big, i32 %v0)\nstore volatile i32 %a, ptr %p",
    "%a = call i32 @vprintf(ptr %p, ptr null)",
    "%a = load volatile i64, ptr %p\n%b = udiv i64 -1, %a\nstore volatile i64 %b, ptr %p",
    "%a = load volatile ptr, ptr addrspace(1) getelementptr (i8, ptr addrspace(1) @ring, i32 8)\nstore volatile ptr %a, ptr %p",
];
const KERNELS: u32 = 24;

/// `salt` changes one kernel.
fn program(sandbox: &Sandbox, salt: u32, more: &str) {
    let kernel = |n: u32| {
        large_kernel(&format!("k{n}"), if n == 9 { salt } else { n }, FEATURES[n as usize % FEATURES.len()])
    };
    let stores = large_kernel("stores", 3, "store ptr @callback, ptr addrspace(1) @slot");
    let kernel = |n| if n % 5 == 0 { kernel(n).replace("define", "define weak_odr") } else { kernel(n) };
    let calls = large_kernel("calls", 4, "%f = load ptr, ptr addrspace(1) @slot\ncall void %f(ptr %p)");
    let kernels: String = (0..KERNELS).map(kernel).collect();
    sandbox.assemble("a", NVPTX, &[STATICS, &kernels, &stores, &calls, more].concat());
}

fn assembled_pieces(log: &str) -> usize {
    assert_has(log, &["was joined from"]);
    log.matches("assembling a piece").count()
}

fn assert_same_lines(ours: &str, theirs: &str, what: &str) {
    assert_eq!(ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs), None, "{what}");
    assert!(ours == theirs && ours.lines().count() > 100, "{what}");
}

#[test]
fn pieces_get_the_code_of_the_whole_file() {
    let sandbox = Sandbox::new();
    program(&sandbox, 9, "");
    for (toolkit, cpu) in [
        ("cuda", "sm_70"),
        ("cuda", "sm_86"),
        ("cuda", "sm_90a"),
        ("cuda", "sm_100"),
        ("cuda-13", "sm_80"),
        ("cuda-13", "sm_120"),
    ] {
        let ptxas = tool(&format!("{toolkit}/bin/ptxas"));
        let mut linker = sandbox.linker(&format!("a.bc -a {cpu} --emit ptx,cubin -o out.ptx -v --ptxas"));
        assert!(assembled_pieces(&linker.arg(&ptxas).logs()) > 4);
        sandbox.command(&ptxas, &format!("-arch {cpu} out.ptx -o whole.cubin")).succeeds();
        let [joined, whole] = ["out.cubin", "whole.cubin"].map(|name| Cubin::read(&sandbox.path(name)));
        assert_eq!(joined.kernels.len(), KERNELS as usize + 2);
        assert_eq!(joined.statics, whole.statics, "{toolkit}, {cpu}");
        for ((name, ours), theirs) in joined.kernels.iter().zip(whole.kernels.values()) {
            // Only how the driver's own functions are called differs.
            if ours.instructions.iter().any(|one| one.starts_with("CALL.ABS")) {
                assert!(ours.instructions.len() <= theirs.instructions.len(), "{name}, {toolkit}, {cpu}");
                continue;
            }
            // ptxas reserves shared memory for every kernel of a file, if any of them has some.
            let uses_shared = ours.instructions.iter().any(|one| one.contains("STS"));
            let odd = ours.attributes.symmetric_difference(&theirs.attributes);
            let odd = Vec::from_iter(odd.filter(|one| uses_shared || !one.starts_with("SHARED:")));
            assert!(odd.is_empty() && ours.attributes.len() > 10, "{name}, {toolkit}, {cpu}: {odd:?}");
            // A static in constant memory has another offset, which is a number in code that indexes it.
            let is_indexing =
                ours.instructions.iter().any(|one| one.contains("c[0x3][R") || one.contains("c[0x3][UR"));
            if is_indexing {
                assert!(ours.instructions.len() <= theirs.instructions.len() + 1, "{name}, {toolkit}, {cpu}");
            } else {
                assert_same_lines(&ours.instructions.join("\n"), &theirs.instructions.join("\n"), name);
            }
        }
    }
}

#[test]
fn an_edit_assembles_one_piece_and_gives_the_same_bytes() {
    let sandbox = Sandbox::new();
    let link = |output: &str| {
        cached(&sandbox, &format!("a.bc -a sm_80 --emit cubin --report-file {output}.json -o {output}"))
            .logs()
    };
    program(&sandbox, 9, "");
    let all = assembled_pieces(&link("first"));
    assert_has(&link("again"), &["the cubin for sm_80 was found"]);
    assert!(
        sandbox.read("first") == sandbox.read("again")
            && sandbox.read("first.json") == sandbox.read("again.json")
    );
    program(&sandbox, 99, "");
    assert_eq!(assembled_pieces(&link("edited")), 1);
    // A new kernel is a new unit too, before all the others.
    program(&sandbox, 99, &large_kernel("added", 1, ""));
    assert!((1..all / 2).contains(&assembled_pieces(&link("grown"))));
    sandbox.linker("a.bc -a sm_80 --emit cubin -j 1 -o fresh").succeeds();
    assert!(sandbox.read("grown") == sandbox.read("fresh"));
}

/// A script hides nvlink, so the file is assembled whole.
#[test]
fn the_report_is_that_of_the_whole_file() {
    let sandbox = Sandbox::new();
    program(&sandbox, 9, "");
    sandbox.write("ptxas", format!("#!/bin/sh\nexec {:?} \"$@\"\n", tool("cuda/bin/ptxas")));
    sandbox.run("chmod +x ptxas");
    assert!(
        !sandbox.linker("a.bc -o out --report-file whole --ptxas ./ptxas -v").logs().contains("was joined")
    );
    assembled_pieces(&sandbox.linker("a.bc -o out --report-file joined -v").logs());
    assert_has(&sandbox.text("joined"), &["\"stack_bytes\": 2000"]);
    let without_padding = |name| sandbox.run(&format!("grep -v code_bytes {name}"));
    assert_same_lines(&without_padding("joined"), &without_padding("whole"), "the report");
}

#[test]
fn a_fault_in_a_piece_is_reported_at_its_line_in_the_ptx() {
    let sandbox = Sandbox::new();
    program(&sandbox, 9, &large_kernel("wrong", 1, "call void asm sideeffect \"nonsense;\", \"\"()"));
    sandbox.linker("a.bc -o out").succeeds();
    let line = 1 + sandbox.text("out").lines().position(|line| line.contains("nonsense")).unwrap();
    sandbox.linker("a.bc -o other --verify").is_refused(&[&format!("line {line};"), "nonsense"]);
}
