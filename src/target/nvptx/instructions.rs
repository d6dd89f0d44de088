//! The first GPU and PTX ISA version that have an instruction or an intrinsic. LLVM has no way to ask.

/// A name needs the most that any matching row does. In a pattern, each word must be found among the
/// name's dotted parts: `a|b` is either, `^a` is the first, and `!a` is absent. An intrinsic's name
/// ends with `intrinsic`. `fixtures/instructions.txt` holds these against ptxas.
#[rustfmt::skip]
const ROWS: &[(&str, u32, u32)] = &[
    // Warps and barriers.
    ("shfl.sync|vote.sync|activemask", 30, 62),
    ("^match|^nanosleep", 70, 63),
    ("^bar.cta|^barrier.cta !intrinsic", 30, 78),
    ("^redux", 80, 70),
    ("^redux f32|fmin|fmax", 100, 86),
    ("^elect", 90, 80),
    ("^griddepcontrol", 90, 78),
    ("^setmaxnreg", 90, 80),
    ("cluster|clusterid|nclusterid|^mapa|^getctarank", 90, 78),
    ("^barrier.cluster relaxed|acquire|release", 90, 80),
    ("^clusterlaunchcontrol", 100, 86),
    ("^mbarrier", 80, 70),
    ("^mbarrier parity", 80, 71),
    ("^mbarrier acquire|release", 80, 80),
    ("^mbarrier try.wait", 90, 78),
    ("^mbarrier.arrive.scope|^mbarrier.arrive.drop.scope", 90, 80),
    ("^mbarrier scope.cluster|expect.tx|complete.tx", 90, 80),
    ("^mbarrier relaxed !expect.tx.relaxed !complete.tx", 90, 86),
    ("^mbarrier arrive relaxed", 90, 86),
    // Special registers.
    ("reserved.smem", 80, 76),
    ("current.graph.exec", 50, 80),
    ("aggr.smem.size", 90, 81),
    // Arithmetic.
    ("^lop3", 50, 43),
    ("^lop3 or|and", 70, 82),
    ("^dp2a|^dp4a|^idp2a|^idp4a", 61, 50),
    ("^bmsk|^szext|^sext|^zext", 70, 76),
    ("^add|^sub|^mul|^fma|^neg|^abs|^set|^setp f16|f16x2", 53, 42),
    ("^tanh|^ex2.approx.f16|^ex2.approx.f16x2", 75, 70),
    ("^min|^max|^fmin|^fmax f16|f16x2|NaN|nan", 80, 70),
    ("bf16|bf16x2|tf32|relu", 80, 70),
    ("xorsign", 86, 72),
    ("^add|^sub|^mul|^set|^setp|^tanh|^ex2|^atom|^red bf16|bf16x2", 90, 78),
    ("^add|^min|^max s16x2|u16x2|relu.s32", 90, 80),
    ("^fma oob", 90, 81),
    ("^add|^sub|^mul|^fma f32x2|f32.f16|f32.bf16", 100, 86),
    // Conversions.
    ("^cvt.pack", 72, 65),
    ("^cvt.pack u4|s4|u2|s2", 75, 65),
    ("^f2f16 satfinite", 80, 81),
    ("^f2bf16|^ff2bf16x2|^ff2f16x2|^f2tf32", 80, 70),
    ("^cvt f16x2.f32", 80, 70),
    ("^cvt f32.bf16", 80, 71),
    ("^cvt|^f2bf16|^ff2f16x2|^ff2bf16x2|^f2tf32 satfinite !e4m3x2 !e5m2x2", 70, 81),
    ("e4m3x2|e5m2x2", 89, 81),
    ("^cvt bf16 !f32", 90, 78),
    ("^cvt|^f2tf32 tf32|^f2tf32 rn|rz", 90, 78),
    ("^cvt|^f2tf32 tf32|^f2tf32 rn|rz satfinite", 100, 86),
    ("e2m1x2|e2m3x2|e3m2x2|ue8m0x2", 100, 86),
    ("^cvt|^f32x4|^ff2f16x2|^ff2bf16x2 rs", 100, 87),
    // Memory.
    ("^alloca|^stacksave|^stackrestore", 52, 73),
    ("^atom|^red add.f64|noftz.f16x2|cta|gpu|sys !shared::cta", 60, 62),
    ("^atomic cta|sys", 60, 50),
    ("^atom|^red noftz.f16|cas.b16", 70, 63),
    ("^ld|^st|^atom|^red relaxed|acquire|release|acq.rel", 70, 60),
    ("^atom|^red v2|v4|v8", 90, 81),
    ("^ld|^st|^mov b128", 70, 83),
    ("^ld|^st b128 sys", 70, 84),
    ("^atom b128", 90, 83),
    ("^ld|^st v8.b32|v8.u32|v8.s32|v8.f32|v4.b64|v4.u64|v4.s64|v4.f64", 100, 88),
    ("mmio", 70, 82),
    ("shared::cta", 30, 78),
    ("^isspacep.param|^cvta.param|^cvta.to.param", 70, 77),
    ("param::entry|param::func", 30, 83),
    ("L1::evict|L1::no.allocate", 70, 74),
    ("L2::64B|L2::128B", 75, 74),
    ("L2::256B|L2::cache.hint|L2::evict|^createpolicy|^applypriority|^discard", 80, 74),
    ("^prefetch|^prefetchu intrinsic|tensormap", 90, 80),
    ("^multimem|^st.async|^red.async", 90, 81),
    ("^st.bulk", 100, 86),
    ("^membar.proxy", 60, 75),
    ("^fence", 70, 60),
    ("^fence.proxy", 70, 75),
    ("^fence proxy.async|mbarrier.init", 90, 80),
    ("^fence sync.restrict", 90, 86),
    ("tensormap !^prefetch", 90, 83),
    ("^tensormap.replace swizzle.atomicity", 100, 86),
    ("^cp.async", 80, 70),
    ("async.bulk", 90, 80),
    ("async.bulk shared::cta.global|to.shared.cta|g2s.cta", 90, 86),
    ("async.bulk cp.mask|bytemask|gather4|scatter4|im2col.w|im2col::w|cta.group", 100, 86),
    // Matrices.
    ("^wmma|^mma", 70, 64),
    ("^wmma s8|u8|s32", 72, 63),
    ("^wmma|^mma s4|u4|b1|m8n8k32|m8n8k128", 75, 65),
    ("^mma s8|u8|m16n8k8", 75, 65),
    ("^ldmatrix", 75, 65),
    ("^movmatrix", 75, 78),
    ("^wmma|^mma f64|m16n16k8|m16n8k16|m16n8k32|m16n8k64|m16n8k128|m16n8k256", 80, 70),
    ("^wmma|^mma and.popc|sp", 80, 71),
    ("^mma ordered.metadata", 80, 85),
    ("e4m3|e5m2", 89, 84),
    ("^mma e4m3|e5m2 m16n8k16|f16", 89, 87),
    ("^mma f64 !m8n8k4", 90, 78),
    ("^stmatrix", 90, 78),
    ("^wgmma", 90, 80),
    ("^wgmma.mma.async.sp", 90, 82),
    ("^ldmatrix|^stmatrix b8|b8x16", 100, 86),
    ("^tcgen05", 100, 86),
    ("^tcgen05 mxf4nvf4", 100, 87),
    ("^tcgen05 block16|block32|ld.red", 100, 88),
    ("^mma kind|block.scale", 120, 87),
];

/// These are only on the GPUs named with a letter, such as sm_90a.
#[rustfmt::skip]
const ARCHITECTURE_SPECIFIC: &[&str] = &[
    "^wgmma|^setmaxnreg|^tcgen05|^tensormap.replace|cta.group|scatter4",
    "e2m1x2|e2m3x2|e3m2x2|ue8m0x2",
    "^cvt|^f32x4|^ff2f16x2|^ff2bf16x2 rs",
    "^redux f32|fmin|fmax",
    "^ldmatrix|^stmatrix b8|b8x16",
    "^mma kind|block.scale",
    "^clusterlaunchcontrol multicast",
    "async.bulk gather4|im2col.w|im2col::w !g2s.cta !shared::cta",
    "im2col.w.128|im2col::w::128",
];

/// LLVM writes instructions for these that no ISA from 7.0 on has.
const NOWHERE: &[&str] = &[
    "^wmma satfinite f16|f32 !s32",
    "^sust.p i8|i16|v2i8|v2i16|v4i8|v4i16",
    "^lg2.approx.d",
    "^fma bf16|bf16x2 ftz|sat",
];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Minimum {
    pub sm: u32,
    pub version: u32,
    pub is_architecture_specific: bool,
    /// Whether it is a warp operation that does not name its lanes.
    pub assumes_lockstep: bool,
    pub is_nowhere: bool,
}

pub fn minimum(name: &str) -> Minimum {
    let dotted = name.replace('_', ".");
    let rows = ROWS.iter().filter(|(pattern, ..)| matches(&dotted, pattern));
    let (sm, version) = rows.fold((0, 0), |most, row| (most.0.max(row.1), most.1.max(row.2)));
    Minimum {
        sm,
        version,
        is_architecture_specific: ARCHITECTURE_SPECIFIC.iter().any(|pattern| matches(&dotted, pattern)),
        assumes_lockstep: matches(&dotted, "^shfl|^vote !sync"),
        is_nowhere: NOWHERE.iter().any(|pattern| matches(&dotted, pattern)),
    }
}

fn matches(name: &str, pattern: &str) -> bool {
    let ends_part = |rest: &str| !rest.starts_with(char::is_alphanumeric);
    let has = |part: &str| match part.strip_prefix('^') {
        Some(first) => name.strip_prefix(first).is_some_and(ends_part),
        None => name.match_indices(part).any(|(at, _)| {
            !name[..at].ends_with(char::is_alphanumeric) && ends_part(&name[at + part.len()..])
        }),
    };
    pattern
        .split(' ')
        .all(|word| word.strip_prefix('!').map_or_else(|| word.split('|').any(has), |part| !has(part)))
}
