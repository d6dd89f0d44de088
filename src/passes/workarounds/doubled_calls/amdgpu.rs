//! AMD's barriers and wave operations.

use super::collectives::{Class, Leaf};
use crate::llvm::Call;

/// By how the callee's name begins.
const CLASSES: &[(Class, &[&str])] = &[
    (Class::Barrier, &["s.barrier"]),
    (Class::NamedLanes, &["mfma.", "smfmac.", "wmma.", "swmmac."]),
    (Class::Permute, &["ds.bpermute", "ds.permute", "ds.swizzle"]),
    (
        Class::ActiveLanes,
        &["ballot.", "icmp.", "fcmp.", "wave.reduce.", "readfirstlane", "readlane", "writelane"],
    ),
    (Class::ActiveLanes, &["update.dpp", "mov.dpp", "permlane"]),
];
/// The device library's votes, reductions and scans.
const WAVE_ROUTINES: &str = "__ockl_wf";

pub fn classify(call: Call<'_>) -> Option<Leaf> {
    if let Some(text) = call.callee().assembly_text() {
        return text.contains("s_barrier").then(|| Leaf::new(Class::Barrier, &text, call, 0..0));
    }
    let name = call.callee().as_function()?.name();
    if name.starts_with(WAVE_ROUTINES) {
        return Some(Leaf::new(Class::ActiveLanes, &name, call, 0..0));
    }
    let name = name.strip_prefix("llvm.amdgcn.")?;
    let (class, _) = CLASSES.iter().find(|(_, starts)| starts.iter().any(|start| name.starts_with(start)))?;
    Some(Leaf::new(if is_active_mask(call) { Class::ActiveMask } else { *class }, name, call, 0..0))
}

pub fn is_active_mask(call: Call<'_>) -> bool {
    call.calls_intrinsic(&["amdgcn.ballot."]) && call.operand(0).as_integer() == Some(1)
}
