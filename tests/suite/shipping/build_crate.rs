//! `ptx-link-build`, in a workspace of a host program, its kernels and a shared crate.

use super::as_user;
use crate::support::rust::Rust;
use crate::support::{LINKER, Run, Sandbox, assert_has, assert_lacks, build_directory, repository, text};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

const KERNEL: &str = r#"#![cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#![no_std]
#![feature(abi_gpu_kernel)] #![allow(improper_gpu_kernel_arg)]
#[cfg(any(debug_assertions, from_host))]
compile_error!("the host's settings leaked in");
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn store(to: *mut u32, value: common::Value) {
    unsafe { *to = (0..4).map(|_| common::NUMBER).sum::<u32>() + option_env!("EXTRA").map_or(0, str::len) as u32 };
    unsafe { *to.add(1) = value.small as u32 };
}
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! { loop {} }
"#;
const COMMON: &str = "#![no_std]\npub const NUMBER: u32 = 1111;
#[repr(C)] #[derive(Clone, Copy, Default)] pub struct Value { pub small: u64, pub large: u64, pub rest: [u64; 3] }";
const HOST: &str = r#"mod gpu { include!(concat!(env!("OUT_DIR"), "/KERNELS.rs")); }
fn main() {
    gpu::kernels::store(&0u64, &common::Value::default());
    for image in gpu::IMAGES {
        println!("{:?} {}", image.format, image.gpu);
        print!("{}", std::str::from_utf8(image.bytes).unwrap_or(""));
    }
}"#;

/// The tests take turns in one directory, so that `core` is built once.
struct Workspace {
    root: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Workspace {
    fn new(name: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        std::fs::remove_dir_all(build_directory("workspace")).unwrap();
        let workspace = Self { root: build_directory("workspace"), _turn };
        let package =
            |name: &str, rest: &str| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n{rest}\n");
        let build_crate = repository("ptx-link-build");
        let host = format!(
            "[dependencies]\ncommon.path = \"common\"\n[build-dependencies]\nptx-link-build.path = {build_crate:?}
            [workspace]\nmembers = [\"gpu code\"]
            [profile.release]\nopt-level = 0\ndebug-assertions = true\nlto = true"
        );
        workspace.write("Cargo.toml", package(name, &host));
        workspace.write("Cargo.lock", std::fs::read(repository("examples/Cargo.lock")).unwrap());
        workspace.write("src/main.rs", HOST.replace("KERNELS", &format!("{name}_kernels")));
        let kernels = "[target.'cfg(any(target_arch = \"nvptx64\", target_arch = \"amdgpu\"))'.dependencies]
            common.path = \"../common\"\n[lints.rust]\nunexpected_cfgs = \"allow\"";
        workspace.write("gpu code/Cargo.toml", package(&format!("{name}-kernels"), kernels));
        workspace.write("gpu code/src/lib.rs", KERNEL);
        workspace.write("common/Cargo.toml", package("common", ""));
        workspace.write("common/src/lib.rs", COMMON);
        workspace.set_calls("");
        workspace
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn set_calls(&self, calls: &str) {
        let build =
            format!(r#"ptx_link_build::Kernels::new("gpu code").gpus(["sm_90", "sm_75"]){calls}.build();"#);
        self.write("build.rs", format!("fn main() {{ {build} }}"));
    }

    fn cargo(&self, arguments: &str) -> Command {
        let mut cargo = as_user(Rust::DEFAULT.command("cargo"), &self.path(""));
        cargo.args(arguments.split(' '));
        cargo
    }

    fn write_program(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.write(name, contents);
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
}

#[track_caller]
fn failure_of(cargo: &mut Command) -> String {
    let output = cargo.finish();
    assert!(!output.status.success());
    text(&output.stderr)
}

#[test]
fn it_rebuilds_exactly_when_something_changes() {
    let workspace = Workspace::new("fresh");
    let linker = |arguments: &str| format!("#!/bin/sh\nexec '{LINKER}' {arguments} \"$@\"\n");
    workspace.write_program("linker", linker(""));
    // Returns the images, after checking that the first build is needed and a second is not.
    let rebuilt = |variables: &[(&str, &str)]| {
        let run = || {
            let mut cargo = workspace.cargo("run");
            let output =
                cargo.env("PTX_LINK", workspace.path("linker")).envs(variables.iter().copied()).finish();
            assert!(output.status.success(), "{}", text(&output.stderr));
            (text(&output.stderr).contains("Compiling fresh"), text(&output.stdout))
        };
        let (has_compiled, images) = run();
        assert!(has_compiled);
        workspace.write("gpu code/notes.txt", "no source");
        assert_eq!(run(), (false, images.clone()));
        images
    };
    assert_has(&rebuilt(&[]), &["Cubin sm_90\nCubin sm_75\nPtx sm_90", ".target sm_75", "4444"]);
    workspace.write("gpu code/src/lib.rs", KERNEL.replace("0..4", "0..5"));
    assert_has(&rebuilt(&[]), &["5555"]);
    workspace.write("common/src/lib.rs", COMMON.replace("1111", "1000"));
    assert_has(&rebuilt(&[]), &["5000"]);
    assert_has(&rebuilt(&[("EXTRA", "four")]), &["5004"]);
    assert_has(&rebuilt(&[("PTX_LINK_GPUS", "sm_75,sm_86")]), &["Cubin sm_86", ".target sm_86"]);
    workspace.set_calls(r#".link_arg("--ptx-version=8.3").link_arg("--no-cubins")"#);
    let images = rebuilt(&[]);
    assert_has(&images, &[".version 8.3"]);
    assert_lacks(&images, &["Cubin"]);
    workspace.set_calls("");
    rebuilt(&[]);
    workspace.write_program("linker", linker("--ptx-version=8.4"));
    assert_has(&rebuilt(&[]), &[".version 8.4"]);
}

#[test]
fn errors_and_warnings_reach_the_user() {
    let workspace = Workspace::new("noisy");
    let with_code = |code: &str| workspace.write("gpu code/src/lib.rs", format!("{KERNEL}{code}"));
    with_code("fn idle() {}");
    workspace.set_calls(r#".gpus(["gfx90a"])"#);
    for _ in 0..2 {
        let log = workspace.cargo("build").logs();
        assert_has(&log, &["gpu code/src/lib.rs:13", "fn idle() {}"]);
        assert_eq!(log.matches("function `idle` is never used").count(), 1, "{log}");
    }
    with_code("const WRONG: u8 = true;");
    let log = failure_of(&mut workspace.cargo("build"));
    assert_has(&log, &["error[E0308]: mismatched types", "gpu code/src/lib.rs:13"]);
    assert_lacks(&log, &["rerun-if", "Compiling noisy-kernels"]);

    let kernel = |body: &str| {
        format!(
            "#[unsafe(no_mangle)] pub unsafe extern \"gpu-kernel\" fn k(p: *mut f64) {{ unsafe {{ {body} }} }}"
        )
    };
    with_code(&format!("unsafe extern \"C\" {{ fn absent(p: *mut f64); }}\n{}", kernel("absent(p)")));
    let log = failure_of(&mut workspace.cargo("build"));
    assert_has(&log, &["`absent`"]);
    assert_lacks(&log, &["PATH="]);
    with_code(&kernel("*p *= 1.5"));
    workspace.set_calls(r#".link_arg("--warn=f64")"#);
    assert_has(&workspace.cargo("build").logs(), &["kernel `k` computes in f64"]);

    assert_has(
        &failure_of(workspace.cargo("build").env("PTX_LINK_GPUS", "gfx90z")),
        &["unknown GPU `gfx90z`", "gfx90a"],
    );
    assert_has(
        &failure_of(workspace.cargo("build").env("PTX_LINK", "/absent")),
        &["cargo install --locked --path"],
    );
}

#[test]
fn a_type_with_another_layout_on_a_gpu_does_not_compile() {
    let workspace = Workspace::new("skewed");
    workspace.set_calls(r#".gpus(["gfx90a"])"#);
    workspace.cargo("build").succeeds();
    let only_on_host = r#"#[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))] pub large"#;
    workspace.write("common/src/lib.rs", COMMON.replace("pub large", only_on_host));
    assert_has(&failure_of(&mut workspace.cargo("build")), &["argument 2 of `store` must have 32 bytes"]);
    workspace.write(
        "common/src/lib.rs",
        COMMON.replace("pub large", r#"#[cfg(not(target_arch = "amdgpu"))] pub large"#),
    );
    assert_has(&failure_of(&mut workspace.cargo("check")), &["the GPUs do not agree"]);
}

#[test]
fn two_workspaces_may_have_kernel_crates_of_one_name() {
    let workspace = Workspace::new("twins");
    let manifest = "[package]\nname = \"twins-kernels\"\nedition = \"2024\"\n[dependencies]\ncommon.path = \"common\"\n[workspace]";
    workspace.write("apart/Cargo.toml", manifest);
    workspace.write("apart/src/lib.rs", KERNEL);
    workspace.write("apart/common/Cargo.toml", std::fs::read(workspace.path("common/Cargo.toml")).unwrap());
    workspace.write("apart/common/src/lib.rs", COMMON.replace("1111", "2222"));
    assert_has(&workspace.cargo("run").succeeds(), &["4444"]);
    let build = std::fs::read_to_string(workspace.path("build.rs")).unwrap();
    workspace.write("build.rs", build.replace("gpu code", "apart"));
    assert_has(&workspace.cargo("run").succeeds(), &["8888"]);
    // Its lock file is new, but is no change.
    assert_lacks(&workspace.cargo("build").logs(), &["Compiling"]);
}

/// The nightly here is the tests' own release, with its unstable features turned on.
#[test]
fn the_host_can_be_on_stable() {
    let workspace = Workspace::new("stable");
    let on_stable = |arguments: &str| {
        let mut cargo = workspace.cargo(arguments);
        cargo.env_remove("RUSTC_BOOTSTRAP").env("RUSTUP_HOME", workspace.path("rustup"));
        cargo
            .env("CARGO_BUILD_RUSTFLAGS", "--cfg=from_host")
            .env("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS", "true");
        cargo
    };
    assert_has(
        &failure_of(&mut on_stable("check")),
        &["rustup toolchain install nightly --component rust-src"],
    );

    let real = Rust::DEFAULT.sysroot();
    let host = Rust::DEFAULT.command("rustc").args(["--print", "host-tuple"]).succeeds();
    let nightly = format!("rustup/toolchains/nightly-{}", host.trim());
    let install = |sysroot: &str| {
        let unstable = format!("export RUSTC_BOOTSTRAP=1\nexec '{}/bin/PROGRAM' \"$@\"", real.display());
        let version = "[ \"$1\" = --version ] && echo rustc 1.99.0-nightly && exit";
        let rustc = unstable.replace("PROGRAM'", &format!("rustc' --sysroot '{sysroot}'"));
        workspace.write_program(&format!("{nightly}/bin/rustc"), format!("#!/bin/sh\n{version}\n{rustc}"));
        workspace.write_program(
            &format!("{nightly}/bin/cargo"),
            format!("#!/bin/sh\n{}", unstable.replace("PROGRAM", "cargo")),
        );
    };
    install(workspace.path(&nightly).to_str().unwrap());
    let log = failure_of(on_stable("check").env_remove("__CARGO_TESTS_ONLY_SRC_ROOT"));
    assert_has(&log, &["rustup component add rust-src --toolchain nightly-"]);

    install(real.to_str().unwrap());
    for action in ["check --workspace --all-targets", "test --workspace"] {
        assert_lacks(&on_stable(action).logs(), &["warning"]);
    }
    let images = on_stable("run").env("CUDA_PATH", workspace.path("no toolkit")).succeeds();
    assert_has(&images, &["Ptx sm_90", "Ptx sm_75", "4444"]);
    let findings = Sandbox::new().linker("--doctor").env_remove("CUDA_PATH").succeeds();
    assert_eq!(images.contains("Cubin"), !findings.contains("missing ptxas"), "{findings}");
}
