//! Times the device link of a generated project, whose files share functions and tables of them.

use crate::support::{LINKER, Run, Sandbox, build_directory, clang, isolated, tool};
use crate::timing::{measure, measure_in_turn, show};
use std::path::{Path, PathBuf};
use std::process::Command;

const FILES: usize = 100;
const KERNELS_IN_A_FILE: usize = 10;
const EDITED_FILE: usize = 37;
const HEADER: &str = include_str!("kernels/project.h");

/// `constant` is what an edit changes, in the file's kernels and in its entry of each table.
fn source(file: usize, constant: usize) -> String {
    let next = (file + 1) % FILES;
    let mut text = format!(
        "{HEADER}\nDEVICE float scale_{next}(float);\nDEVICE float scale_{file}(float x) {{ return x * {file}.5f + 1; }}\n\
         DEVICE void step_{file}(Tile &tile, int n) {{ for (int i = 0; i < n; i++) smooth<{}>(tile, {constant}.25f); }}\n\
         DEVICE float combine_{file}(float a, float b) {{ return polynomial<{}>(a / b) + {constant}; }}\n\
         struct Op{file} {{ DEVICE static float apply(float x) {{ return scale_{next}(x) - {constant}; }} }};\n",
        1 + file % 3,
        3 + file % 5
    );
    for kernel in 0..KERNELS_IN_A_FILE {
        text += &format!(
            "template GLOBAL void collective<Op{file}, {kernel}>(const float *, float *, const int *, int);\n"
        );
    }
    if file == 0 {
        let each =
            |pattern: &str| (0..FILES).map(|n| pattern.replace('#', &n.to_string())).collect::<String>();
        text += &each("DEVICE void step_#(Tile &, int);\nDEVICE float combine_#(float, float);\n");
        text += &format!("DEVICE Step steps[] = {{{}}};\n", each("step_#, "));
        text += &format!("DEVICE Combine const combiners[] = {{{}}};\n", each("combine_#, "));
    }
    text
}

/// clang's output is kept.
fn compile(cpu: &str, source: &str) -> PathBuf {
    let path = build_directory("clang-project")
        .join(format!("{cpu}-{:016x}", xxhash_rust::xxh3::xxh3_64(source.as_bytes())));
    let bitcode = path.with_extension("bc");
    if !bitcode.exists() {
        std::fs::write(path.with_extension("cu"), source).unwrap();
        let mut clang = clang::offloading(cpu);
        clang.args(
            "-O3 -fgpu-rdc -foffload-lto -nogpuinc -nogpulib --offload-device-only --no-gpu-bundle-output"
                .split(' '),
        );
        clang.args(["-emit-llvm", "-c", "-o"]).arg(&bitcode).arg(path.with_extension("cu")).succeeds();
    }
    bitcode
}

/// A linker in `directory`, with the arguments that clang 22 gives it.
fn device_link(directory: &Path, cpu: &str, flags: &[&str], inputs: &[PathBuf], output: &Path) -> Command {
    let is_amd = cpu.starts_with("gfx");
    let mut link = isolated(directory.join(if is_amd { "lld" } else { "clang-nvlink-wrapper" }));
    if is_amd {
        link.args(
            "-flavor gnu -m elf64_amdgpu --no-undefined -shared -plugin-opt=-amdgpu-internalize-symbols"
                .split(' '),
        );
        link.args(["--lto-partitions=8", "--lto-CGO3"]);
    } else {
        link.args(["-arch", cpu, "--plugin-opt=-mattr=+ptx88"])
            .arg(format!("--cuda-path={}", tool("cuda-sdk").display()));
    }
    link.args([&format!("-plugin-opt=mcpu={cpu}"), "-plugin-opt=O3"])
        .args(flags)
        .args(inputs)
        .arg("-o")
        .arg(output);
    link
}

/// `flags` go to both linkers.
pub fn compare(cpu: &str, flags: &[&str]) {
    let sandbox = Sandbox::new();
    let (output, stand_ins) = (sandbox.path("out"), sandbox.path("tools"));
    isolated(LINKER).arg(format!("--clang-tools={}", stand_ins.display())).succeeds();
    let mut inputs: Vec<_> = (0..FILES).map(|file| compile(cpu, &source(file, 1))).collect();
    let ours = |cache: usize, inputs: &[PathBuf]| {
        let mut link = device_link(&stand_ins, cpu, flags, inputs, &output);
        link.env_remove("PTX_LINK_NO_CACHE").env("PTX_LINK_CACHE_DIR", sandbox.path(format!("cache{cache}")));
        link
    };
    let mut caches = 0..;
    let mut by_clang = || device_link("/usr/lib/llvm-22/bin".as_ref(), cpu, flags, &inputs, &output);
    let [cold, theirs] =
        measure_in_turn(&output, [&mut || ours(caches.next().unwrap(), &inputs), &mut by_clang]);
    show("ptx-link, cold", cold, None);
    show("clang's", theirs, cold);
    let mut constants = 2..;
    let edited = measure(&output, || {
        inputs[EDITED_FILE] = compile(cpu, &source(EDITED_FILE, constants.next().unwrap()));
        ours(0, &inputs)
    });
    show("ptx-link, one file edited", edited, None);
    show("clang's", theirs, edited);
}
