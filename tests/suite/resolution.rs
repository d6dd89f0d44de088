//! Which definitions win, and which members and objects are linked.

use crate::command_line::{HELPER, KERNEL, two_files};
use crate::support::{AMDGPU, NVPTX, Run, Sandbox, assert_has, assert_lacks, output};

fn returns(head: &str, value: u32) -> String {
    format!("define {head} {{\nret i32 {value}\n}}\n")
}

#[test]
fn strong_beats_weak_in_any_order() {
    let sandbox = two_files(NVPTX);
    sandbox.assemble("weak", NVPTX, &returns("weak i32 @helper(i32 %x)", 1111));
    sandbox.assemble("once", NVPTX, &returns("linkonce_odr i32 @helper(i32 %x)", 2222));
    sandbox.assemble("inline", NVPTX, &returns("available_externally i32 @helper(i32 %x)", 3333));
    for (inputs, winner) in [
        ("a.bc weak.bc once.bc b.bc", "4321"),
        ("b.bc once.bc a.bc weak.bc", "4321"),
        ("weak.bc once.bc a.bc", "1111"),
        ("a.bc once.bc weak.bc", "2222"),
        ("a.bc weak.bc libb.a", "1111"),
        ("a.bc inline.bc libb.a", "4321"),
        ("libb.a a.bc", "4321"),
    ] {
        assert_has(&sandbox.link(inputs), &[winner]);
    }
}

#[test]
fn names_that_differ_by_a_digit_stay_apart() {
    let sandbox = Sandbox::new();
    sandbox.assemble("a", NVPTX, &KERNEL.replace("helper", "f"));
    let calls = "%y = call i32 @f2(i32 %x)\n%z = call i32 @f2(i32 %y)\n%w = add i32 %z, %y\nret i32 %w";
    sandbox.assemble("b", NVPTX, &format!("declare i32 @f2(i32)\ndefine i32 @f(i32 %x) {{\n{calls}\n}}"));
    sandbox.linker("a.bc b.bc -o out").is_refused(&["undefined symbol `f2`"]);
}

#[test]
fn a_comdat_is_kept_or_dropped_whole() {
    let sandbox = two_files(NVPTX);
    for (name, value) in [("one", 1000), ("two", 2000)] {
        let group = format!("$helper = comdat any\n@table = global i32 {value}, comdat($helper)\n");
        sandbox.assemble(name, NVPTX, &(group + &returns("i32 @helper(i32 %x) comdat", value + 1)));
    }
    let ptx = sandbox.link("a.bc two.bc one.bc");
    assert_has(&ptx, &["table = 2000", "2001"]);
    assert_lacks(&ptx, &["1000", "1001"]);
}

#[test]
fn a_member_is_linked_once_through_a_cycle_of_archives() {
    let sandbox = two_files(NVPTX);
    let counts = |name: &str, tail: &str| {
        format!(
            "define i32 @{name}(i32 %x) {{\n%n = atomicrmw add ptr @count, i32 %x monotonic\n{tail}\n}}\n"
        )
    };
    let first = counts("helper", "%r = call i32 @middle(i32 %n)\nret i32 %r") + &counts("last", "ret i32 %n");
    sandbox.assemble(
        "first",
        NVPTX,
        &format!("@count = internal global i32 77\ndeclare i32 @middle(i32)\n{first}"),
    );
    sandbox.assemble(
        "second",
        NVPTX,
        "declare i32 @last(i32)\ndefine i32 @middle(i32 %x) {\n%r = call i32 @last(i32 %x)\nret i32 %r\n}",
    );
    sandbox.run("llvm-ar-22 rc one.a first.bc");
    sandbox.run("llvm-ar-22 rc two.a second.bc");
    assert_eq!(sandbox.link("two.a one.a a.bc").matches("= 77").count(), 1);
}

#[test]
fn an_unneeded_member_is_never_parsed() {
    let sandbox = two_files(NVPTX);
    sandbox.assemble("unneeded", NVPTX, &returns("i32 @unneeded()", 5));
    sandbox.run("llvm-ar-22 rc lib.a unneeded.bc b.bc");
    assert_lacks(&sandbox.linker("a.bc lib.a --export-symbol k -vv -o out").logs(), &["unneeded"]);
}

#[test]
fn kernels_in_archives_count_only_with_no_export_list() {
    let sandbox = two_files(NVPTX);
    sandbox.assemble("more", NVPTX, "define KERNEL void @archived() {\nret void\n}");
    sandbox.run("llvm-ar-22 rc more.a more.bc");
    for (arguments, kernels) in [
        ("more.a", &["archived", "k"][..]),
        ("more.a --export-symbol k", &["k"]),
        ("more.a --export-symbol archived", &["archived", "k"]),
        ("more.bc --export-symbol k", &["archived", "k"]),
        ("--whole-archive more.a --no-whole-archive --export-symbol k", &["archived", "k"]),
    ] {
        sandbox.link(&format!("a.bc b.bc {arguments}"));
        assert_eq!(output::check(&sandbox.path("out")).kernels, kernels, "{arguments}");
    }
}

#[test]
fn machine_code_links_with_bitcode_both_ways() {
    let sandbox = two_files(AMDGPU);
    let compile = |name: &str, cpu: &str| {
        sandbox.run(&format!("llc-22 -mcpu={cpu} -filetype=obj {name}.bc -o {name}.o"))
    };
    compile("a", "gfx90a");
    compile("b", "gfx90a");
    sandbox.run("llvm-ar-22 rc machine.a b.o");
    for inputs in ["a.o b.bc", "a.o libb.a", "a.bc b.o", "a.o b.o", "a.bc machine.a -a gfx90a"] {
        let linked = sandbox.link(inputs);
        assert_has(&linked, &["T k\n", "0x10e1"]);
        assert_lacks(&linked, &["T helper"]);
    }
    sandbox.linker("a.o -o out").is_refused(&["undefined symbol `helper`", "a.o"]);
    sandbox.linker("a.o b.o b.bc -o out").is_refused(&["duplicate symbol `helper`", "b.o", "b.bc"]);
    sandbox.linker("a.o b.o -a gfx1100 -o out").is_refused(&["a.o", "gfx90a", "gfx1100"]);

    sandbox.assemble("greedy", AMDGPU, "define i32 @helper(i32 %x) {\ncall void asm sideeffect \"v_mov_b32 v60, 0\", \"~{v60}\"()\nret i32 %x\n}");
    assert_has(&sandbox.link("a.o greedy.bc"), &[".vgpr_count:     61"]);
    compile("greedy", "gfx90a");
    assert_has(&sandbox.link("a.bc greedy.o"), &[".vgpr_count:     65"]);

    sandbox.assemble(
        "compares",
        AMDGPU,
        &(KERNEL
            .replace("@helper(i32)", "@memcmp(ptr, ptr, i64)")
            .replace("@helper(i32 %x)", "@memcmp(ptr %p, ptr null, i64 9)")),
    );
    sandbox.run("llc-22 -mcpu=gfx90a -O0 -filetype=obj compares.bc -o compares.o");
    assert_has(&sandbox.link("compares.o"), &["<memcmp>"]);
}

#[test]
fn identical_kernels_stay_apart_whatever_llvm_is_told() {
    let sandbox = Sandbox::new();
    let twin = KERNEL.replace("@k(", "@twin(").replace("declare i32 @helper(i32)", "");
    sandbox.assemble(
        "a",
        NVPTX,
        &format!("{}\n{twin}\n{HELPER}", KERNEL.replace("declare i32 @helper(i32)", "")),
    );
    assert_eq!(sandbox.link("a.bc --llvm-arg=-enable-merge-functions").matches("4321").count(), 2);
}
