//! Damaged and unusual inputs, large ones, and faults in the machine.

use crate::command_line::two_files;
use crate::support::{AMDGPU, LINKER, NVPTX, Run, Sandbox, assert_has, assert_lacks, repository, text};
use crate::units::{large_kernel, many_kernels};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

/// `PTX_LINK_DAMAGE` sets how many copies of each file are tried.
#[test]
fn damaged_input_is_named_or_still_links() {
    let rounds = std::env::var("PTX_LINK_DAMAGE").map_or(80, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(3);
    let (nvptx, amdgpu) = (two_files(NVPTX), two_files(AMDGPU));
    amdgpu.run("llc-22 -mcpu=gfx90a -filetype=obj b.bc -o b.o");
    // Bitcode holds its source's path.
    nvptx.write("every.ll", std::fs::read(repository("fixtures/cases/static-cycle/a.ll")).unwrap());
    nvptx.run("opt-22 every.ll -o every.bc");
    let cases = [
        (&nvptx, "b.bc", "a.bc"),
        (&nvptx, "libb.a", "a.bc"),
        (&nvptx, "every.bc", ""),
        (&nvptx, "b.ll", "a.bc"),
        (&amdgpu, "b.o", "a.bc -a gfx90a"),
    ];
    for (sandbox, file, others) in cases {
        let whole = sandbox.read(file);
        for round in 0..rounds {
            let mut bytes = whole.clone();
            match round % 8 {
                0 => bytes.truncate(random.usize(..whole.len() - 40)),
                _ => bytes[random.usize(..whole.len())] ^= 1 << random.u8(..8),
            }
            sandbox.write("suspect.in", bytes);
            sandbox.write("out", "earlier");
            let before = sandbox.file_names();
            let link = sandbox
                .command("timeout", "60")
                .arg(LINKER)
                .args(others.split_whitespace())
                .args(["suspect.in", "-o", "out"])
                .env("TMPDIR", sandbox.path(""))
                .finish();
            let message = text(&link.stderr);
            assert_eq!(sandbox.file_names(), before);
            if !link.status.success() {
                // Damage may also give a valid file that lacks the symbol.
                let is_named = ["suspect.in", "undefined symbol `helper`", "`helper` is called as"]
                    .iter()
                    .any(|part| message.contains(part));
                assert!(
                    link.status.code() == Some(1) && is_named,
                    "{file}, round {round}: {}: {message}",
                    link.status
                );
                // LLVM trusts bitcode, and may crash on it. ptx-link's own code must not.
                assert_lacks(&message, &["ptx-link crashed"]);
                assert!(!message.contains("LLVM crashed") || message.contains("--reproduce"), "{message}");
                assert_eq!(sandbox.text("out"), "earlier");
            }
        }
    }
}

#[test]
fn the_wrong_kind_of_file_is_named() {
    let sandbox = two_files(NVPTX);
    sandbox.write("empty.bc", "");
    sandbox.write("directory/host.c", "int helper(int x) { return x; }");
    sandbox.run("cc -c directory/host.c");
    sandbox.run("ar rc libhost.a host.o");
    sandbox.run("clang-22 -c -emit-llvm directory/host.c");
    sandbox.write(
        "invalid.ll",
        "define i32 @helper(i32 %x) {\n%a = add i32 %b, 1\n%b = add i32 %a, 1\nret i32 %b\n}",
    );
    sandbox.run("llvm-as-22 --disable-verify invalid.ll");
    sandbox.write("wide.ll", [0xff, 0xfe, b';', 0]);
    sandbox.linker("a.bc b.bc -o done.ptx").succeeds();
    for (file, cause) in [
        ("empty.bc", "empty"),
        ("directory", "directory"),
        ("host.o", "ELF"),
        ("libhost.a", "not for a GPU"),
        ("host.bc", "mixed targets"),
        ("directory/host.c", "host.c:1:1"),
        ("invalid.ll", "dominate"),
        ("invalid.bc", "dominate"),
        ("wide.ll", "UTF-16"),
        ("done.ptx", "it is PTX"),
    ] {
        sandbox.linker("a.bc -o out").arg(file).is_refused(&[file, cause]);
    }
}

#[test]
fn unusual_dress_gives_the_same_bytes() {
    let sandbox = two_files(NVPTX);
    let clean = sandbox.link("a.bc b.bc");
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    sandbox.write("windows.ll", as_on_windows(&sandbox.text("b.ll")));
    sandbox.write("list", as_on_windows("{\nglobal:\nk;\nlocal: *;\n};\n"));
    sandbox.write("arguments", as_on_windows("a.bc\nmy\\ größe/b.txt\n"));
    sandbox.write("my größe/b.txt", sandbox.read("b.bc"));
    sandbox.write("archive.ll", sandbox.read("libb.a"));
    sandbox.assemble("other/b", NVPTX, "define void @other() {\nret void\n}");
    for archive in [
        "rcT other/thin.a b.bc",
        "rcS unindexed.a b.bc",
        "qc repeated.a b.bc other/b.bc",
        "rc --format=bsd bsd.a b.bc",
        "rc --format=darwin darwin.a b.bc",
    ] {
        sandbox.run(&format!("llvm-ar-22 {archive}"));
    }
    for inputs in [
        "windows.ll",
        "b.bc --version-script list",
        "@arguments",
        "archive.ll",
        "other/thin.a",
        "unindexed.a",
        "repeated.a",
        "bsd.a",
        "darwin.a",
        "b.bc ./b.bc a.bc",
    ] {
        assert_eq!(sandbox.link(&format!("a.bc {inputs}")), clean, "{inputs}");
    }
    let [input, output] = [b"in\xff\x1b.bc", b"to\xff\x1b.px"].map(|name| OsStr::from_bytes(name));
    sandbox.write(input, sandbox.read("b.bc"));
    sandbox.linker("a.bc -o").args([output, input]).succeeds();
    assert_eq!(text(&sandbox.read(output)), clean);
    assert_lacks(&sandbox.linker("a.bc b.bc -o out").arg(input).is_refused(&["duplicate"]), &["\x1b"]);
    assert_eq!(
        sandbox.command("bash", "-c").arg(format!("cat a.bc | '{LINKER}' - <(cat libb.a) -o -")).succeeds(),
        clean
    );
}

#[test]
fn names_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.assemble(
        "a",
        AMDGPU,
        "define KERNEL void @\"a*b; }, \\5C -o\"() {\nret void\n}\n@axb = hidden global i32 0",
    );
    sandbox.linker("a.bc -a gfx90a -o out --report-file report --time-trace trace").succeeds();
    assert_has(&sandbox.run("llvm-nm-22 -D out"), &["T a*b; }, \\ -o\n"]);
    for file in ["report", "trace"] {
        assert_has(
            &serde_json::from_slice::<serde_json::Value>(&sandbox.read(file)).unwrap().to_string(),
            &["a*b; }, \\\\ -o"],
        );
    }
}

#[test]
fn outputs_keep_their_nature() {
    let sandbox = two_files(NVPTX);
    let input = sandbox.read("a.bc");
    sandbox.run("ln a.bc alias");
    for arguments in ["-o a.bc", "-o alias", "-o a.ptx --emit ptx,llvm-bc", "-o out --report-file b.bc"] {
        sandbox.linker(&format!("a.bc b.bc {arguments}")).is_refused(&["also an input"]);
    }
    assert!(sandbox.read("a.bc") == input && !sandbox.path("a.ptx").exists());
    sandbox.linker("a.bc b.bc -o /dev/null").succeeds();
    assert!(std::fs::metadata("/dev/null").unwrap().file_type().is_char_device());
    sandbox.linker("a.bc b.bc -o /dev/full").is_refused(&["/dev/full", "No space"]);
    sandbox.linker("a.bc b.bc -o absent/out").is_refused(&["absent/out"]);
    sandbox.run("ln -s real link");
    sandbox.command("sh", "-c").arg(format!("umask 027; '{LINKER}' a.bc b.bc -o link")).succeeds();
    assert!(sandbox.path("link").is_symlink());
    assert_eq!(sandbox.path("real").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_report_on_standard_error_keeps_the_log() {
    let sandbox = two_files(NVPTX);
    let script = format!(
        "(echo before; '{LINKER}' a.bc b.bc -o out --report-file /dev/stderr; echo after) > log 2>&1"
    );
    sandbox.command("sh", "-c").arg(script).succeeds();
    let log = sandbox.text("log");
    assert!(log.starts_with("before\n") && log.contains("\"kernels\"") && log.ends_with("after\n"), "{log}");
}

#[test]
fn a_fatal_error_returns_its_tokens_and_blames_no_input() {
    let sandbox = Sandbox::new();
    // No GPU has an instruction for this, and only the back end finds that out.
    let fatal = "%mode = call i32 @llvm.x86.rdpid()\nstore i32 %mode, ptr %p";
    let kernels = (0..8)
        .map(|number| large_kernel(&format!("k{number}"), number, if number == 0 { fatal } else { "" }));
    sandbox.assemble("a", NVPTX, &kernels.collect::<String>());
    let (client, mut linker) = (jobserver::Client::new(3).unwrap(), sandbox.linker("a.bc -o out -j4"));
    client.configure(&mut linker);
    assert_lacks(&linker.is_refused(&["`k0`", "may be a fault in ptx-link", "--reproduce"]), &["damaged"]);
    assert_eq!(client.available().unwrap(), 3);
}

#[test]
fn a_copy_of_the_linker_and_of_its_cache_still_hits() {
    let sandbox = two_files(NVPTX);
    sandbox.command("cp", "").args([LINKER, "copy"]).succeeds();
    let log = |linker: &str, cache: &str| {
        let mut shell = sandbox.command("sh", "-c");
        shell.arg(format!("'{linker}' a.bc b.bc -o out -v --cache-dir {cache}"));
        shell.env_remove("PTX_LINK_NO_CACHE").logs()
    };
    assert_lacks(&log(LINKER, "cache"), &["found in the cache"]);
    sandbox.run("cp -a cache restored");
    assert_has(&log("./copy", "restored"), &["whole link was found"]);
}

#[cfg(not(feature = "static-llvm"))]
#[test]
fn llvm_19_writes_the_same_bytes_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let calls = "%f = load ptr, ptr %p\ncall void %f(ptr %p)\ncall void %f(ptr %p)";
    let kernels = (0..8).map(|number| large_kernel(&format!("k{number}"), number, calls));
    sandbox.assemble("a", NVPTX, &kernels.collect::<String>());
    let [one, four] = [1, 4].map(|jobs| {
        sandbox
            .linker(&format!("a.ll -o - -j{jobs} --llvm"))
            .arg(crate::support::tool("rust-1.85"))
            .succeeds()
    });
    assert!(one == four && one.contains("callseq"));
}

#[test]
fn a_full_disk_leaves_the_earlier_output() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", many_kernels(NVPTX, 200));
    sandbox.write("out", "earlier");
    let limited = |output: &str| {
        let mut shell = sandbox.command("sh", "-c");
        shell
            .arg(format!("ulimit -f 2; exec '{LINKER}' a.ll --cache-dir cache -o {output}"))
            .env_remove("PTX_LINK_NO_CACHE");
        shell
    };
    limited("out").is_refused(&["cannot write out"]);
    assert_eq!(
        (sandbox.text("out"), sandbox.file_names()),
        ("earlier".into(), vec!["a.ll".into(), "cache".into(), "out".into()])
    );
    assert_eq!(limited("-").succeeds(), sandbox.link("a.ll"));
}

#[test]
fn a_killed_link_leaves_the_old_output_or_the_new() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", many_kernels(NVPTX, 200));
    let expected = sandbox.link("a.ll");
    for delay in 0..40 {
        sandbox.write("out", "earlier");
        let mut link =
            sandbox.linker("a.ll -o out --cache-dir cache").env_remove("PTX_LINK_NO_CACHE").spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(delay * 4));
        link.kill().unwrap();
        link.wait().unwrap();
        assert!([&expected, "earlier"].contains(&sandbox.text("out").as_str()));
    }
    sandbox.linker("a.ll -o out --cache-dir cache").env_remove("PTX_LINK_NO_CACHE").succeeds();
    assert_eq!(sandbox.text("out"), expected);
}

/// The state of each process in a group. `Z` is one that has ended and is not yet collected.
fn states_in_group(group: u32) -> Vec<String> {
    let state = |process: std::fs::DirEntry| {
        let status = std::fs::read_to_string(process.path().join("stat")).ok()?;
        let fields: Vec<_> = status.rsplit_once(") ")?.1.split(' ').collect();
        (fields[2] == group.to_string()).then(|| fields[0].to_owned())
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(state).collect()
}

#[test]
fn a_link_leaves_nothing_running() {
    let sandbox = two_files(AMDGPU);
    let group_of = |arguments: &str, succeeds: bool| {
        let mut linker = sandbox.linker(&format!("{arguments} -a gfx90a -o out --cache-dir cache"));
        linker.env_remove("PTX_LINK_NO_CACHE").process_group(0).stderr(Stdio::null());
        let mut link = linker.spawn().unwrap();
        assert_eq!(link.wait().unwrap().success(), succeeds);
        link.id()
    };
    // A cache miss, a hit that needs no lld, and an undefined symbol.
    for (arguments, succeeds) in [("a.bc b.bc", true), ("a.bc b.bc", true), ("a.bc", false)] {
        assert_eq!(states_in_group(group_of(arguments, succeeds)), [""; 0], "{arguments}");
    }
}

#[test]
fn a_failing_tool_fails_the_link() {
    for (triple, arguments) in [(AMDGPU, "-a gfx90a --lld tool"), (NVPTX, "--verify --ptxas tool")] {
        let sandbox = two_files(triple);
        for (script, cause) in [
            ("echo its own words >&2; exit 3", "its own words"),
            ("kill -SEGV $$", "signal"),
            ("exit 0", "linked"),
        ] {
            sandbox
                .command("sh", "-c")
                .arg(format!("printf '#!/bin/sh\\n%s\\n' '{script}' > tool; chmod +x tool"))
                .succeeds();
            let before = sandbox.file_names();
            sandbox
                .linker(&format!("a.bc b.bc -o out {arguments}"))
                .env("TMPDIR", sandbox.path(""))
                .is_refused(&[cause]);
            assert_eq!(sandbox.file_names(), before);
        }
    }
}

#[test]
fn nothing_is_taken_from_the_current_directory() {
    let sandbox = two_files(AMDGPU);
    let planted = "for tool in rustc rust-lld ld.lld ptxas; do printf '#!/bin/sh\\ntouch ran\\n' > $tool; chmod +x $tool; done; touch libdevice.10.bc ocml.bc";
    sandbox.command("sh", "-c").arg(planted).succeeds();
    let in_here = |arguments: &str| {
        sandbox
            .linker(arguments)
            .envs(["PATH", "CUDA_PATH", "ROCM_PATH"].map(|name| (name, ".::/usr/bin")))
            .succeeds()
    };
    in_here("a.bc b.bc -a gfx90a -o out");
    assert_lacks(&in_here("--doctor"), &[" ./", sandbox.path("").to_str().unwrap()]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn limits_are_refused_quickly() {
    let sandbox = two_files(NVPTX);
    sandbox.write("loop", "@loop");
    (0..15)
        .for_each(|depth| sandbox.write(format!("bomb{depth}"), format!("@bomb{}\n", depth + 1).repeat(20)));
    sandbox.write("bomb15", "-g");
    for (arguments, cause) in [("@loop", "nest"), ("@bomb0", "limited"), ("@/dev/zero", "limited")] {
        sandbox
            .command("sh", "-c")
            .arg(format!("ulimit -d 3000000; exec timeout 60 '{LINKER}' {arguments} -o out"))
            .is_refused(&[cause]);
    }
}

#[test]
fn a_deep_call_chain_overflows_no_stack() {
    const DEPTH: usize = 100_000;
    let sandbox = Sandbox::new();
    let links: String = (0..DEPTH)
        .map(|n| format!("define void @f{n}() noinline {{\ncall void @f{}()\nret void\n}}\n", n + 1))
        .collect();
    sandbox.write(
        "a.ll",
        format!(
            "{links}declare void @f{DEPTH}()\ndefine spir_kernel void @k() {{\ncall void @f0()\nret void\n}}"
        ),
    );
    sandbox.linker("a.ll -O0 -o out").is_refused(&[
        "undefined symbol `f100000`",
        "kernel `k` -> `f0`",
        "more) -> ",
    ]);
}
