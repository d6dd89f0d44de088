//! Runs linked IR on the CPU, one thread at a time, to see what it computes.

use super::rust::Rust;
use super::{Run, Sandbox, build_directory, isolated, repository, text};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// As in `fixtures/record.rs`.
pub const RECORD_BYTES: usize = 1024;

/// Turns the IR from `--emit llvm-ir` into a shared library for this machine.
pub fn retarget(ir: &str, library: &Path) {
    let mut host = String::new();
    for line in ir.lines().filter(|line| !line.starts_with("target ")) {
        let mut line = line.to_owned();
        if line.starts_with("attributes ") {
            line = format!("{} = {{ nounwind }}", line.split(" = ").next().unwrap());
        }
        // The CPU has one address space.
        for space in [1, 3, 4, 5, 101] {
            line = line
                .replace(&format!(", addrspace({space})"), "")
                .replace(&format!(" addrspace({space})"), "");
        }
        for (gpu, cpu) in [
            ("addrspacecast", "bitcast"),
            ("ptx_kernel ", ""),
            ("amdgpu_kernel ", ""),
            ("@llvm.nvvm.", "@\"gpu."),
            ("@llvm.amdgcn.", "@\"gpu."),
        ] {
            line = line.replace(gpu, cpu);
        }
        // Thread numbers are zero, fences do nothing, and all memory is as private as the stack.
        if let Some((before, rest)) = line.split_once("@\"gpu.") {
            let (name, after) = rest.split_once('(').unwrap();
            let constant = ["read.ptx.sreg", "work", "membar", "isspacep.local"];
            let body = computing_body(name);
            assert!(
                body.is_some() || constant.iter().any(|known| name.starts_with(known)),
                "cannot run {name}"
            );
            line = format!("{before}@\"gpu.{name}\"({after}");
            if let Some(declared) = line.strip_prefix("declare ") {
                let result = match declared.split(' ').next() {
                    Some("i1") => "i1 true",
                    Some("void") => "void",
                    _ => "i32 0",
                };
                let (declared, body) =
                    (declared.replace(" immarg", ""), body.unwrap_or(format!("ret {result}")));
                line = format!("define {declared} {{ {body} }}");
            }
        }
        host += &line;
        host.push('\n');
    }
    let source = library.with_extension("host.ll");
    std::fs::write(&source, host).unwrap();
    let object = library.with_extension("host.o");
    let mut llc = isolated(Rust::DEFAULT.llvm_tool("llc"));
    llc.args(["-O0", "-filetype=obj", "-relocation-model=pic", "-o"]).arg(&object).arg(source).succeeds();
    let mut linker = isolated("clang-22");
    linker
        .args(["-shared", "-fuse-ld=lld", "-Wl,-Bsymbolic", "-lm", "-o"])
        .arg(library)
        .arg(object)
        .succeeds();
}

/// For the intrinsics that the workarounds add.
fn computing_body(intrinsic: &str) -> Option<String> {
    let extend = match intrinsic {
        "softwqm.i32" => return Some("ret i32 %0".to_owned()),
        "softwqm.v4i32" => return Some("ret <4 x i32> %0".to_owned()),
        "sdot4" => "sext",
        "udot4" => "zext",
        _ => return None,
    };
    Some(format!(
        "%a = bitcast i32 %0 to <4 x i8>
         %b = bitcast i32 %1 to <4 x i8>
         %x = {extend} <4 x i8> %a to <4 x i32>
         %y = {extend} <4 x i8> %b to <4 x i32>
         %products = mul <4 x i32> %x, %y
         %sum = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %products)
         %total = add i32 %sum, %2
         ret i32 %total"
    ))
}

/// The kernels that a source file defines with `kernels!`.
pub fn kernels_in(source: &Path) -> Vec<String> {
    let source = std::fs::read_to_string(source).unwrap();
    source
        .lines()
        .filter_map(|line| Some(line.trim().strip_prefix("fn ")?.split_once("(record) ")?.0.to_owned()))
        .collect()
}

/// Builds a fixture as plain Rust.
pub fn reference(source: &Path, library: &Path) {
    let mut rustc = Rust::DEFAULT.command("rustc");
    rustc
        .args(["--edition=2024", "--crate-type=cdylib", "-Awarnings", "-O"])
        .arg(source)
        .arg("-o")
        .arg(library)
        .succeeds();
}

/// Runs a kernel on each record, and returns the records.
pub fn run(library: &Path, kernel: &str, records: &[u8]) -> Vec<u8> {
    static RUNNER: OnceLock<PathBuf> = OnceLock::new();
    let runner = RUNNER.get_or_init(|| {
        let (runner, fresh) = (build_directory("cpu").join("run-records"), Sandbox::new());
        let staged =
            runner.with_extension(fresh.path("").file_name().unwrap().to_str().unwrap().trim_matches('.'));
        isolated("cc").arg(repository("tests/support/run_records.c")).arg("-o").arg(&staged).succeeds();
        std::fs::rename(staged, &runner).unwrap();
        runner
    });
    // Tests that run at once may share a library.
    let sandbox = Sandbox::new();
    sandbox.write("records", records);
    let input = std::fs::File::open(sandbox.path("records")).unwrap();
    let output = isolated(runner).arg(library).arg(kernel).stdin(input).finish();
    assert!(
        output.status.success(),
        "{kernel} in {}: {} {}",
        library.display(),
        output.status,
        text(&output.stderr)
    );
    output.stdout
}

/// Seeded records: a third are random bytes, and the rest have many edge values of 32 and 64 bits.
pub fn records(count: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(7);
    let reals = [
        0.0,
        1.0,
        0.5,
        3.0,
        1e10,
        2.5,
        f64::INFINITY,
        f64::NAN,
        f64::MAX,
        f64::MIN_POSITIVE,
        5e-324,
        1e-45,
        1e-38,
        3.4e38,
    ];
    let mut bytes = Vec::new();
    for record in 0..count {
        for _ in 0..RECORD_BYTES / 8 {
            let nudge = random.u64(..3).wrapping_sub(1);
            let real = if random.bool() {
                reals[random.usize(..reals.len())]
            } else {
                2f64.powi(random.i32(-4..130))
            } * [1.0, -1.0][random.usize(..2)];
            let word = match if record % 3 == 0 { 0 } else { random.u8(..7) } {
                0 => random.u64(..),
                1 => real.to_bits().wrapping_add(nudge),
                2 => {
                    u64::from((real as f32).to_bits()) << 32
                        | u64::from((reals[random.usize(..reals.len())] as f32).to_bits())
                }
                3 => (1u64 << random.u8(..64)).wrapping_add(nudge),
                4 => nudge,
                5 => 1 << random.u8(..64) | 1 << random.u8(..64),
                _ => random.u64(..) >> random.u8(..64),
            };
            bytes.extend(word.to_le_bytes());
        }
    }
    bytes
}
