//! The GPUs that `--arch` names.

use crate::diagnostics::{Diagnostic, Result};
use crate::llvm::Backend;
use crate::os;

const NATIVE: &str = "native";
const BACKENDS: [Backend; 2] = [Backend::Nvptx, Backend::Amdgpu];

/// Whether this is anything but the name of one GPU.
pub fn is_list(arch: &str) -> bool {
    arch == NATIVE || arch.contains(',')
}

/// Each GPU once, in the order given.
pub fn expand(arch: &str, backend: Backend) -> Result<Vec<String>> {
    let other_vendor = if backend == Backend::Nvptx { "gfx" } else { "sm_" };
    let mut gpus = Vec::new();
    for name in arch.split(',').map(str::trim) {
        match name {
            "" => return Err(format!("the list of GPUs `{arch}` has an empty name").into()),
            NATIVE => gpus.extend(of_this_machine(&[backend])?),
            _ if name.starts_with(other_vendor) => {
                let refusal = Diagnostic::new(format!("cannot link for {name}: this link is for {backend}"));
                return Err(refusal.help("link for each vendor separately").into());
            }
            _ => gpus.push(name.to_owned()),
        }
    }
    Ok(without_repeats(gpus))
}

/// For `--list-gpus`.
pub fn listing() -> Result<String> {
    Ok(without_repeats(of_this_machine(&BACKENDS)?).join("\n") + "\n")
}

pub fn without_repeats(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::default();
    names.into_iter().filter(|name| seen.insert(name.clone())).collect()
}

fn of_this_machine(backends: &[Backend]) -> Result<Vec<String>> {
    let mut gpus = Vec::new();
    let mut refusal = Diagnostic::new("`native` means this machine's GPUs, but none was found");
    for backend in backends {
        match if *backend == Backend::Nvptx { os::gpus::nvidia() } else { os::gpus::amd() } {
            Ok(found) if found.is_empty() => {
                refusal = refusal.note(format!("{backend}: the driver lists no GPU"))
            }
            Ok(found) => gpus.extend(found),
            Err(why) => refusal = refusal.note(format!("{backend}: {why}")),
        }
    }
    if gpus.is_empty() {
        return Err(refusal.help("name the GPUs instead, such as sm_80 or gfx90a").into());
    }
    Ok(gpus)
}
