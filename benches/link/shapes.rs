//! Inputs of one extreme shape each, at two sizes, beside `opt | llc`.

use crate::support::rust::Rust;
use crate::support::{Sandbox, triple_of};
use crate::timing::{measure, show};

pub struct Shape {
    pub cpus: &'static [&'static str],
    /// The larger size. The other is a tenth of it.
    size: usize,
    /// The text of each input.
    inputs: fn(usize) -> Vec<String>,
}

const BOTH: &[&str] = &["sm_70", "gfx90a"];
const NVIDIA: &[&str] = &["sm_70"];

pub const SHAPES: &[(&str, Shape)] = &[
    ("statics", Shape { cpus: BOTH, size: 40_000, inputs: statics }),
    ("strings", Shape { cpus: BOTH, size: 32_000, inputs: strings }),
    ("counters", Shape { cpus: BOTH, size: 32_000, inputs: counters }),
    ("table", Shape { cpus: BOTH, size: 100_000, inputs: table }),
    ("fixed-copies", Shape { cpus: NVIDIA, size: 200, inputs: |count| copies(count, "400") }),
    ("sized-copies", Shape { cpus: NVIDIA, size: 400, inputs: |count| copies(count, "%n") }),
    ("calls", Shape { cpus: NVIDIA, size: 100_000, inputs: |depth| vec![calls(depth, false).concat()] }),
    ("inputs", Shape { cpus: NVIDIA, size: 10_000, inputs: |count| calls(count, true) }),
    ("bytes", Shape { cpus: NVIDIA, size: 100_000_000, inputs: bytes }),
];

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// Each is large enough for a unit of its own.
fn kernels(count: usize, code: &str) -> String {
    let steps = list(160, "\n", |n| {
        format!("%m{n} = mul i32 %v{n}, {}\n%v{} = xor i32 %m{n}, %v0", 2 * n + 1001, n + 1)
    });
    let end = "store volatile i32 %v160, ptr %p\nret void\n}\n";
    list(count, "", |n| format!("\ndefine KERNEL void @k{n}(ptr %p, i32 %v0) {{\n{code}\n{steps}\n{end}"))
}

/// Two kernels or more that read `@table`, whose entries have this type.
fn readers(count: usize, entry: &str) -> String {
    let read = format!(
        "%at = getelementptr {entry}, ptr addrspace(1) @table, i32 %v0\n%x = load i32, ptr addrspace(1) %at\nstore volatile i32 %x, ptr %p"
    );
    kernels(count, &read)
}

fn statics(count: usize) -> Vec<String> {
    vec![list(count, "\n", |n| format!("@s{n} = addrspace(1) global i32 {n}")) + &kernels(2, "")]
}

/// A table of pointers to `pointee`s.
fn pointers(count: usize, pointee: fn(usize) -> String) -> Vec<String> {
    let pointees = list(count, "\n", |n| format!("@s{n} = {}", pointee(n)));
    let entries = list(count, ", ", |n| format!("ptr @s{n}"));
    vec![
        format!("{pointees}\n@table = internal addrspace(1) constant [{count} x ptr] [{entries}]")
            + &readers(2, "ptr"),
    ]
}

fn strings(count: usize) -> Vec<String> {
    pointers(count, |n| format!("private unnamed_addr constant [12 x i8] c\"name{n:08}\""))
}

fn counters(count: usize) -> Vec<String> {
    pointers(count, |n| format!("internal global i32 {n}"))
}

fn table(count: usize) -> Vec<String> {
    const ENTRY: &str = "{ i32, float, i16 }";
    let entries = list(count, ", ", |n| format!("{ENTRY} {{ i32 {n}, float {n}.0, i16 {} }}", n % 999));
    vec![
        format!("@table = internal addrspace(1) constant [{count} x {ENTRY}] [{entries}]")
            + &readers(64, ENTRY),
    ]
}

fn copies(count: usize, length: &str) -> Vec<String> {
    let alignment = if length == "%n" { 1 } else { 4 };
    let copy = |n: usize| {
        format!(
            "%to{n} = getelementptr i8, ptr %p, i64 {}\n%from{n} = getelementptr i8, ptr %q, i64 {}
            call void @llvm.memcpy.p0.p0.i64(ptr align {alignment} %to{n}, ptr align {alignment} %from{n}, i64 {length}, i1 false)",
            n * 1004,
            n * 772
        )
    };
    vec![format!(
        "define KERNEL void @k(ptr %p, ptr %q, i64 %n) {{\n{}\nret void\n}}",
        list(count, "\n", copy)
    )]
}

/// A chain of functions. If they are `apart`, each declares the next.
fn calls(depth: usize, are_apart: bool) -> Vec<String> {
    let calling = |next: usize, head: String| {
        let declaration = if are_apart { format!("declare void @f{next}(ptr)") } else { String::new() };
        format!(
            "{declaration}\n{head} {{\nstore volatile i32 {next}, ptr %p\ncall void @f{next}(ptr %p)\nret void\n}}\n"
        )
    };
    let chain = (0..depth).map(|n| calling(n + 1, format!("define void @f{n}(ptr %p) noinline")));
    let ends = [
        calling(0, "define KERNEL void @k(ptr %p)".into()),
        format!("define void @f{depth}(ptr %p) {{\nret void\n}}\n"),
    ];
    ends.into_iter().chain(chain).collect()
}

fn bytes(count: usize) -> Vec<String> {
    vec![format!("@big = global [{count} x i8] c\"{}\"", "0123456789".repeat(count / 10)) + &kernels(1, "")]
}

pub fn compare(shape: &Shape, cpu: &str) {
    let mut smaller = None;
    for size in [shape.size / 10, shape.size] {
        let (sandbox, mut inputs) = (Sandbox::new(), (shape.inputs)(size));
        let is_amdgpu = cpu.starts_with("gfx");
        // AMDGPU has no statics in the generic address space.
        if is_amdgpu && inputs[0].contains("[ptr @s0") {
            inputs[0] =
                inputs[0].replace(" x ptr]", " x ptr addrspace(1)]").replace("ptr @s", "ptr addrspace(1) @s");
            inputs[0] = inputs[0]
                .replace("addr constant", "addr addrspace(1) constant")
                .replace("internal global", "internal addrspace(1) global");
        }
        sandbox.assemble("a", triple_of(cpu), &inputs[0]);
        (1..inputs.len()).for_each(|n| sandbox.write(format!("in{n}.ll"), &inputs[n]));
        sandbox.write("others", (1..inputs.len()).map(|n| format!("in{n}.ll\n")).collect::<String>());
        let output = sandbox.path("out");
        let ours = measure(&output, || sandbox.linker(&format!("a.bc @others -a {cpu} -o out")));
        show(&format!("ptx-link, {size}"), ours, smaller);
        smaller = ours;
        if size == shape.size {
            let first =
                if inputs.len() > 1 { "llvm-link --suppress-warnings a.bc @others" } else { "cat a.bc" };
            let kind = if is_amdgpu { "obj" } else { "asm" };
            sandbox.write(
                "peer",
                format!(
                    "PATH=$1:$PATH; {first} | opt -O2 -mcpu={cpu} | llc -mcpu={cpu} -filetype={kind} -o out"
                ),
            );
            let peer = || {
                let mut shell = sandbox.command("sh", "peer");
                shell.arg(Rust::DEFAULT.llvm_tool("llc").parent().unwrap());
                shell
            };
            show("opt | llc", measure(&output, peer), ours);
        }
    }
}
