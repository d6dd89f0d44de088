//! The GPU and the PTX ISA version that a unit's code needs. LLVM has no way to ask.

use super::{Nvptx, statics};
use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, kernel};
use crate::llvm::{Attributed, Instruction, Module, Opcode};
use crate::options::PtxVersion;
use rustc_hash::FxHashSet;

/// Parts of instruction and intrinsic names, with the first GPU and ISA version that have them.
#[rustfmt::skip]
const INSTRUCTIONS: &[(&str, u32, u32)] = &[
    ("shfl.sync", 30, 60), ("vote.sync", 30, 60), ("activemask", 30, 62), ("lop3", 50, 43),
    ("stacksave", 52, 73), ("stackrestore", 52, 73), ("alloca", 52, 73),
    ("dp2a", 61, 50), ("dp4a", 61, 50), ("idp2a", 61, 50), ("idp4a", 61, 50),
    ("match", 70, 60), ("nanosleep", 70, 63), ("wmma", 70, 60), ("mma", 70, 64), ("fence.acq.rel", 70, 60),
    ("bmsk", 70, 76), ("szext", 70, 76), ("L1::evict", 70, 74), ("L1::no.allocate", 70, 74), ("mmio", 70, 82),
    ("shared::cta", 30, 78), ("fence.proxy", 70, 75), ("isspacep.param", 70, 77), ("cvta.param", 70, 77),
    ("ldmatrix", 75, 65), ("movmatrix", 75, 78), ("tanh.approx", 75, 70), ("m16n8k8", 75, 65),
    ("L2::64B", 75, 74), ("L2::128B", 75, 74), ("L2::256B", 80, 74), ("L2::cache.hint", 80, 74),
    ("redux.sync", 80, 70), ("cp.async", 80, 70), ("mbarrier", 80, 70), ("test.wait.parity", 80, 71),
    ("m16n8k16", 80, 70), ("m16n8k32", 80, 70), ("mma.sp", 80, 71), ("tf32", 80, 70), ("bf16", 80, 70), ("bf16x2", 80, 70),
    ("createpolicy", 80, 74), ("applypriority", 80, 74), ("discard", 80, 74), ("xorsign", 86, 72),
    ("e4m3x2", 89, 81), ("e5m2x2", 89, 81), ("e4m3", 89, 84), ("e5m2", 89, 84),
    ("cluster", 90, 78), ("clusterid", 90, 78), ("nclusterid", 90, 78), ("mapa", 90, 78), ("getctarank", 90, 78),
    ("barrier.cluster.arrive.relaxed", 90, 80), ("stmatrix", 90, 78), ("griddepcontrol", 90, 78), ("try.wait", 90, 78),
    ("expect.tx", 90, 80), ("complete.tx", 90, 80), ("async.bulk", 90, 80), ("elect.sync", 90, 80),
    ("fence.proxy.async", 90, 80), ("wgmma", 90, 80), ("setmaxnreg", 90, 80), ("st.async", 90, 81),
    ("red.async", 90, 81), ("multimem", 90, 81), ("tensormap", 90, 83),
    ("tcgen05", 100, 86), ("st.bulk", 100, 86), ("clusterlaunchcontrol", 100, 86),
];
/// These are only on the GPUs named with a letter, such as sm_90a.
const ARCHITECTURE_SPECIFIC: &[&str] = &["wgmma", "setmaxnreg", "tcgen05"];
/// From this GPU on, warp operations must name their lanes.
const FIRST_WITH_INDEPENDENT_THREADS: u32 = 70;
const ASKED_VERSION: &str = "ptx-link.isa";
const SMALL_PARAMETER_BYTES: u64 = 4096;

pub struct Need {
    /// Its message names what has the need.
    place: Fault,
    sm: u32,
    pub version: PtxVersion,
    is_architecture_specific: bool,
    assumes_lockstep: bool,
}

impl Need {
    fn new(place: Fault, sm: u32, version: u32) -> Self {
        Self {
            place,
            sm,
            version: PtxVersion(version),
            is_architecture_specific: false,
            assumes_lockstep: false,
        }
    }

    /// The needs of an instruction or intrinsic name, if it has any.
    fn of_name(name: &str, place: impl FnOnce() -> Fault) -> Option<Self> {
        let dotted = format!(".{}.", name.replace('_', "."));
        let has = |part: &str| {
            let is_edge =
                |character: Option<char>| character.is_none_or(|character| !character.is_alphanumeric());
            dotted.match_indices(part).any(|(at, _)| {
                is_edge(dotted[..at].chars().next_back()) && is_edge(dotted[at + part.len()..].chars().next())
            })
        };
        let rows = INSTRUCTIONS.iter().filter(|(part, ..)| has(part));
        let (sm, version) = rows.fold((0, 0), |most, row| (most.0.max(row.1), most.1.max(row.2)));
        let assumes_lockstep = (has("shfl") || has("vote")) && !has("sync");
        let is_architecture_specific = ARCHITECTURE_SPECIFIC.iter().any(|part| has(part));
        (sm > 0 || assumes_lockstep).then(|| Self {
            is_architecture_specific,
            assumes_lockstep,
            ..Self::new(place(), sm, version)
        })
    }

    pub fn unmet_by(self, target: &Nvptx) -> Option<Fault> {
        let (what, cpu) = (&self.place.message, &target.spec.cpu);
        let letter = if self.is_architecture_specific { "a" } else { "" };
        let (message, help) = if target.sm < self.sm
            || (self.is_architecture_specific && !cpu.ends_with(char::is_alphabetic))
        {
            let needed = format!("sm_{}{letter}", self.sm);
            (
                format!("{what} needs {needed}, but the target is {cpu}"),
                format!("link with --target-cpu {needed} (in rustc, -Ctarget-cpu={needed})"),
            )
        } else if self.assumes_lockstep && target.sm >= FIRST_WITH_INDEPENDENT_THREADS {
            (format!("{what} does not exist on {cpu}"), "use its `.sync` form".into())
        } else if target.is_version_pinned && target.version < self.version {
            (
                format!("{what} needs PTX ISA {}, but --ptx-version is {}", self.version, target.version),
                "raise or remove --ptx-version".into(),
            )
        } else {
            return None;
        };
        Some(Fault { message, ..self.place }.help(help))
    }
}

/// Notes that a member of an archive was compiled for a higher version than the link's.
pub fn ask_for(module: &Module, version: PtxVersion) {
    module.set_integer_flag(
        ASKED_VERSION,
        module.integer_flag(ASKED_VERSION).unwrap_or(0).max(version.0.into()),
    );
}

pub fn of(module: &Module, has_full_debug_info: bool) -> Vec<Need> {
    let Some(layout) = module.layout() else { return Vec::new() };
    let asked = module.integer_flag(ASKED_VERSION);
    let mut needs = Vec::from_iter(asked.map(|version| Need::new(Fault::new("an input"), 0, version as u32)));
    for function in module.functions() {
        let name = function.name();
        let place = |what: &str| Fault::new(what.replace("{}", &demangle(&name))).of(name.clone());
        if let Some(intrinsic) = name
            .strip_prefix("llvm.nvvm.")
            .or(name.strip_prefix("llvm.").filter(|rest| rest.starts_with("stack")))
        {
            needs.extend(
                function
                    .calls()
                    .last()
                    .and_then(|call| Need::of_name(intrinsic, || place("`{}`").at(**call))),
            );
        } else if function.is_kernel() {
            if kernel::parameter_bytes(&layout, function) > SMALL_PARAMETER_BYTES {
                needs.push(Need::new(
                    place(&format!("kernel `{{}}`, with over {SMALL_PARAMETER_BYTES} bytes of parameters,")),
                    70,
                    81,
                ));
            }
            if function.has("nvvm.cluster_dim") || function.has("nvvm.maxclusterrank") {
                needs.push(Need::new(place("kernel `{}`, with cluster bounds,"), 0, 78));
            }
        }
    }
    let mut seen_assembly = FxHashSet::default();
    for instruction in ir::instructions(module) {
        match instruction.opcode() {
            Opcode::Alloca if is_dynamic_slot(instruction) => {
                needs.push(Need::new(Fault::new("a stack slot of variable size").at(instruction), 52, 73))
            }
            Opcode::Call => {
                let callee = instruction
                    .as_call()
                    .map(|call| call.callee())
                    .filter(|callee| callee.is_inline_assembly() && seen_assembly.insert(*callee));
                let text = callee.and_then(|callee| callee.assembly_text()).unwrap_or_default();
                needs.extend(mnemonics(&text).filter_map(|name| {
                    Need::of_name(name, || Fault::new(format!("`{name}` in inline assembly")).at(instruction))
                }));
            }
            _ => {}
        }
    }
    for variable in module.variables().filter(|&variable| statics::has_packed_pointer(&layout, variable)) {
        needs.push(Need::new(Fault::new("a packed static that holds a pointer").of(variable.name()), 0, 71));
    }
    if has_full_debug_info && module.has_debug_info() {
        needs.push(Need::new(Fault::new("debug info"), 0, 75));
    }
    needs
}

pub fn is_dynamic_slot(slot: Instruction<'_>) -> bool {
    slot.opcode() == Opcode::Alloca
        && (!slot.operand(0).is_constant() || Some(slot.block()) != slot.function().entry_block())
}

/// The instruction names and special registers in inline assembly.
fn mnemonics(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    let words = code.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",;{}[]()".contains(c)));
    words.filter(|word| {
        word.starts_with("%cluster")
            || word.starts_with("%ncluster")
            || word.find('.').is_some_and(|at| at > 0)
    })
}
