//! The GPU and the PTX ISA version that a unit's code needs.

use super::instructions::{self, Minimum};
use super::{Nvptx, selection, statics};
use crate::cli::options::PtxVersion;
use crate::diagnostics::demangle;
use crate::ir::{self, fault::Fault, kernel};
use crate::llvm::{Attributed, Function, Instruction, Module, Opcode, TypeKind};
use rustc_hash::FxHashSet;

/// From this GPU on, warp operations must name their lanes.
const FIRST_WITH_INDEPENDENT_THREADS: u32 = 70;
/// How the names of those begin that not every GPU has.
const SPECIAL_REGISTERS: &[&str] =
    &["%cluster", "%ncluster", "%is_explicit_cluster", "%aggr_smem", "%reserved_smem", "%current_graph"];
const ASKED_VERSION: &str = "ptx-link.isa";
const SMALL_PARAMETER_BYTES: u64 = 4096;

pub struct Need {
    /// Its message names what has the need.
    place: Fault,
    minimum: Minimum,
}

impl Need {
    fn new(place: Fault, sm: u32, version: u32) -> Self {
        Self { place, minimum: Minimum { sm, version, ..Minimum::default() } }
    }

    /// The needs of an instruction or intrinsic name, if it has any.
    fn of_name(name: &str, place: impl FnOnce() -> Fault) -> Option<Self> {
        let minimum = instructions::minimum(name);
        (minimum != Minimum::default()).then(|| Self { place: place(), minimum })
    }

    pub fn version(&self) -> PtxVersion {
        PtxVersion(self.minimum.version)
    }

    pub fn unmet_by(self, target: &Nvptx) -> Option<Fault> {
        let (what, cpu) = (&self.place.message, &target.spec.cpu);
        let letter = if self.minimum.is_architecture_specific { "a" } else { "" };
        let (message, help) = if self.minimum.is_nowhere {
            (format!("{what} does not exist in PTX ISA 7.0 or later"), "use another form of it".into())
        } else if target.sm < self.minimum.sm
            || (self.minimum.is_architecture_specific && !cpu.ends_with(char::is_alphabetic))
        {
            let needed = format!("sm_{}{letter}", self.minimum.sm);
            (
                format!("{what} needs {needed}, but the target is {cpu}"),
                format!("link with --target-cpu {needed} (in rustc, -Ctarget-cpu={needed})"),
            )
        } else if self.minimum.assumes_lockstep && target.sm >= FIRST_WITH_INDEPENDENT_THREADS {
            (format!("{what} does not exist on {cpu}"), "use its `.sync` form".into())
        } else if target.is_version_pinned && target.version < self.version() {
            (
                format!("{what} needs PTX ISA {}, but --ptx-version is {}", self.version(), target.version),
                "raise or remove --ptx-version".into(),
            )
        } else {
            return None;
        };
        Some(Fault { message, ..self.place }.help(help))
    }
}

/// The version that a function was compiled for.
pub fn in_features(function: Function<'_>) -> Option<PtxVersion> {
    function.text_attribute("target-features")?.split(',').filter_map(selection::version_in_feature).max()
}

pub fn asked(module: &Module) -> Option<PtxVersion> {
    module.integer_flag(ASKED_VERSION).map(|version| PtxVersion(version as u32))
}

/// Notes that the module needs a higher version than the link's.
pub fn ask_for(module: &Module, version: PtxVersion) {
    module.set_integer_flag(
        ASKED_VERSION,
        module.integer_flag(ASKED_VERSION).unwrap_or(0).max(version.0.into()),
    );
}

pub fn of(module: &Module, target: &Nvptx) -> Vec<Need> {
    let Some(layout) = module.data_layout() else { return Vec::new() };
    let mut needs =
        Vec::from_iter(asked(module).map(|version| Need::new(Fault::new("an input"), 0, version.0)));
    for function in module.functions() {
        let name = function.name();
        let place = |what: &str| Fault::new(what.replace("{}", &demangle(&name))).of(name.clone());
        if let Some(intrinsic) = name
            .strip_prefix("llvm.nvvm.")
            .or(name.strip_prefix("llvm.").filter(|rest| rest.starts_with("stack")))
        {
            if let Some(call) = function.calls().last() {
                needs.extend(Need::of_name(&format!("{intrinsic}.intrinsic"), || place("`{}`").at(**call)));
            }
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
            Opcode::Alloca if ir::is_dynamic_alloca(instruction) => {
                needs.push(Need::new(Fault::new("a stack slot of variable size").at(instruction), 52, 73))
            }
            _ if is_128_bit_atomic(instruction) => {
                needs.push(Need::new(Fault::new("a 128-bit atomic").at(instruction), 90, 84))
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
    if !target.optimizes() && module.has_debug_info() {
        needs.push(Need::new(Fault::new("debug info"), 0, 75));
    }
    needs
}

pub fn is_128_bit_atomic(instruction: Instruction<'_>) -> bool {
    let value = match instruction.opcode() {
        Opcode::Load => *instruction,
        Opcode::Store => instruction.operand(0),
        Opcode::AtomicRMW | Opcode::AtomicCmpXchg => instruction.operand(1),
        _ => return false,
    };
    instruction.is_atomic()
        && (value.ty().integer_bits() == Some(128) || value.ty().kind() == TypeKind::FP128)
}

/// The instruction names and special registers in inline assembly.
fn mnemonics(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    let words = code.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",;{}[]()".contains(c)));
    words.filter(|word| {
        SPECIAL_REGISTERS.iter().any(|start| word.starts_with(start))
            || word.find('.').is_some_and(|at| at > 0)
    })
}
