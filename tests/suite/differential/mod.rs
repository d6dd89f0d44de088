//! Random programs in several modules and archives, linked by ptx-link for a GPU and by lld for the CPU.

mod program;

use crate::support::cpu::RECORD_BYTES;
use crate::support::toolchain::Toolchain;
use crate::support::{AMDGPU, LINKER, NVPTX, Run, Sandbox, amdgpu, build_directory, cpu, gpu, text};
use fastrand::Rng;
use program::{ARCHIVES, Program};
use std::collections::BTreeMap;

const HOST: &str = "x86_64-unknown-linux-gnu";
const HOST_LAYOUT: &str = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";

/// Each GPU, with the features that choose its wavefront size.
const AMD_GPUS: [(&str, &str); 4] = [
    ("gfx90a", "+wavefrontsize64"),
    ("gfx942", "+wavefrontsize64"),
    ("gfx1100", "+wavefrontsize32"),
    ("gfx1100", "+wavefrontsize64"),
];

#[derive(Clone, Copy)]
struct Setup {
    triple: &'static str,
    has_machine_code: bool,
    /// Inputs come in any order, and archives may be named with `-l` or be linked whole.
    varies_command_line: bool,
    has_version_script: bool,
}

impl Setup {
    const NVPTX: Self = Self {
        triple: NVPTX,
        has_machine_code: false,
        varies_command_line: false,
        has_version_script: false,
    };
    const AMDGPU: Self = Self { triple: AMDGPU, ..Self::NVPTX };
}

fn for_target(ir: &str, triple: &str) -> String {
    let spellings = match triple {
        AMDGPU => ["amdgpu_kernel", "addrspace(1)", "addrspace(3)", "addrspace(5)", ", addrspace(5)"],
        NVPTX => ["ptx_kernel", "", "addrspace(3)", "", ""],
        _ => [""; 5],
    };
    let mut ir = ir.to_owned();
    for (word, spelling) in ["KERNEL", "GLOBAL", "SHARED", "PRIVATE", "ALLOCA"].into_iter().zip(spellings) {
        ir = ir.replace(word, spelling);
    }
    let layout =
        if triple == HOST { format!("target datalayout = \"{HOST_LAYOUT}\"\n") } else { String::new() };
    format!("target triple = \"{triple}\"\n{layout}{ir}")
}

/// Writes the same objects and archives into `gpu` and `cpu`. `llc` is the command for machine code.
fn write_inputs(sandbox: &Sandbox, program: &Program, triple: &str, llc: &str) {
    let mut script = String::new();
    for (number, module) in program.modules.iter().enumerate() {
        // ptx-link takes IR as text too, but not in an archive.
        let for_gpu = match module.archive {
            _ if module.is_machine_code => llc,
            Some(_) => "llvm-as-22 -",
            None => "cat",
        };
        let for_cpu = if module.is_machine_code {
            "llc-22 -O0 -filetype=obj -relocation-model=pic"
        } else {
            "llvm-as-22 -"
        };
        for (side, triple, compiler, archiver) in
            [("gpu", triple, for_gpu, "rc"), ("cpu", HOST, for_cpu, "rcS")]
        {
            let name = format!("{side}/m{number}");
            sandbox.write(format!("{name}.ll"), for_target(&module.ir, triple));
            script += &format!("{compiler} <{name}.ll >{name}.o\n");
            if let Some(archive) = module.archive {
                script += &format!("llvm-ar-22 {archiver} {side}/lib{archive}.a {name}.o\n");
            }
        }
    }
    sandbox.command("sh", "-ec").arg(script).succeeds();
}

/// The inputs, as both linkers are given them.
fn command_line(random: &mut Rng, program: &Program, varies: bool) -> String {
    let mut inputs = Vec::new();
    for (number, module) in program.modules.iter().enumerate() {
        if module.archive.is_none() {
            inputs.push(format!("m{number}.o"));
        }
    }
    for number in 0..ARCHIVES {
        if program.modules.iter().all(|module| module.archive != Some(number)) {
            continue;
        }
        let name = if varies && random.bool() { format!("-l{number}") } else { format!("lib{number}.a") };
        let is_whole = varies && random.u8(..3) == 0;
        inputs.push(if is_whole { format!("--whole-archive {name} --no-whole-archive") } else { name });
    }
    if varies {
        random.shuffle(&mut inputs);
    }
    format!("-L . {}", inputs.join(" "))
}

/// Each symbol is named as global, named as local, or left to the patterns.
fn version_script(random: &mut Rng) -> String {
    let (mut global, mut local) = ("k*;".to_owned(), String::new());
    for pattern in [" f*;", " s?;"] {
        if random.u8(..4) > 0 {
            global += pattern;
        }
    }
    for name in program::symbols() {
        match random.u8(..4) {
            0 => global += &format!(" {name};"),
            1 => local += &format!(" {name};"),
            _ => {}
        }
    }
    format!("{{ global: {global} local:{local} *; }};")
}

/// The binding of each of the program's functions and statics that a shared object exports.
fn exports(sandbox: &Sandbox, file: &str) -> BTreeMap<String, &'static str> {
    let (bytes, mut exports) = (sandbox.read(file), BTreeMap::new());
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    for symbol in &elf.dynsyms {
        let name = elf.dynstrtab[symbol.st_name].to_owned();
        if program::symbols().contains(&name) {
            exports.insert(name, goblin::elf::sym::bind_to_str(symbol.st_bind()));
        }
    }
    exports
}

#[derive(PartialEq)]
enum Verdict {
    Right,
    Refused,
}

fn check(sandbox: &Sandbox, seed: u64, setup: Setup) -> Result<Verdict, String> {
    let mut random = Rng::with_seed(seed);
    let program = program::generate(&mut random, setup.has_machine_code);
    let (cpu, features) = AMD_GPUS[random.usize(..AMD_GPUS.len())];
    let llc = format!("llc-22 -filetype=obj -mcpu={cpu} -mattr={features}");
    write_inputs(sandbox, &program, setup.triple, &llc);

    let mut arguments = command_line(&mut random, &program, setup.varies_command_line);
    if setup.has_version_script {
        sandbox.write("exports", version_script(&mut random));
        arguments += " --version-script=../exports";
    }
    let mut lld =
        sandbox.command("ld.lld-22", &format!("{arguments} --lto-O0 --threads=1 -shared -Bsymbolic -o out"));
    lld.current_dir(sandbox.path("cpu")).succeeds();

    // In lld's dialect, `-O` is not the optimiser's level.
    let level = ["O0", "O1", "O2", "O3"][random.usize(..4)];
    arguments = format!("-flavor gnu {arguments} -plugin-opt={level} -o out");
    if setup.triple == AMDGPU {
        arguments += &format!(" -plugin-opt=mcpu={cpu} -plugin-opt=-mattr={features}");
    }
    // Archives hold LLVM 22's bitcode, which older ones cannot read.
    let has_bitcode =
        program.modules.iter().any(|module| module.archive.is_some() && !module.is_machine_code);
    let mut toolchains = Toolchain::all_for_amdgpu();
    toolchains.retain(|toolchain| toolchain.llvm >= 22 || !has_bitcode);
    let toolchain = toolchains[random.usize(..toolchains.len())];
    sandbox.write("gpu/arguments", format!("{arguments}\nwith LLVM {}\n", toolchain.llvm));
    let linker = std::env::var_os("PTX_LINK_BASELINE").unwrap_or(LINKER.into());
    let linked =
        toolchain.with_llvm(sandbox.command(linker, &arguments)).current_dir(sandbox.path("gpu")).finish();
    let message = text(&linked.stderr);
    if !linked.status.success() {
        // A kernel in machine code can be given neither more LDS nor another division of its registers.
        let is_expected = |error: &str| {
            ["has no place for `tile", "before its accumulation registers"]
                .iter()
                .any(|why| error.contains(why))
                && error.contains("the kernel is machine code")
        };
        let is_clear = linked.status.code() == Some(1) && message.split("error: ").skip(1).all(is_expected);
        return if is_clear { Ok(Verdict::Refused) } else { Err(message) };
    }
    if !message.is_empty() {
        return Err(message);
    }
    if setup.has_version_script {
        let [ours, theirs] = ["gpu/out", "cpu/out"].map(|file| exports(sandbox, file));
        if ours != theirs {
            return Err(format!("it exports {ours:?}, and lld {theirs:?}"));
        }
    }

    let records = cpu::records(3);
    for kernel in &program.kernels {
        let actual = if setup.triple == AMDGPU {
            run_on_amdgpu(sandbox, kernel, &records)?
        } else {
            gpu::emulate_each(&sandbox.text("gpu/out"), kernel, &records)?
        };
        if actual != cpu::run(&sandbox.path("cpu/out"), kernel, &records) {
            return Err(format!("{kernel} computes something else"));
        }
    }
    Ok(Verdict::Right)
}

/// Runs a kernel in one thread on each record, from a fresh load.
fn run_on_amdgpu(sandbox: &Sandbox, kernel: &str, records: &[u8]) -> Result<Vec<u8>, String> {
    let (mut device, mut results) = (amdgpu::try_load(&sandbox.path("gpu/out"))?, Vec::new());
    for record in records.chunks(RECORD_BYTES) {
        results.extend(amdgpu::run_records(&mut device, kernel, record)?);
    }
    Ok(results)
}

/// `PTX_LINK_PROGRAMS=FIRST..END` chooses the seeds, and `PTX_LINK_BASELINE` another linker to try.
/// A program that fails is kept in `target/tmp`.
fn check_all(name: &str, usual_count: u64, setup: Setup) {
    let seeds = std::env::var("PTX_LINK_PROGRAMS").unwrap_or(format!("0..{usual_count}"));
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut right, mut refused, mut failures) = (0, 0, Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let sandbox = Sandbox::new();
        match check(&sandbox, seed, setup) {
            Ok(Verdict::Right) => right += 1,
            Ok(Verdict::Refused) => refused += 1,
            Err(why) => {
                let kept = build_directory(&format!("random-programs/{name}-{seed}"));
                sandbox.command("cp", "-R .").arg(&kept).succeeds();
                failures.push(format!("{}: {}", kept.display(), why.trim_end()));
            }
        }
    }
    println!("{name}: {right} right, {refused} refused, {} wrong", failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(right + refused < 10 || right > refused, "only {right} programs link, and {refused} are refused");
}

#[test]
fn random_programs_agree_with_lld_on_nvptx() {
    check_all("nvptx", 40, Setup::NVPTX);
}

#[test]
fn random_programs_agree_with_lld_on_amdgpu() {
    check_all("amdgpu", 24, Setup::AMDGPU);
}

#[test]
fn random_programs_with_machine_code_are_right_or_refused() {
    check_all(
        "machine-code",
        40,
        Setup { has_machine_code: true, varies_command_line: true, ..Setup::AMDGPU },
    );
}

#[test]
fn random_programs_take_inputs_in_llds_order() {
    check_all("order", 40, Setup { varies_command_line: true, ..Setup::NVPTX });
}

#[test]
fn random_programs_export_what_lld_does() {
    check_all("exports", 12, Setup { has_version_script: true, ..Setup::AMDGPU });
}
