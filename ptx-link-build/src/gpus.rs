//! Sorts the GPUs into groups, each of which rustc compiles for once.

use crate::linker::Linker;
use crate::toolchain::Toolchain;
use crate::watch::Watched;
use crate::{Error, Result, run};
use std::process::Command;

/// What differs between the vendors.
pub struct Vendor {
    /// How the names of its GPUs begin.
    prefix: &'static str,
    pub triple: &'static str,
    pub rustc_arguments: &'static [&'static str],
    pub link_arguments: &'static [&'static str],
}

const VENDORS: [Vendor; 2] = [
    Vendor {
        prefix: "sm_",
        triple: "nvptx64-nvidia-cuda",
        rustc_arguments: &[],
        link_arguments: &["--emit=fatbin", "--no-cubins"],
    },
    Vendor {
        prefix: "gfx",
        triple: "amdgcn-amd-amdhsa",
        // Only with these does ptx-link get bitcode.
        rustc_arguments: &["-Clinker-plugin-lto", "-Cembed-bitcode=yes"],
        link_arguments: &["--emit=bundle"],
    },
];

pub struct Group {
    pub vendor: &'static Vendor,
    /// What rustc compiles for.
    pub cpu: String,
    /// What ptx-link then links for.
    pub gpus: Vec<String>,
}

/// Bitcode for an NVIDIA GPU suits all later ones, so those share the oldest's. One with a suffix, such as
/// `sm_90a`, and each of AMD's needs its own. There is at least one group.
pub fn groups(
    named: &[String],
    linker: &Linker,
    toolchain: &Toolchain,
    watched: &mut Watched,
) -> Result<Vec<Group>> {
    let list = watched
        .variable("PTX_LINK_GPUS")
        .map_or_else(|| named.join(","), |list| list.to_string_lossy().into());
    let mut gpus = Vec::new();
    for name in list.split([',', ' ']).filter(|name| !name.is_empty()) {
        gpus.extend(if name == "native" { linker.gpus_of_this_machine()? } else { vec![name.to_owned()] });
    }
    if gpus.is_empty() {
        return Err(
            Error::new("no GPU is named").help(r#"add `.gpus(["sm_75", "gfx90a"])`, or set PTX_LINK_GPUS"#)
        );
    }
    gpus.sort();
    gpus.dedup();
    let number = |gpu: &str| gpu.strip_prefix("sm_")?.parse::<u32>().ok();
    let oldest = gpus.iter().filter(|gpu| number(gpu).is_some()).min_by_key(|gpu| number(gpu));
    let mut groups = Vec::<Group>::new();
    for gpu in &gpus {
        let processor = gpu.split(':').next().unwrap_or_default();
        let cpu = oldest.filter(|_| number(gpu).is_some()).map_or(processor, String::as_str);
        match groups.iter_mut().find(|group| group.cpu == cpu) {
            Some(group) => group.gpus.push(gpu.clone()),
            None => groups.push(Group {
                vendor: vendor_of(cpu, toolchain)?,
                cpu: cpu.into(),
                gpus: vec![gpu.clone()],
            }),
        }
    }
    Ok(groups)
}

/// rustc itself would only warn of an unknown GPU, and then fail somewhere in `core`.
fn vendor_of(cpu: &str, toolchain: &Toolchain) -> Result<&'static Vendor> {
    let unknown = || Error::new(format!("unknown GPU `{cpu}`"));
    let vendor = VENDORS.iter().find(|vendor| cpu.starts_with(vendor.prefix));
    let vendor = vendor.ok_or_else(|| unknown().help("name one such as sm_80 or gfx90a, or native"))?;
    let (listing, _) =
        run(Command::new(&toolchain.rustc).args(["--print", "target-cpus", "--target", vendor.triple]))?;
    let known: Vec<_> = listing.split_whitespace().filter(|word| word.starts_with(vendor.prefix)).collect();
    if !known.contains(&cpu) {
        return Err(unknown().help(format!("the kernels' rustc knows {}", known.join(", "))));
    }
    Ok(vendor)
}
