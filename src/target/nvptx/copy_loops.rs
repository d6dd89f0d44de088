//! Writes the loops that copy, move and fill memory, as text IR.

use std::collections::BTreeSet;
use std::fmt::Write;

/// The bytes in the GPU's widest access.
pub const WIDEST: u32 = 16;
const NO_UNROLLING: &str = "!0 = distinct !{!0, !1}\n!1 = !{!\"llvm.loop.unroll.disable\"}\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Copy,
    Move,
    Fill,
}

pub fn definitions(loops: &BTreeSet<Loop>) -> String {
    let needed: BTreeSet<_> = loops.iter().flat_map(|routine| routine.with_callees()).collect();
    needed.into_iter().map(Loop::definition).collect::<String>() + NO_UNROLLING
}

/// A routine that is inlined where it is called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loop {
    pub operation: Operation,
    /// The alignment of both pointers.
    pub width: u32,
    /// Whether it checks at run time for more alignment than that.
    pub probes_alignment: bool,
    /// Loops over the stack are short, and not worth unrolling.
    pub is_on_stack: bool,
}

impl Loop {
    pub fn name(self) -> String {
        format!("ptx-link.{:?}.{}.{}.{}", self.operation, self.width, self.probes_alignment, self.is_on_stack)
    }

    fn plain(self, width: u32) -> Self {
        Self { width, probes_alignment: false, ..self }
    }

    fn with_callees(self) -> Vec<Self> {
        if self.probes_alignment {
            vec![self, self.plain(WIDEST), self.plain(self.width)]
        } else {
            vec![self]
        }
    }

    fn definition(self) -> String {
        let from = if self.operation == Operation::Fill { "i8 %from" } else { "ptr %from" };
        let body = match self.operation {
            _ if self.probes_alignment => self.probe(from),
            Operation::Move => format!(
                "  %is_down = icmp ule ptr %to, %from\n  br i1 %is_down, label %up, label %down\nup:\n{}down:\n{}",
                self.pass("up", false),
                self.pass("down", true)
            ),
            _ => format!("  br label %up\nup:\n{}", self.pass("up", false)),
        };
        format!(
            "define void @\"{}\"(ptr %to, {from}, i64 %length) alwaysinline nounwind {{\n{body}}}\n",
            self.name()
        )
    }

    fn probe(self, from: &str) -> String {
        let other = if self.operation == Operation::Fill { "%to" } else { "%from" };
        let [wide, narrow] = [WIDEST, self.width].map(|width| {
            format!("call void @\"{}\"(ptr %to, {from}, i64 %length)", self.plain(width).name())
        });
        format!(
            "  %a = ptrtoint ptr %to to i32\n  %b = ptrtoint ptr {other} to i32\n  %both = or i32 %a, %b\n  %low = and i32 %both, {}\n  \
             %is_aligned = icmp eq i32 %low, 0\n  br i1 %is_aligned, label %wide, label %narrow\n\
             wide:\n  {wide}\n  ret void\nnarrow:\n  {narrow}\n  ret void\n",
            WIDEST - 1
        )
    }

    /// Covers the bytes once, in block `p` and those after it: whole pieces in a loop, and then one
    /// piece for each lower bit of the length. Downwards it is the reverse.
    fn pass(self, p: &str, is_downwards: bool) -> String {
        let width = self.width;
        let (first, step, last) = if is_downwards {
            (format!("%{p}.end"), -i64::from(width), "0".into())
        } else {
            ("0".into(), width.into(), format!("%{p}.end"))
        };
        let offset = if is_downwards { "next" } else { "at" };
        let hint = if self.is_on_stack { ", !llvm.loop !0" } else { "" };
        let whole = format!(
            "  br label %{p}.start\n{p}.start:\n  %{p}.end = and i64 %length, -{width}\n  %{p}.none = icmp eq i64 %{p}.end, 0\n  \
             br i1 %{p}.none, label %{p}.done, label %{p}.loop\n{p}.loop:\n  \
             %{p}.at = phi i64 [{first}, %{p}.start], [%{p}.next, %{p}.loop]\n  %{p}.next = add i64 %{p}.at, {step}\n{}  \
             %{p}.last = icmp eq i64 %{p}.next, {last}\n  br i1 %{p}.last, label %{p}.done, label %{p}.loop{hint}\n{p}.done:\n",
            self.piece(p, width, &format!("%{p}.{offset}"))
        );
        let tails = (0..width.ilog2()).rev().map(|bit| {
            let (size, t) = (1 << bit, format!("{p}{bit}"));
            format!(
                "  %{t}.bit = and i64 %length, {size}\n  %{t}.none = icmp eq i64 %{t}.bit, 0\n  br i1 %{t}.none, label %{t}.done, label %{t}\n\
                 {t}:\n  %{t}.at = and i64 %length, -{}\n{}  br label %{t}.done\n{t}.done:\n",
                2 * size,
                self.piece(&t, size, &format!("%{t}.at"))
            )
        });
        let mut steps: Vec<_> = std::iter::once(whole).chain(tails).collect();
        if is_downwards {
            steps.reverse();
        }
        steps.concat() + "  ret void\n"
    }

    fn piece(self, p: &str, size: u32, offset: &str) -> String {
        let ty = if size == WIDEST { "<4 x i32>".into() } else { format!("i{}", size * 8) };
        let mut text = if self.operation == Operation::Fill {
            format!(
                "  %{p}.one = insertelement <{size} x i8> poison, i8 %from, i32 0\n  \
                 %{p}.all = shufflevector <{size} x i8> %{p}.one, <{size} x i8> poison, <{size} x i32> zeroinitializer\n  \
                 %{p}.value = bitcast <{size} x i8> %{p}.all to {ty}\n"
            )
        } else {
            format!(
                "  %{p}.from = getelementptr inbounds i8, ptr %from, i64 {offset}\n  %{p}.value = load {ty}, ptr %{p}.from, align {size}\n"
            )
        };
        let _ = writeln!(
            text,
            "  %{p}.to = getelementptr inbounds i8, ptr %to, i64 {offset}\n  store {ty} %{p}.value, ptr %{p}.to, align {size}"
        );
        text
    }
}
