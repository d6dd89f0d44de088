//! Random programs in several modules and archives, linked by ptx-link and by lld for the CPU.
//! Every definition leaves its own mark on the result, so equal results mean equal winners.

use crate::support::{NVPTX, Run, Sandbox, cpu, gpu, text};
use fastrand::Rng;
use std::fmt::Write;

const HOST: &str = "target triple = \"x86_64-unknown-linux-gnu\"
target datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"
";
const FUNCTIONS: usize = 7;
const STATICS: usize = 3;

struct Program {
    /// Each module's IR, and the archive that it is in, if any.
    modules: Vec<(String, Option<usize>)>,
    kernels: Vec<String>,
}

/// A function calls only later ones, so that all end. At most one definition of a name is strong.
fn generate(random: &mut Rng) -> Program {
    let count = random.usize(2..6);
    let mut linkages = |_| {
        let (home, is_strong) = (random.usize(..count), random.bool());
        let elsewhere = [None, None, Some("weak"), Some("linkonce"), Some("internal")];
        (0..count)
            .map(|module| {
                if module != home {
                    elsewhere[random.usize(..5)]
                } else {
                    Some(if is_strong { "" } else { "weak" })
                }
            })
            .collect::<Vec<_>>()
    };
    let functions: Vec<_> = (0..FUNCTIONS).map(&mut linkages).collect();
    let statics: Vec<_> = (0..STATICS).map(&mut linkages).collect();
    let mut program = Program { modules: Vec::new(), kernels: Vec::new() };
    for module in 0..count {
        let archive = (module > 0 && random.bool()).then(|| random.usize(..2));
        let mut ir = String::new();
        for (number, linkages) in statics.iter().enumerate() {
            let _ = match linkages[module] {
                Some(linkage) => writeln!(ir, "@s{number} = {linkage} global i32 {}", random.u16(..)),
                None => writeln!(ir, "@s{number} = external global i32"),
            };
        }
        for (number, linkages) in functions.iter().enumerate() {
            let Some(linkage) = linkages[module] else {
                let _ = writeln!(ir, "declare i32 @f{number}(i32, ptr)");
                continue;
            };
            let body = body(random, number + 1);
            let _ = match random.u8(..4) {
                0 => writeln!(
                    ir,
                    "@f{number} = {linkage} alias i32 (i32, ptr), ptr @body{number}\ndefine internal i32 @body{number}{body}"
                ),
                _ => writeln!(ir, "define {linkage} i32 @f{number}{body}"),
            };
        }
        for number in 0..if archive.is_some() { 0 } else { random.usize(1..3) } {
            let (name, callee) = (format!("k{module}_{number}"), random.usize(..3));
            let _ = writeln!(
                ir,
                "define KERNEL void @{name}(ptr %p) {{\n%x = load i32, ptr %p\n%r = call i32 @f{callee}(i32 %x, ptr %p)\nstore i32 %r, ptr %p\nret void\n}}"
            );
            program.kernels.push(name);
        }
        program.modules.push((ir, archive));
    }
    // Dead code must not keep members from being loaded as lld loads them.
    let all = (0..FUNCTIONS)
        .map(|number| format!("ptr @f{number}"))
        .chain((0..STATICS).map(|number| format!("ptr @s{number}")));
    let _ = writeln!(
        program.modules[0].0,
        "@_ZN3allE = global [{} x ptr] [{}]",
        FUNCTIONS + STATICS,
        all.collect::<Vec<_>>().join(", ")
    );
    program
}

fn body(random: &mut Rng, first_callee: usize) -> String {
    let mut ir = format!("(i32 %x, ptr %p) {{\n%v0 = xor i32 %x, {}\n", random.u16(..));
    let steps = random.usize(1..4);
    for step in 1..=steps {
        let (last, align) = (step - 1, 1 << random.u8(..5));
        let _ = match random.u8(..3) {
            0 if first_callee < FUNCTIONS => writeln!(
                ir,
                "%t{step} = call i32 @f{}(i32 %v{last}, ptr %p)",
                random.usize(first_callee..FUNCTIONS)
            ),
            1 => writeln!(
                ir,
                "%t{step} = load i32, ptr @s{0}\nstore i32 %v{last}, ptr @s{0}",
                random.usize(..STATICS)
            ),
            _ => writeln!(
                ir,
                "%to{step} = getelementptr i8, ptr %p, i64 {}\n%from{step} = getelementptr i8, ptr %p, i64 {}\n\
                 call void @llvm.memmove.p0.p0.i64(ptr align {align} %to{step}, ptr align {align} %from{step}, i64 {}, i1 false)\n\
                 %t{step} = load i32, ptr %to{step}, align 1",
                random.usize(..20) * align,
                random.usize(..20) * align,
                random.usize(..600)
            ),
        };
        let _ = writeln!(ir, "%m{step} = mul i32 %v{last}, 31\n%v{step} = add i32 %m{step}, %t{step}");
    }
    ir + &format!("ret i32 %v{steps}\n}}")
}

fn check(seed: u64) {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(seed));
    let program = generate(&mut random);
    let (mut objects, mut archives) = (String::new(), [String::new(), String::new()]);
    for (number, (ir, archive)) in program.modules.iter().enumerate() {
        sandbox.write(
            format!("gpu/m{number}.ll"),
            format!("target triple = \"{NVPTX}\"\n{}", ir.replace("KERNEL", "ptx_kernel")),
        );
        sandbox.write(format!("cpu/m{number}.ll"), HOST.to_owned() + &ir.replace("KERNEL", ""));
        *archive.map_or(&mut objects, |archive| &mut archives[archive]) += &format!(" m{number}.o");
    }
    let mut script = String::new();
    for (number, (_, archive)) in program.modules.iter().enumerate() {
        let assembler = if archive.is_some() { "llvm-as-22 -" } else { "cat" };
        script += &format!(
            "{assembler} <gpu/m{number}.ll >gpu/m{number}.o; llvm-as-22 cpu/m{number}.ll -o cpu/m{number}.o\n"
        );
    }
    for (number, members) in archives.iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        script += &format!(
            "(cd gpu; llvm-ar-22 rc {number}.a {members}); (cd cpu; llvm-ar-22 rcS {number}.a {members})\n"
        );
        objects += &format!(" {number}.a");
    }
    script += &format!("cd cpu; ld.lld-22 --lto-O0 --threads=1 -shared -Bsymbolic {objects} -o plain.so");
    sandbox.command("sh", "-ec").arg(script).succeeds();
    let level = ["-O0", "-O2"][random.usize(..2)];
    let linked = sandbox.linker(&format!("{objects} {level} -o -")).current_dir(sandbox.path("gpu")).finish();
    assert!(linked.status.success(), "seed {seed}: {}", text(&linked.stderr));
    let records = cpu::records(3);
    for kernel in &program.kernels {
        let actual = gpu::emulate_each(&text(&linked.stdout), kernel, &records);
        let actual = actual.unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        let expected = cpu::run(&sandbox.path("cpu/plain.so"), kernel, &records);
        assert!(actual == expected, "seed {seed}: {kernel} differs in{objects}: {:#?}", program.modules);
    }
}

/// `PTX_LINK_PROGRAMS=FIRST..END` chooses the seeds.
#[test]
fn random_programs_agree_with_lld() {
    let seeds = std::env::var("PTX_LINK_PROGRAMS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check);
}
