//! Lets sm_80, sm_86, sm_87 and sm_89 share the link for the oldest of them.
//!
//! That is what nvcc's `-gencode arch=compute_80,code=sm_86` does. The PTX is valid for the later GPUs,
//! and ptxas still tunes each cubin.

use super::Run;
use super::deliver::Outputs;
use super::each_gpu::Part;
use crate::cli::options::{CodeOptions, PtxVersion};
use crate::diagnostics::Result;
use crate::llvm::Llvm;
use crate::package::{self, Architecture};
use crate::target::nvptx::Nvptx;
use crate::target::{self, Hints, Triple};
use std::any::Any;

/// In the other families LLVM has faster instructions for the later GPUs, such as `f16` arithmetic for
/// sm_53 and 256-bit loads for sm_103.
const FAMILY: std::ops::Range<u32> = 80..90;

/// A GPU that takes another's PTX.
pub struct Follower {
    gpu: String,
    leader: String,
    /// The first that has this GPU.
    version: PtxVersion,
}

/// Takes the followers out of `parts`. The inputs must not ask which GPU they are compiled for.
pub fn take_followers(
    run: &Run,
    llvm: &Llvm,
    triple: &Triple,
    parts: &mut Vec<Part>,
) -> Result<Vec<Follower>> {
    let number = |part: &Part| {
        Architecture::of(&part.gpu)
            .filter(|gpu| gpu.suffix.is_none() && FAMILY.contains(&gpu.sm))
            .map(|gpu| gpu.sm)
    };
    let leader_of = |part: &Part| {
        let sm = number(part)?;
        let is_older_relative =
            |other: &&Part| number(other).is_some_and(|its| its < sm) && other.foreign == part.foreign;
        Some((
            part.gpu.clone(),
            parts.iter().filter(is_older_relative).min_by_key(|other| number(other))?.gpu.clone(),
        ))
    };
    let pairs: Vec<_> = parts.iter().filter_map(leader_of).collect();
    let code = &run.options().code;
    // A feature can name a GPU too.
    if pairs.is_empty() || code.target_feature.iter().any(|feature| feature.contains("sm_")) {
        return Ok(Vec::new());
    }
    llvm.start(triple.backend, &[]);
    let mut followers = Vec::new();
    for (gpu, leader) in pairs {
        let code = CodeOptions { target_cpu: Some(gpu.clone()), ..code.clone() };
        let (target, _) = target::select(llvm, triple, &code, &Hints::default())?;
        if let Some(&Nvptx { version, .. }) = (&*target as &dyn Any).downcast_ref() {
            log::info!("{gpu} shares the link for {leader}");
            parts.retain(|part| part.gpu != gpu);
            followers.push(Follower { gpu, leader, version });
        }
    }
    Ok(followers)
}

/// Gives each follower its leader's PTX, which is all that `linked` holds, under its own name.
pub fn add_followers(linked: &mut Vec<Outputs>, followers: Vec<Follower>) {
    for Follower { gpu, leader, version } in followers {
        let outputs = linked.iter().filter(|(name, _)| *name == leader).flat_map(|(_, outputs)| outputs);
        let outputs =
            outputs.map(|(kind, ptx)| (*kind, package::for_later_gpu(ptx, &gpu, version))).collect();
        linked.push((gpu, outputs));
    }
}
