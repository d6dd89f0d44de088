//! ptx-link as clang's device linker, and the commands of `docs/other-compilers.md`.

use crate::command_line::two_files;
use crate::support::{
    AMDGPU, LINKER, Run, Sandbox, amdgpu, assert_has, assert_lacks, clang, output, repository, text, tool,
};
use emulator::{Argument, Device, Launch};
use goblin::elf::{Elf, header};
use std::path::{Path, PathBuf};
use std::process::Command;

const SCALE: &str = "_Z5scaleILi3EEvPf";

/// `fixtures/clang`, with a `bin` that has the tools under the names that the docs use.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in repository("fixtures/clang").read_dir().unwrap().map(Result::unwrap) {
        sandbox.write(file.file_name(), std::fs::read(file.path()).unwrap());
    }
    let quoted = |path: &Path| format!("'{}'", path.display());
    let places: String = clang::places().iter().map(|flag| format!(" '{flag}'")).collect();
    for (name, command) in [
        ("clang", format!("clang-22{places}")),
        ("clang++", format!("clang++-22{places}")),
        ("ldc2", quoted(&tool("ldc/bin/ldc2"))),
        (
            "zig",
            format!(
                "env ZIG_GLOBAL_CACHE_DIR=zig-cache {}",
                quoted(&tool(&format!("zig/bin/{}-conda-linux-gnu-zig", std::env::consts::ARCH)))
            ),
        ),
        ("ptx-link", quoted(LINKER.as_ref())),
    ] {
        sandbox.write(format!("bin/{name}"), format!("#!/bin/sh\nexec {command} \"$@\"\n"));
    }
    sandbox.run("chmod -R +x bin");
    sandbox
}

/// Runs a script with ptx-link as the device linker, and returns how many links it made.
#[track_caller]
fn links_in(sandbox: &Sandbox, script: &str) -> usize {
    let path = format!(
        "{}:{}:{}",
        sandbox.path("bin").display(),
        tool("cuda-sdk/bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = sandbox.command("sh", "-ec");
    shell
        .arg(script)
        .env("PATH", path)
        .env("XDG_DATA_HOME", sandbox.path("my data"))
        .env("PTX_LINK_LOG", "info");
    shell.env_remove("COMPILER_PATH").logs().matches("ptx-link: linking for ").count()
}

fn documented(language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(repository("docs/other-compilers.md")).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned())
        .collect()
}

/// Runs commands after the documented line.
#[track_caller]
fn links_by_clang(sandbox: &Sandbox, commands: &str) -> usize {
    links_in(sandbox, &(documented("sh")[0].clone() + commands))
}

/// Writes out the cubins and code objects in a host program.
fn device_code(sandbox: &Sandbox, program: &str) -> Vec<PathBuf> {
    let bytes = sandbox.read(program);
    let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x7fELF"));
    let images = starts.filter_map(|at| {
        let elf = Elf::parse_header(&bytes[at..]).ok()?;
        let ends =
            [(elf.e_shoff, elf.e_shnum * elf.e_shentsize), (elf.e_phoff, elf.e_phnum * elf.e_phentsize)];
        let length = ends.map(|(start, size)| start as usize + usize::from(size)).into_iter().max()?;
        [header::EM_AMDGPU, header::EM_CUDA].contains(&elf.e_machine).then(|| {
            sandbox.write(format!("{program}.{at}"), &bytes[at..at + length]);
            sandbox.path(format!("{program}.{at}"))
        })
    });
    images.collect()
}

#[track_caller]
fn run_on_float(device: &mut dyn Device, kernel: &str, input: f32) -> f32 {
    let mut bytes = input.to_le_bytes();
    device.launch(kernel, &Launch::linear(1, 1), &mut [Argument::Buffer(&mut bytes)]).unwrap();
    f32::from_le_bytes(bytes)
}

#[track_caller]
fn check_main(image: &Path) {
    let mut device = output::emulate(image);
    assert_eq!(run_on_float(&mut *device, SCALE, 2.0), 12.5);
    assert!((run_on_float(&mut *device, "wave", 1.0) - 1f32.sin()).abs() < 1e-6);
}

/// No emulator runs a cubin.
#[track_caller]
fn check_cubin(sandbox: &Sandbox, image: &Path, defined: &[&str]) {
    let symbols = sandbox.command("llvm-nm-22", "--defined-only").arg(image).succeeds();
    assert_has(&symbols, defined);
    sandbox.command(tool("cuda/bin/nvdisasm"), "-c").arg(image).succeeds();
}

#[test]
fn the_documented_device_links_work() {
    let sandbox = project();
    assert_eq!(links_by_clang(&sandbox, &documented("sh")[1]), 3);
    check_cubin(&sandbox, &device_code(&sandbox, "cuda-app")[0], &[SCALE, " wave", " launches", " offset"]);
    let hip = &device_code(&sandbox, "hip-app")[0];
    check_main(hip);
    assert_has(&output::check(hip).text, &[" launches", " offset"]);
    assert_eq!(amdgpu::kernels_by_comgr(hip), [SCALE, "wave"]);
    assert_eq!(run_on_float(&mut *output::emulate(&sandbox.path("opencl.hsaco")), "scale", 2.0), 12.0);
}

#[test]
fn the_documented_standalone_links_work() {
    let sandbox = project();
    assert_eq!(links_in(&sandbox, &documented("sh")[2]), 7);
    let kernels = |file: &str| output::check(&sandbox.path(file)).kernels;
    for file in ["cuda.ptx", "hip.hsaco"] {
        assert_eq!(kernels(file), [SCALE, "wave"]);
        check_main(&sandbox.path(file));
    }
    for file in ["opencl-amd.hsaco", "opencl-nvidia.ptx"] {
        assert_eq!(kernels(file), ["scale"]);
        assert_eq!(run_on_float(&mut *output::emulate(&sandbox.path(file)), "scale", 2.0), 12.0);
    }
    assert!(!kernels("d.ptx").is_empty());
    for file in ["zig.ptx", "zig.hsaco"] {
        assert_eq!(kernels(file), ["a", "b", "scale"]);
        let (mut bytes, count) = ([1, 255, 7], 2u32.to_le_bytes());
        let arguments = &mut [Argument::Buffer(&mut bytes), Argument::Value(&count)];
        output::emulate(&sandbox.path(file)).launch("b", &Launch::linear(1, 1), arguments).unwrap();
        assert_eq!(bytes, [2, 0, 7]);
    }
}

#[test]
fn openmp_kernels_run_with_the_runtime_that_is_found() {
    let sandbox = project();
    assert_eq!(documented("sh").len(), 4, "every command of the page is run by some test");
    assert_eq!(links_in(&sandbox, &documented("sh")[3]), 2);
    let mut files = vec!["openmp.ptx", "openmp.hsaco"];
    if cfg!(not(feature = "static-llvm")) {
        let llvm = format!("/usr/lib/{}-linux-gnu/libLLVM.so.19.1", std::env::consts::ARCH);
        sandbox.linker("openmp-nvidia.bc -o own-release.ptx --llvm").arg(llvm).succeeds();
        files.push("own-release.ptx");
    }
    for file in files {
        let checked = output::check(&sandbox.path(file));
        assert_has(&checked.text, &["__omp_rtl_device_environment", "_kernel_environment", "bias"]);
        let floats = |values: [f32; 3]| values.map(f32::to_le_bytes).concat();
        let (mut a, mut b, n) = (floats([1.0, 2.0, 3.0]), floats([10.0, 20.0, 30.0]), 3u64.to_le_bytes());
        let arguments = &mut [
            Argument::Value(&[0; 8]),
            Argument::Value(&n),
            Argument::Buffer(&mut a),
            Argument::Buffer(&mut b),
        ];
        output::emulate(&sandbox.path(file))
            .launch(&checked.kernels[0], &Launch::linear(2, 64), arguments)
            .unwrap();
        assert_eq!(a, floats([21.0, 42.0, 63.0]), "{file}");
    }
    sandbox.linker("openmp-amd.bc --no-device-libs -o out").is_refused(&["__kmpc_", "OpenMP device runtime"]);
}

#[test]
fn openmp_programs_link_through_clang() {
    let sandbox = project();
    for (cpu, linked) in [("gfx90a", "amd"), ("sm_80", "nvidia")] {
        let line = format!(
            "clang -O2 -fopenmp -foffload-lto -nogpulib --offload-arch={cpu} bare.c -L/usr/lib/llvm-19/lib -o {linked}"
        );
        assert_eq!(links_by_clang(&sandbox, &line), 1);
        let symbols = sandbox.command("llvm-nm-22", "").arg(&device_code(&sandbox, linked)[0]).succeeds();
        assert_has(&symbols, &["__omp_offloading_", "_fill_l3"]);
    }
}

#[test]
fn hip_links_with_either_driver() {
    let sandbox = project();
    for (flags, links) in [
        ("--no-offload-new-driver -save-temps", 1),
        ("--no-offload-new-driver -foffload-lto=thin --offload-arch=gfx942", 2),
        ("--offload-new-driver -g -fuse-ld=lld", 1),
    ] {
        let clang = format!("clang++ -O2 -fgpu-rdc --offload-arch=gfx90a {flags}");
        let script = format!(
            "{clang} -xhip -c main.cu helper.cu; rm -f libhelper.a; llvm-ar-22 rc libhelper.a helper.o
            {clang} --hip-link main.o -L. -lhelper -lamdhip64 -o app"
        );
        assert_eq!(links_by_clang(&sandbox, &script), links, "{flags}");
        let images = device_code(&sandbox, "app");
        assert_eq!(images.len(), links, "{flags}");
        images.iter().for_each(|image| check_main(image));
    }
}

#[test]
fn cuda_links_with_cubins_and_launches_from_kernels() {
    let sandbox = project();
    let clang = "clang++ -O2 -fgpu-rdc --offload-arch=sm_80";
    let script = format!(
        "{clang} -foffload-lto=thin -c main.cu -o main-bitcode.o; {clang} -c main.cu -o main-cubin.o
        {clang} -foffload-lto -c helper.cu -o helper-bitcode.o; {clang} -c helper.cu -o helper-cubin.o
        llvm-ar-22 rc libhelper.a helper-cubin.o
        {clang} --offload-link -save-temps main-bitcode.o libhelper.a -lcudart -o calls-cubin
        {clang} --offload-link main-cubin.o helper-bitcode.o -lcudart -o calls-bitcode
        {clang} --offload-link main-cubin.o helper-cubin.o -lcudart -o handed-over
        {clang} --offload-arch=sm_90 -foffload-lto nested.cu -Xoffload-linker -lcudadevrt -lcudart -o nested"
    );
    assert_eq!(links_by_clang(&sandbox, &script), 4);
    for program in ["calls-cubin", "calls-bitcode", "handed-over"] {
        check_cubin(&sandbox, &device_code(&sandbox, program)[0], &[SCALE, " launches", "twice"]);
    }
    let images = device_code(&sandbox, "nested");
    assert_eq!(images.len(), 2);
    images.iter().for_each(|image| check_cubin(&sandbox, image, &[" parent", " child", "LaunchDevice"]));

    links_in(&sandbox, &format!("{clang} --offload-device-only -emit-llvm -c nested.cu -o nested.bc"));
    sandbox.linker("nested.bc -o out").is_refused(&["launches another", "--emit cubin"]);
}

#[test]
fn one_line_turns_it_on_in_cmake() {
    let sandbox = project();
    sandbox.write("use-ptx-link.cmake", &documented("cmake")[0]);
    assert_eq!(links_in(&sandbox, "CXX=clang++ cmake -B build; cmake --build build"), 1);
    check_main(&device_code(&sandbox, "build/app")[0]);
}

#[test]
fn other_work_goes_to_the_real_tool() {
    let sandbox = two_files(AMDGPU);
    let tools = PathBuf::from(sandbox.linker("--clang-tools=tools").succeeds().trim_end());
    assert_has(&sandbox.command(tools.join("ld.lld"), "--version").succeeds(), &["LLD"]);
    sandbox.command(tools.join("ld.lld"), "--version").env("PATH", &tools).is_refused(&["real ld.lld"]);

    // An earlier output for a GPU does not make this a device link.
    sandbox.linker("a.bc b.bc -a gfx90a -o out").succeeds();
    sandbox.write("host.c", "int main() { return 7; }");
    sandbox.command("clang-22", "-fuse-ld=lld -flto host.c -o out").env("COMPILER_PATH", &tools).succeeds();
    assert_eq!(Command::new(sandbox.path("out")).status().unwrap().code(), Some(7));

    // Neither a link to ptx-link nor a copy of it passes for lld.
    sandbox.run("mkdir copy");
    sandbox.command("cp", "").args([LINKER, "copy/ld.lld"]).succeeds();
    let path = format!("{}:{}:/usr/bin", tools.display(), sandbox.path("copy").display());
    let linked = sandbox.linker("a.bc b.bc -a gfx90a -o out -v").env("PATH", path).finish();
    assert!(linked.status.success(), "{}", text(&linked.stderr));
    assert_lacks(&text(&linked.stderr), &["tools/ld.lld"]);
    assert_eq!(output::check(&sandbox.path("out")).kernels, ["k"]);
    sandbox.linker("--clang-tools=copy").is_refused(&["copy/ld.lld", "another program"]);
}

/// As a whole program, ptxas would copy every function into every kernel, which can take hours.
#[test]
fn a_cubin_has_one_copy_of_a_table_that_many_kernels_call() {
    let sandbox = Sandbox::new();
    // Templates are weak. Assembly outside any function keeps the file from being divided.
    for (count, has_copies, assembly) in
        [(8, true, ""), (50, false, ""), (50, false, "module asm \".global .u32 raw;\"\n")]
    {
        let entries: Vec<_> = (0..count).map(|n| format!("ptr @step{n}")).collect();
        let mut ir =
            format!("{assembly}@steps = addrspace(1) global [{count} x ptr] [{}]\n", entries.join(", "));
        for n in 0..count {
            ir += &format!(
                "define i32 @step{n}(i32 %x) {{\n%y = add i32 %x, {n}\nret i32 %y\n}}
                define weak_odr KERNEL void @k{n}(ptr %p, i32 %i) {{
                %at = getelementptr ptr, ptr addrspace(1) @steps, i32 %i\n%f = load ptr, ptr addrspace(1) %at
                %y = call i32 %f(i32 {n})\nstore i32 %y, ptr %p\nret void\n}}\n"
            );
        }
        sandbox.assemble("a", crate::support::NVPTX, &ir);
        let mut linker = sandbox.linker("a.bc -a sm_80 --emit cubin -o out --ptxas");
        linker.arg(tool("cuda-sdk/bin/ptxas")).succeeds();
        check_cubin(&sandbox, &sandbox.path("out"), &[" k7", "step7", " steps"]);
        let symbols = sandbox.command("llvm-nm-22", "out").succeeds();
        assert_eq!(symbols.contains("$k7$"), has_copies, "{symbols}");
    }
}
