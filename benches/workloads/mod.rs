//! The crates that are linked, and the linkers that are compared.

#![allow(dead_code)]

use crate::support::rust::Rust;
use crate::support::{LINKER, Run, build_directory, isolated, repository, tool, triple_of};
use crate::timing::copy_environment;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PRELUDE: &str = "#![no_std]\n#![feature(abi_gpu_kernel, core_intrinsics)]\n#![allow(internal_features)]\n\
    #[panic_handler] fn on_panic(_: &core::panic::PanicInfo) -> ! { core::intrinsics::abort() }\n";

/// The stock tools cannot lower math intrinsics, so the library is called by name.
const VENDOR_MATH: &str = r#"unsafe extern "C" {
    #[cfg_attr(target_arch = "nvptx64", link_name = "__nv_sinf")]
    #[cfg_attr(target_arch = "amdgpu", link_name = "__ocml_sin_f32")]
    safe fn sin(x: f32) -> f32;
    #[cfg_attr(target_arch = "nvptx64", link_name = "__nv_powf")]
    #[cfg_attr(target_arch = "amdgpu", link_name = "__ocml_pow_f32")]
    safe fn pow(x: f32, y: f32) -> f32;
}
"#;

fn kernel(name: &str, body: &str) -> String {
    format!(
        "#[unsafe(no_mangle)] pub unsafe extern \"gpu-kernel\" fn {name}(data: *mut f32, length: usize, i: usize) {{\n\
         let s = unsafe {{ core::slice::from_raw_parts_mut(data, length) }};\n{body}\n}}\n"
    )
}

fn many(count: usize) -> String {
    let helpers = "fn blur(s: &[f32], i: usize, radius: usize) -> f32 { s[i - radius..=i + radius].iter().sum::<f32>() / (2 * radius + 1) as f32 }\n\
        fn peak(s: &[f32]) -> f32 { s.iter().fold(0.0, |most, x| x.abs().max(most)) }\n\
        fn curve(x: f32, terms: &[f32]) -> f32 { terms.iter().fold(0.0, |sum, term| sum * x + term) }\n";
    let body = |n: usize| {
        format!(
            "s[i] = curve(blur(s, i, {}), &[{n}.5, 0.25, {}.0]) / peak(&s[..{}]);",
            1 + n % 5,
            n % 7,
            8 + n
        )
    };
    helpers.to_owned() + &(0..count).map(|n| kernel(&format!("filter_{n}"), &body(n))).collect::<String>()
}

fn huge() -> String {
    let step = |n: usize| {
        format!(
            "if s[i + {n}] > a {{ a = a * s[i + {}] + b; s[i + {n}] = b }} else {{ b = b / {n}.5 - a }}\n",
            n * 7 % 101
        )
    };
    kernel(
        "huge",
        &format!(
            "let (mut a, mut b) = (s[0], s[1]);\n{}s[0] = a + b;",
            (0..600).map(step).collect::<String>()
        ),
    )
}

/// Writes a workload's crate, and returns its directory.
pub fn package(workload: &str) -> PathBuf {
    let directory = build_directory(&format!("bench/{workload}"));
    let write = |path: &str, text: &str| {
        fs::create_dir_all(directory.join("src")).unwrap();
        fs::write(directory.join(path), text).unwrap();
    };
    let source = match workload {
        "heavy" => {
            isolated("cp").arg("-rT").arg(repository("fixtures/zoo")).arg(&directory).succeeds();
            fs::copy(repository("fixtures/record.rs"), directory.join("../record.rs")).unwrap();
            return directory;
        }
        "tiny" => kernel("double", "s[i] *= 2.0;"),
        "math" => VENDOR_MATH.to_owned() + &kernel("wave", "s[i] = pow(sin(s[i]), s[0]);"),
        "many" => many(500),
        "many-x10" => many(5000),
        "huge" => huge(),
        "copies" | "everyday" | "twins" => {
            let folder = if workload == "twins" { "benches/workloads" } else { "fixtures/run" };
            let source = fs::read_to_string(repository(&format!("{folder}/{workload}.rs"))).unwrap();
            let (before, after) = source.split_once("include!(").unwrap();
            format!(
                "{before}include!({:?}){}",
                repository("fixtures/record.rs"),
                after.split_once(')').unwrap().1
            )
        }
        _ => panic!("there is no workload `{workload}`"),
    };
    write(
        "Cargo.toml",
        "[package]\nname = 'workload'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]\n",
    );
    write("src/lib.rs", &if source.contains("no_std") { source } else { PRELUDE.to_owned() + &source });
    directory
}

/// A crate, built for one GPU in one profile.
pub struct Build {
    pub package: PathBuf,
    pub cpu: &'static str,
    pub profile: &'static str,
}

impl Build {
    pub fn is_amdgpu(&self) -> bool {
        self.cpu.starts_with("gfx")
    }

    fn target_directory(&self) -> PathBuf {
        build_directory(&format!("bench/target-{}", self.cpu))
    }

    /// Rebuilds the crate, with `command` as the linker. cargo only ever sees one script, so that
    /// it does not rebuild the dependencies.
    pub fn cargo(&self, linker: &Command) -> Command {
        let script = self.target_directory().join("linker");
        let arguments: String = linker.get_args().map(|argument| format!(" {argument:?}")).collect();
        fs::write(&script, format!("#!/bin/sh\nexec {:?} \"$@\"{arguments}\n", linker.get_program()))
            .unwrap();
        isolated("chmod").arg("+x").arg(&script).succeeds();
        isolated("touch").arg(self.package.join("src/lib.rs")).succeeds();
        let flags = if self.is_amdgpu() { "-Clinker-plugin-lto" } else { "" };
        let mut cargo = Rust::DEFAULT.cargo_build(&self.package, &self.target_directory(), self.cpu, flags);
        cargo.env(
            format!("CARGO_TARGET_{}_LINKER", triple_of(self.cpu).to_uppercase().replace('-', "_")),
            script,
        );
        copy_environment(linker, cargo.args(["--profile", self.profile]));
        cargo
    }

    /// The arguments that rustc gives its linker, but with `output` as the output.
    pub fn record(&self, output: &Path) -> Vec<String> {
        let recording = self.target_directory().join("recording");
        self.cargo(isolated(repository("benches/recording-linker")).env("RECORDING", &recording)).succeeds();
        let mut arguments: Vec<_> =
            fs::read_to_string(recording.join("arguments")).unwrap().lines().map(str::to_owned).collect();
        let at = arguments.iter().position(|argument| argument == "-o").unwrap();
        arguments[at + 1] = output.display().to_string();
        arguments
    }

    /// The fastest of LLVM's own ways to link this.
    pub fn best_peer(&self, is_one_object: bool) -> Command {
        if !self.is_amdgpu() {
            return stock_tools(if is_one_object { "only-needed" } else { "tuned" });
        }
        let mut lld = isolated(Rust::DEFAULT.llvm_tool("rust-lld"));
        // Without this, it refuses the descriptors that rustc lists.
        lld.arg("--undefined-version");
        lld
    }
}

pub fn stock_tools(steps: &str) -> Command {
    let mut command = isolated(repository("benches/stock-linker"));
    command.env("STEPS", steps).env("LLVM_TOOLS", Rust::DEFAULT.llvm_tool("llc").parent().unwrap());
    command
}

pub fn ptx_link() -> Command {
    isolated(LINKER)
}

/// The linker's own arguments come after rustc's, since `-flavor` must be the first.
pub fn with_arguments(linker: &Command, arguments: &[String]) -> Command {
    let mut command = Command::new(linker.get_program());
    copy_environment(linker, command.args(arguments).args(linker.get_args()));
    command
}

pub fn vendor_libraries(cpu: &str) -> Vec<String> {
    let rocm = [
        "ocml",
        "oclc_isa_version_90a",
        "oclc_unsafe_math_off",
        "oclc_finite_only_off",
        "oclc_daz_opt_off",
        "oclc_correctly_rounded_sqrt_on",
    ];
    let paths = match cpu.starts_with("gfx") {
        true => rocm.map(|name| format!("rocm/lib/amdgcn/bitcode/{name}.bc")).to_vec(),
        false => vec!["cuda/nvvm/libdevice/libdevice.10.bc".into()],
    };
    paths.iter().map(|path| tool(path).display().to_string()).collect()
}
