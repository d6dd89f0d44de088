//! Shows that each of the PTX emulator's checks fires, and that it computes what the PTX ISA says.

use crate::support::{Sandbox, assert_has, output};
use emulator::ptx::Module;
use emulator::{Argument, Device, Launch};
use std::collections::HashSet;

const THREADS: u32 = 64;
const GARBAGE: u32 = 0xcdcd_cdcd;

/// A kernel that runs `code` with its thread's number in `%t`, and stores `%r` at `%out`. `%odd` is set in
/// every other thread, and `%late` in the second warp.
fn module(cpu: &str, declarations: &str, code: &str) -> String {
    format!(
        ".version 8.4\n.target {cpu}\n.address_size 64\n{declarations}
        .visible .entry k(.param .u64 p) {{
        .reg .b64 %base, %out, %d, %e;\n.reg .b32 %t, %r, %s;\n.reg .pred %odd, %late, %p;
        .local .align 4 .b8 slot[8];\n.shared .align 4 .b8 tile[256];
        ld.param.u64 %base, [p];\nmov.u32 %t, %tid.x;\nmad.wide.u32 %out, %t, 4, %base;\nmov.u32 %r, 0;
        and.b32 %s, %t, 1;\nsetp.eq.u32 %odd, %s, 1;\nsetp.ge.u32 %late, %t, 32;
        {code}\nst.u32 [%out], %r;\nret;\n}}\n"
    )
}

/// The faults that matter are those that ptxas lets through.
#[track_caller]
fn assembled(ptx: &str) -> Module {
    let sandbox = Sandbox::new();
    sandbox.write("k.ptx", ptx);
    output::check(&sandbox.path("k.ptx"));
    Module::load(ptx)
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

fn launch(module: &mut Module, launch: Launch) -> Result<Vec<u32>, String> {
    let mut bytes = [0; 4 * THREADS as usize];
    module.launch("k", &launch, &mut [Argument::Buffer(&mut bytes)])?;
    Ok(words(&bytes))
}

fn seeded(seed: u64) -> Launch {
    Launch { seed, ..Launch::linear(1, THREADS) }
}

#[track_caller]
fn assert_gives(ptx: &str, expected: impl Fn(u32) -> u32) {
    let mut module = assembled(ptx);
    for seed in 0..4 {
        assert_eq!(launch(&mut module, seeded(seed)), Ok((0..THREADS).map(&expected).collect()), "{ptx}");
    }
}

#[track_caller]
fn assert_fails(mut module: Module, cause: &str) {
    for seed in 0..4 {
        assert_has(&launch(&mut module, seeded(seed)).unwrap_err(), &[cause]);
    }
}

/// Runs `then` in the threads where `predicate` is set, and `otherwise` in the rest.
fn branch(predicate: &str, then: &str, otherwise: &str) -> String {
    format!("@{predicate} bra THEN;\n{otherwise}\nbra END;\nTHEN:\n{then}\nEND:")
}

#[test]
fn what_is_not_implemented_is_refused() {
    for (code, cause) in [
        ("add.banana.s32 %r, %t, 1;", "`.banana` is not emulated"),
        ("ld.banana.u32 %r, [%out];", "`.banana` is not emulated"),
        ("bar.sync.banana 0;", "`.banana` is not emulated"),
        ("prmt.b32.f4e %r, %t, %t, 1;", "`.f4e` is not emulated"),
        ("add.rn.rz.f32 %r, %t, %t;", "`.rz` is not emulated"),
        ("div.rz.f32 %r, %t, %t;", "not emulated"),
        ("add.s32 %r, %t, 1, 2;", "not emulated"),
        ("banana.s32 %r, %t, 1;", "not emulated"),
        ("mov.u32 %r, %pm0;", "unknown"),
    ] {
        assert_fails(Module::load(&module("sm_70", "", code)), cause);
    }
}

#[test]
fn a_bad_access_fails() {
    for (code, cause) in [
        ("ld.u32 %r, [%out+2];", "not aligned"),
        ("ld.local.u64 %d, [slot];", "not aligned"),
        ("ld.local.u32 %r, [slot+8];", "in no object"),
        ("mov.u64 %d, slot;\nld.u32 %r, [%d];", "in no object"),
        ("mov.u64 %d, slot;\nld.shared.u32 %r, [%d];", "that space"),
        ("cvta.local.u64 %d, slot;\nld.global.u32 %r, [%d];", "that space"),
        ("cvta.local.u64 %d, slot;\natom.add.u32 %r, [%d], 1;", "no atomics"),
        ("cvta.const.u64 %d, table;\nst.u32 [%d], 1;", "constant"),
        ("mov.u64 %d, p;\ncvta.param.u64 %d, %d;\nst.u32 [%d], 1;", "constant"),
        ("ld.shared.u32 %r, [sized_at_launch+1024];", "in no object"),
    ] {
        let declarations = ".const .u32 table;\n.extern .shared .align 4 .b8 sized_at_launch[];";
        assert_fails(assembled(&module("sm_70", declarations, code)), cause);
    }
}

#[test]
fn modifiers_and_corners_follow_the_isa() {
    let wide = "{ .reg .b128 old, expected, new;\nmov.b128 expected, {%d, %d};\nmov.b128 new, {%d, %e};";
    for (code, expected) in [
        ("add.sat.s32 %r, 0x7ffffffe, 5;", 0x7fff_ffff),
        ("sub.sat.s32 %r, -2, 0x7fffffff;", 0x8000_0000),
        ("add.sat.f32 %r, 0f3f800000, 0f3f800000;", 1f32.to_bits()),
        ("setp.lt.and.s32 _|%p, 2, 1, !%late;\nxor.pred %p, %p, %late;\nselp.u32 %r, 7, 8, %p;", 7),
        ("neg.f32 %r, 0f7fc01234;", 0x7fff_ffff),
        ("abs.f32 %r, 0fffc01234;", 0x7fff_ffff),
        ("abs.f64 %d, 0dfff8123400000000;\nmov.b64 {%s, %r}, %d;", 0xfff8_1234),
        ("copysign.f32 %r, 0f80000000, 0f7fc01234;", 0xffc0_1234),
        ("st.u32 [%out], 1;\natom.add.f32 %s, [%out], 0f00000001;\nld.u32 %r, [%out];", 0),
        (
            "st.shared.u32 [tile], 0;\nbar.sync 0;\ncvta.shared.u64 %d, tile;\nred.add.f32 [%d], 0f00000001;
            bar.sync 0;\nld.u32 %r, [%d];",
            THREADS,
        ),
        (
            &format!(
                "mov.u64 %d, 0;\nmov.u64 %e, 9;\n{wide}\natom.cas.b128 old, [pair], expected, new;
                atom.cas.b128 old, [pair], expected, expected;\nmov.b128 {{%d, %e}}, old; }}\ncvt.u32.u64 %r, %e;"
            ),
            9,
        ),
        ("lop3.b32 %r, 0xf0, 0xcc, 0xaa, 0x1e;", 0x1e),
        ("bfind.s32 %r, -9;", 3),
        ("mul24.hi.s32 %r, 0xffffff, 0x20000;", -2i32 as u32),
        ("{ bra L;\nL: }\n{ bra L;\ntrap;\nL: }", 0),
    ] {
        assert_gives(&module("sm_90", ".global .align 16 .b8 pair[16];", code), |_| expected);
    }
}

#[test]
fn parameters_and_positions_are_those_of_the_launch() {
    let ptx = ".version 8.4\n.target sm_70\n.address_size 64
        .visible .entry k(.param .u8 small, .param .align 16 .b8 big[32], .param .u64 p) .maxntid 24 {
        .reg .b32 %r<6>;\n.reg .b64 %d;\nld.param.u64 %d, [p];\nld.param.u8 %r0, [small];
        ld.param.v4.u32 {%r1, %r2, %r3, %r4}, [big+16];\nadd.u32 %r0, %r0, %r4;\nred.add.u32 [%d], %r0;
        mov.u32 %r1, %tid.y;\nred.add.u32 [%d+4], %r1;\nmov.u32 %r1, %tid.z;\nred.max.u32 [%d+8], %r1;
        mov.u32 %r1, %ctaid.z;\nred.max.u32 [%d+12], %r1;\nmov.u32 %r1, %nctaid.y;\nred.max.u32 [%d+16], %r1;
        mov.u32 %r1, %laneid;\nred.max.u32 [%d+20], %r1;\nret;\n}\n";
    let (mut module, mut out) = (assembled(ptx), [0; 24]);
    let big = [[0; 28].as_slice(), &10u32.to_le_bytes()].concat();
    let mut run = |block, big| {
        let launch = Launch { grid: [1, 2, 5], block, dynamic_shared_bytes: 0, seed: 0 };
        module.launch(
            "k",
            &launch,
            &mut [Argument::Value(&[1]), Argument::Value(big), Argument::Buffer(&mut out)],
        )
    };
    assert_has(&run([2, 3, 4], &big[..16]).unwrap_err(), &["[1, 32, 8] bytes"]);
    assert_has(&run([5, 5, 1], &big).unwrap_err(), &["cannot run in blocks"]);
    run([2, 3, 4], &big).unwrap();
    assert_eq!(words(&out), [11 * 240, 240, 3, 4, 2, 23]);
}

#[test]
fn shared_memory_is_one_for_each_block_and_starts_as_garbage() {
    let declarations = ".extern .shared .align 4 .b8 one[];\n.extern .shared .align 16 .b8 other[];";
    for [written, read] in [["tile", "tile"], ["one", "other"]] {
        let code = format!("@%late st.shared.u32 [{written}], 5;\nbar.sync 0;\nld.shared.u32 %r, [{read}];");
        assert_gives(&module("sm_70", declarations, &code), |_| 5);
        let code = format!("ld.shared.u32 %r, [{read}];\nbar.sync 0;\nst.shared.u32 [{written}], 5;");
        let mut module = assembled(&module("sm_70", declarations, &code));
        assert_eq!(launch(&mut module, Launch::linear(2, THREADS)).unwrap(), [GARBAGE; THREADS as usize]);
    }
}

#[test]
fn threads_meet_at_different_barriers_only_if_those_are_unaligned() {
    for predicate in ["%odd", "%late"] {
        let doubled = |cpu, one, other| module(cpu, "", &branch(predicate, one, other));
        for [cpu, one, other] in [
            ["sm_70", "bar.sync 0;", "bar.sync 0;"],
            ["sm_70", "barrier.sync.aligned 0;", "barrier.sync 0;"],
            ["sm_70", "bar.red.popc.u32 %r, 0, %odd;", "bar.red.popc.u32 %r, 0, %odd;"],
            ["sm_61", "barrier.sync 0;", "barrier.sync 0;"],
        ] {
            assert_fails(assembled(&doubled(cpu, one, other)), "diverge at an aligned barrier");
        }
        let (one, other) = ("st.shared.u32 [tile], 5;\nbarrier.sync 0;", "barrier.sync 0;");
        let code = branch(predicate, one, other) + "\nld.shared.u32 %r, [tile];";
        assert_gives(&module("sm_70", "", &code), |_| 5);
        let calls = branch(predicate, "call sync;", "call sync;");
        assert_fails(assembled(&module("sm_70", ".func sync() { bar.sync 0;\nret; }", &calls)), "diverge");
    }
}

#[test]
fn barriers_count_and_reduce() {
    let gives = |code: &str, expected: fn(u32) -> u32| assert_gives(&module("sm_70", "", code), expected);
    gives("bar.red.popc.u32 %r, 0, %odd;", |_| THREADS / 2);
    gives("bar.red.or.pred %p, 0, !%late;\nselp.u32 %r, 1, 2, %p;", |_| 1);
    gives("bar.red.and.pred %p, 0, %late;\nselp.u32 %r, 1, 2, %p;", |_| 2);
    gives("@%odd exit;\nbar.red.popc.u32 %r, 0, %late;", |thread| if thread % 2 == 0 { 16 } else { 0 });
    let (producer, consumer) =
        ("st.shared.u32 [tile], 5;\nbar.arrive 1, 64;", "bar.sync 1, 64;\nld.shared.u32 %r, [tile];");
    gives(&branch("%late", producer, consumer), |thread| if thread < 32 { 5 } else { 0 });
}

#[test]
fn threads_that_cannot_meet_fail() {
    let (shuffle, sum) = ("shfl.sync.idx.b32 %r, %t, 0, 31, -1;", "barrier.red.popc.u32 %r, 0, %odd;");
    for (cpu, code, cause) in [
        ("sm_70", branch("%late", "barrier.sync 0;", "barrier.sync 1;"), "deadlock"),
        ("sm_70", branch("%odd", "barrier.sync 0;", "barrier.sync 1;"), "two barriers"),
        ("sm_70", branch("%late", "barrier.sync 0;", sum), "two ways"),
        ("sm_70", branch("%odd", "barrier.sync 0;", shuffle), "deadlock"),
        ("sm_70", branch("%odd", "bar.warp.sync -1;", shuffle), "deadlock"),
        ("sm_61", branch("%odd", shuffle, shuffle), "before sm_70"),
        ("sm_70", "bar.sync 0, 96;".into(), "deadlock"),
        ("sm_70", "bar.warp.sync 0xffff;".into(), "not in its own mask"),
    ] {
        assert_fails(assembled(&module(cpu, "", &code)), cause);
    }
    let mut endless = assembled(&module("sm_70", "", "AGAIN:\n@%odd bra AGAIN;"));
    assert_has(&launch(&mut endless, seeded(0)).unwrap_err(), &["no thread ends"]);
}

#[test]
fn warps_shuffle_vote_and_match() {
    let gives = |code: &str, expected: fn(u32) -> u32| assert_gives(&module("sm_80", "", code), expected);
    gives("shfl.sync.idx.b32 %r, %t, 3, 0x181f, -1;", |thread| thread / 8 * 8 + 3);
    gives("shfl.sync.up.b32 %r, %t, 2, 0, -1;", |thread| if thread % 32 < 2 { thread } else { thread - 2 });
    gives("shfl.sync.down.b32 %s|%p, %t, 2, 31, -1;\nselp.u32 %r, %s, 0, %p;", |thread| {
        if thread % 32 < 30 { thread + 2 } else { 0 }
    });
    let swap = "shfl.sync.bfly.b32 %r, %t, 1, 31, -1;";
    gives(&branch("%odd", swap, swap), |thread| thread ^ 1);
    gives(&format!("@%odd exit;\n{swap}"), |thread| if thread % 2 == 0 { GARBAGE } else { 0 });
    gives("vote.sync.ballot.b32 %r, !%odd, -1;", |_| 0x5555_5555);
    gives("vote.sync.all.pred %p, %late, -1;\nselp.u32 %r, 1, 0, %p;", |thread| thread / 32);
    gives("vote.sync.any.pred %p, %odd, -1;\nselp.u32 %r, 1, 0, %p;", |_| 1);
    gives("vote.sync.uni.pred %p, %odd, -1;\nselp.u32 %r, 1, 2, %p;", |_| 2);
    gives("shr.u32 %s, %t, 2;\nmatch.any.sync.b32 %r, %s, -1;", |thread| 0xf << (thread & 28));
    gives("setp.lt.u32 %p, %t, 40;\nselp.u32 %s, 1, 0, %p;\nmatch.all.sync.b32 %r, %s, -1;", |thread| {
        if thread < 32 { u32::MAX } else { 0 }
    });
    gives("redux.sync.max.u32 %r, %t, -1;", |thread| thread | 31);
    gives(&branch("%odd", "activemask.b32 %r;", "activemask.b32 %r;"), |thread| 0x5555_5555 << (thread % 2));
}

#[test]
fn schedules_show_races_and_let_locks_make_progress() {
    let count = "ld.volatile.u32 %r, [total];\nadd.u32 %r, %r, 1;\nst.volatile.u32 [total], %r;";
    let counted = |before: &str, after: &str| {
        let code = format!(
            "st.u32 [total], 0;\nbar.sync 0;\n{before}\n{count}\n{after}\nbarrier.sync 0;\nld.u32 %r, [total];"
        );
        module("sm_70", ".global .u32 total;\n.global .u32 lock;", &code)
    };
    let mut racy = assembled(&counted("", ""));
    let mut total = |seed| launch(&mut racy, seeded(seed)).unwrap()[0];
    assert_eq!(total(5), total(5));
    assert!((0..8).map(total).collect::<HashSet<_>>().len() > 2);
    let acquire = "SPIN:\natom.cas.b32 %s, [lock], 0, 1;\nsetp.ne.u32 %p, %s, 0;\n@%p bra SPIN;";
    assert_gives(&counted(acquire, "atom.exch.b32 %s, [lock], 0;"), |_| THREADS);
}
