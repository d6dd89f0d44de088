//! Programs that are compiled in several units, and the cache.

use crate::support::rust::Rust;
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, output};
use emulator::{Argument, Launch};
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

pub fn many_kernels(triple: &str, count: usize) -> String {
    let kernel = |n| {
        format!(
            "define spir_kernel void @k{n}(ptr %p) {{\n%v = load i32, ptr %p\n%r = mul i32 %v, {n}\nstore i32 %r, ptr %p\nret void\n}}\n"
        )
    };
    format!("target triple = \"{triple}\"\n{}", (0..count).map(kernel).collect::<String>())
}

/// A kernel that is large enough for a unit of its own.
pub fn large_kernel(name: &str, salt: u32, code: &str) -> String {
    let mut ir = format!("define KERNEL void @{name}(ptr %p, i32 %v0) {{\n{code}\n");
    for step in 0..160 {
        let _ = writeln!(
            ir,
            "%m{step} = mul i32 %v{step}, {}\n%v{} = xor i32 %m{step}, %v0",
            salt * 1000 + step * 2 + 1,
            step + 1
        );
    }
    ir + "store volatile i32 %v160, ptr %p\nret void\n}\n"
}

const SHARED_THINGS: &str = "
@count = internal addrspace(1) global i32 4242
@table = internal addrspace(1) constant [3 x i32] [i32 7001, i32 7002, i32 7003]
@folded = internal addrspace(1) constant i32 9009
@visible = addrspace(1) global i32 5150
@slot = internal addrspace(1) global ptr null
@tile = internal addrspace(3) global [16 x i32] undef
@sized = external addrspace(3) global [0 x i32]
define internal void @callback(ptr %p) noinline {\nstore volatile i32 31337, ptr %p\nret void\n}
";

const USES_ALL: &str = "
%a = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
store volatile ptr addrspace(1) @table, ptr %p
%f = load i32, ptr addrspace(1) @folded
store volatile i32 %f, ptr addrspace(1) @visible
%t = getelementptr i32, ptr addrspace(3) @tile, i32 %a
store volatile i32 1, ptr addrspace(3) %t
store volatile i32 2, ptr addrspace(3) @sized";

fn program(sandbox: &Sandbox, triple: &str, salt: u32) {
    let kernels = [
        large_kernel("one", 1, USES_ALL),
        large_kernel("two", salt, USES_ALL),
        large_kernel("stores", 3, "store ptr @callback, ptr addrspace(1) @slot"),
        large_kernel(
            "calls",
            4,
            "%f = load ptr, ptr addrspace(1) @slot\n%same = icmp eq ptr %f, @callback\nstore volatile i1 %same, ptr %p\ncall void %f(ptr %p)",
        ),
    ];
    sandbox.assemble("a", triple, &(SHARED_THINGS.to_owned() + &kernels.concat()));
}

pub fn cached(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut linker = sandbox.linker(arguments);
    linker.env_remove("PTX_LINK_NO_CACHE").args(["-v", "--cache-dir"]).arg(sandbox.path("cache"));
    linker
}

pub fn compiled_units(log: &str) -> usize {
    log.lines().filter(|line| line.ends_with(": compiling")).count()
}

#[test]
fn what_units_share_stays_single_in_ptx() {
    let sandbox = Sandbox::new();
    program(&sandbox, NVPTX, 2);
    assert_eq!(compiled_units(&sandbox.linker("a.bc -o out -v").logs()), 5);
    let ptx = output::check(&sandbox.path("out")).text;
    for once in ["4242", "5150", "31337", "table[12]", "tile[64]", ".extern .shared"] {
        assert_eq!(ptx.matches(once).count(), 1, "{once} in {ptx}");
    }
    assert_eq!(ptx.matches(".visible").count(), 5);
    assert_eq!(ptx.matches("9009").count(), 2);
    assert_lacks(&ptx, &["folded", ".extern .global", ".extern .func"]);
}

#[test]
fn what_units_share_stays_single_in_a_code_object() {
    let sandbox = Sandbox::new();
    program(&sandbox, AMDGPU, 2);
    // The two kernels that use a function's address are one unit.
    assert_eq!(
        compiled_units(&sandbox.linker("a.bc -a gfx90a -o out -v --skip-pass make-calls-direct").logs()),
        4
    );
    let checked = output::check(&sandbox.path("out"));
    assert_eq!(checked.kernels, ["calls", "one", "stores", "two"]);
    assert_eq!(checked.text.matches(".group_segment_fixed_size: 64").count(), 2);
    assert_has(&checked.text, &["D visible"]);
    assert_lacks(&checked.text, &[" count\n"]);
    let symbols = sandbox.run("llvm-nm-22 out");
    for once in [" count\n", " table\n", " callback\n", " slot\n"] {
        assert_eq!(symbols.matches(once).count(), 1, "{once} in {symbols}");
    }
}

#[test]
fn constant_memory_is_totalled_over_all_units() {
    let sandbox = Sandbox::new();
    let link = |words: u32| {
        let with_table = |name: &str| {
            let code = format!("store volatile ptr addrspace(4) @{name}_table, ptr %p");
            format!("@{name}_table = internal addrspace(4) constant [{words} x i32] zeroinitializer\n")
                + &large_kernel(name, words, &code)
        };
        sandbox.assemble("a", NVPTX, &["one", "two"].map(with_table).concat());
        sandbox.linker("a.bc -o out --verify")
    };
    link(8192).succeeds();
    link(8196).is_refused(&["constant memory take 65568 bytes"]);
}

#[test]
fn the_output_depends_only_on_the_program() {
    for (triple, cpu) in [(NVPTX, "sm_70"), (AMDGPU, "gfx90a")] {
        let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
        let arguments = format!("a.bc -a {cpu} -o out");
        program(&sandbox, triple, 9);
        assert!(compiled_units(&cached(&sandbox, &arguments).logs()) > 3);
        program(&sandbox, triple, 2);
        assert_eq!(compiled_units(&cached(&sandbox, &arguments).logs()), 1);
        let edited = sandbox.read("out");
        assert_has(&cached(&sandbox, &arguments).logs(), &["whole link was found"]);
        assert!(sandbox.read("out") == edited);
        elsewhere.write("b.bc", sandbox.read("a.bc"));
        for jobs in [1, 2, 7] {
            elsewhere.linker(&format!("b.bc -a {cpu} -o out -j{jobs}")).succeeds();
            assert!(elsewhere.read("out") == edited);
        }
        for flag in ["-O3", "--fma", "--llvm-arg=-inline-threshold=9"] {
            assert!(compiled_units(&cached(&sandbox, &arguments).arg(flag).logs()) > 3, "{flag}");
        }
    }
}

#[test]
fn an_edit_in_rust_recompiles_one_kernel_and_keeps_its_lines() {
    let sandbox = Sandbox::new();
    let source = |edit: &str| {
        let kernel = |name: &str, extra: &str| {
            let steps = (0..60).map(|step| {
                format!("s[{step}] = s[s[{step}] as usize].rotate_left({}) ^ TABLE[i];\n", name.len())
            });
            format!(
                "#[unsafe(no_mangle)] pub unsafe extern \"gpu-kernel\" fn {name}(s: &mut [u32; 99], i: usize) {{\n{extra}{}}}\n",
                steps.collect::<String>()
            )
        };
        let prelude = "#![no_std]\n#![feature(abi_gpu_kernel)]\nconst TABLE: [u32; 5] = [3, 1, 4, 1, 5];\n\
            #[panic_handler] fn on_panic(_: &core::panic::PanicInfo) -> ! { loop {} }\n";
        sandbox
            .write("lib.rs", [prelude, &kernel("a", edit), &kernel("bb", ""), &kernel("ccc", "")].concat());
    };
    for cpu in ["sm_70", "gfx90a"] {
        let build = |flags: &[&str]| {
            let mut rustc = Rust::DEFAULT.rustc(&sandbox.path("lib.rs"), cpu, &sandbox.path("out"), &["-v"]);
            rustc
                .args(["-O", "-Dlinker-messages"])
                .args(flags)
                .env_remove("PTX_LINK_NO_CACHE")
                .env("PTX_LINK_CACHE_DIR", sandbox.path("cache"));
            crate::support::text(&rustc.finish().stderr)
        };
        source("");
        assert!(compiled_units(&build(&[])) >= 3);
        source("assert!(i != 77, \"a new message\");\n\n");
        assert_eq!(compiled_units(&build(&[])), 1);
        assert!(compiled_units(&build(&["-g"])) >= 3);
        let text = output::check(&sandbox.path("out")).text;
        if cpu == "sm_70" {
            let number =
                text.lines().find(|line| line.ends_with("lib.rs\"")).unwrap().split(' ').nth(1).unwrap();
            assert_has(&text, &[&format!(".loc\t{number} 10 "), &format!(".loc\t{number} 150 ")]);
        } else {
            assert_has(&sandbox.run("llvm-objdump-22 -dl out"), &["lib.rs:10\n", "lib.rs:150\n"]);
            assert!(compiled_units(&build(&["-g", "-Copt-level=0"])) >= 2);
            assert_has(&sandbox.run("llvm-objdump-22 -dl out"), &["lib.rs:10\n", "lib.rs:150\n"]);
            assert_has(&sandbox.run("llvm-dwarfdump-22 --name=i out"), &["DW_TAG_formal_parameter"]);
        }
    }
}

#[test]
fn only_long_functions_are_simplified_in_unoptimised_amdgpu_code() {
    let sandbox = Sandbox::new();
    let with_variable = |name: &str, steps: usize| {
        let uses = (0..steps)
            .map(|n| format!("%v{n} = load i32, ptr addrspace(5) %slot\nstore volatile i32 %v{n}, ptr %p\n"));
        format!(
            "define KERNEL void @{name}(ptr %p, i32 %x) {{\n%slot = alloca i32, addrspace(5)\n\
             store i32 %x, ptr addrspace(5) %slot\n{}ret void\n}}\n",
            uses.collect::<String>()
        )
    };
    sandbox.assemble("a", AMDGPU, &(with_variable("long", 3000) + &with_variable("short", 3)));
    let ir = sandbox.linker("a.bc -a gfx90a -O0 --emit llvm-ir -o -").succeeds();
    let body = |name: &str| ir.split("\ndefine ").find(|body| body.contains(&format!("@{name}("))).unwrap();
    assert_has(body("short"), &["alloca"]);
    assert_lacks(body("long"), &["alloca"]);
    assert_lacks(&ir, &["optnone", "noinline"]);
}

#[test]
fn emitted_bitcode_links_with_more_shared_memory() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        let code = format!("store volatile i32 1, ptr addrspace(3) @{name}_tile");
        let tile = format!("@{name}_tile = internal addrspace(3) global [16 x i32] undef\n");
        sandbox.assemble(name, AMDGPU, &(tile + &large_kernel(name, 1, &code)));
    }
    sandbox.linker("one.bc -a gfx90a --emit llvm-bc -o partial.bc").succeeds();
    sandbox.linker("partial.bc two.bc -a gfx90a -o out").succeeds();
    assert_eq!(output::check(&sandbox.path("out")).text.matches(".group_segment_fixed_size: 64").count(), 2);
}

#[test]
fn a_changed_library_is_a_miss() {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", NVPTX, "declare i32 @__nv_f()\ndefine KERNEL void @k(ptr %p) {\n%v = call i32 @__nv_f()\nstore i32 %v, ptr %p\nret void\n}");
    for value in ["1234", "56789"] {
        sandbox.assemble("library", NVPTX, &format!("define i32 @__nv_f() {{\nret i32 {value}\n}}"));
        cached(&sandbox, "a.bc -o out --libdevice library.bc").succeeds();
        assert_has(&sandbox.text("out"), &[value]);
    }
}

#[test]
fn warnings_are_the_same_on_a_hit() {
    let sandbox = Sandbox::new();
    let warned = "declare void @old() \"dontcall-warn\"=\"it is old\"\n";
    sandbox.assemble(
        "a",
        AMDGPU,
        &[warned, &large_kernel("one", 1, "call void @old()"), &large_kernel("two", 2, "")].concat(),
    );
    let logs = [(); 2].map(|()| cached(&sandbox, "a.bc -a gfx90a -o out --allow-undefined old").logs());
    assert_eq!(logs.each_ref().map(|log| compiled_units(log)), [2, 0]);
    assert_has(&logs[1], &["while compiling `one`"]);
    assert_lacks(&logs[1], &["<unknown>"]);
    assert_eq!(logs.map(|log| log.matches("warning: call to old").count()), [1, 1]);
}

#[test]
fn a_bad_cache_costs_only_time() {
    let sandbox = Sandbox::new();
    program(&sandbox, NVPTX, 2);
    let expected = sandbox.link("a.bc");
    let links = (0..16).map(|number| {
        cached(&sandbox, &format!("a.bc -o out{number}")).stderr(Stdio::null()).spawn().unwrap()
    });
    for (number, mut link) in links.collect::<Vec<_>>().into_iter().enumerate() {
        assert!(link.wait().unwrap().success());
        assert_eq!(sandbox.text(&format!("out{number}")), expected);
    }
    let entries = sandbox.path("cache/entries");
    assert_eq!(entries.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for entry in entries.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = std::fs::read(&entry).unwrap();
        std::fs::write(entry, String::from_utf8_lossy(&bytes).replace("4242", "4243")).unwrap();
    }
    let is_right = |log: &str| {
        assert_has(&cached(&sandbox, "a.bc -o out").logs(), &[log]);
        assert_eq!(sandbox.text("out"), expected);
    };
    is_right(": compiling");
    std::fs::set_permissions(&entries, std::fs::Permissions::from_mode(0o777)).unwrap();
    is_right("not caching");
    std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
    sandbox.write("cache", "not a directory");
    is_right("not caching");
}

#[test]
fn it_works_within_a_jobserver() {
    let sandbox = Sandbox::new();
    program(&sandbox, NVPTX, 2);
    for tokens in [0, 1] {
        let (client, mut linker) =
            (jobserver::Client::new(tokens).unwrap(), sandbox.linker("a.bc -o out -j8 --time-trace trace"));
        client.configure(&mut linker);
        linker.succeeds();
        assert_lacks(&sandbox.text("trace"), &[&format!("\"tid\":{}", tokens + 1)]);
        assert_eq!(client.available().unwrap(), tokens);
    }
}

/// Each kernel calls an entry of a table of functions, and a second table lists the kernels.
#[test]
fn tables_of_functions_and_of_kernels_leave_the_program_in_parts() {
    const COUNT: u32 = 24;
    for (triple, cpu) in [(NVPTX, "sm_70"), (AMDGPU, "gfx90a"), (AMDGPU, "gfx1100 -O0")] {
        let sandbox = Sandbox::new();
        let write = |edited: u32| {
            let list =
                |name: &str| (0..COUNT).map(|n| format!("ptr @{name}{n}")).collect::<Vec<_>>().join(", ");
            let mut ir =
                format!("@steps = internal addrspace(1) constant [{COUNT} x ptr] [{}]\n", list("step"));
            ir += &format!("@kernels = addrspace(1) constant [{COUNT} x ptr] [{}]\n", list("k"));
            for n in 0..COUNT {
                let padding = "store volatile i32 %x, ptr %p\n".repeat(400);
                let amount = if n == 5 { edited } else { n };
                ir += &format!(
                    "define internal i32 @step{n}(ptr %p, i32 %x) {{\n{padding}%y = add i32 %x, {amount}\nret i32 %y\n}}\n"
                );
                let call = "%at = getelementptr ptr, ptr addrspace(1) @steps, i32 %v0\n%f = load ptr, ptr addrspace(1) %at
                    %out = getelementptr i32, ptr %p, i32 1\n%y = call i32 %f(ptr %p, i32 100)\nstore i32 %y, ptr %out";
                ir += &large_kernel(&format!("k{n}"), n, call);
            }
            sandbox.assemble("a", triple, &ir);
        };
        let link = || compiled_units(&cached(&sandbox, &format!("a.bc -a {cpu} -o out")).logs());
        write(5);
        let units = link();
        // Unoptimised functions share units, by a hash of their names.
        assert!(units > if cpu.ends_with("-O0") { 8 } else { 12 }, "{cpu}: {units}");
        write(77);
        assert_eq!(link(), 1, "{cpu}");
        assert_eq!(output::check(&sandbox.path("out")).kernels.len(), COUNT as usize);
        for (entry, expected) in [(5u32, 177u32), (23, 123)] {
            let (mut words, entry) = ([0; 8], entry.to_le_bytes());
            let arguments = &mut [Argument::Buffer(&mut words), Argument::Value(&entry)];
            output::emulate(&sandbox.path("out")).launch("k9", &Launch::linear(1, 1), arguments).unwrap();
            assert_eq!(words[4..], expected.to_le_bytes(), "{cpu}");
        }
    }
}

#[test]
fn a_link_that_fits_a_limit_on_addresses_fits_a_higher_one() {
    let sandbox = Sandbox::new();
    program(&sandbox, NVPTX, 2);
    let expected = sandbox.link("a.bc");
    for megabytes in (900..2000).step_by(100) {
        sandbox
            .command("prlimit", &format!("--as={megabytes}000000"))
            .args([crate::support::LINKER, "a.bc", "-j16", "-o", "out"])
            .succeeds();
        assert_eq!(sandbox.text("out"), expected);
    }
}

#[test]
fn a_small_kernel_has_no_unit_with_a_huge_one_whose_helper_it_shares() {
    let sandbox = Sandbox::new();
    let write = |salt: u32| {
        let helper = format!(
            "define void @helper(ptr %p) noinline {{\n{}ret void\n}}\n",
            "store volatile i32 1, ptr %p\n".repeat(6000)
        );
        let huge = "call void @helper(ptr %p)\n".to_owned() + &"store volatile i32 2, ptr %p\n".repeat(5000);
        let kernels = [
            large_kernel("small", salt, "call void @helper(ptr %p)"),
            large_kernel("huge", 1, &huge),
            large_kernel("other", 1, ""),
        ];
        sandbox.assemble("a", NVPTX, &(helper + &kernels.concat()));
        cached(&sandbox, "a.bc -o out --time").logs()
    };
    write(1);
    let log = write(2);
    assert_eq!(compiled_units(&log), 1);
    assert_has(&log, &["ms  `small`\n", "ms  `huge`\n"]);
}

#[test]
fn the_most_aligned_shared_memory_comes_first() {
    let sandbox = Sandbox::new();
    let statics = "@flag = internal addrspace(3) global i8 undef, align 1\n\
        @tile = internal addrspace(3) global [16 x i32] undef, align 64\n";
    let uses = "store volatile i8 1, ptr addrspace(3) @flag\nstore volatile ptr addrspace(3) @tile, ptr %p";
    sandbox.assemble(
        "a",
        NVPTX,
        &[statics, &large_kernel("one", 1, uses), &large_kernel("two", 2, "")].concat(),
    );
    sandbox.linker("a.bc -o out").succeeds();
    let ptx = output::check(&sandbox.path("out")).text;
    assert!(ptx.find(".align 64 .b8 tile").unwrap() < ptx.find(".u8 flag").unwrap(), "{ptx}");
}
