//! Runs NVIDIA's assembler, and reads each kernel's costs from what it says.

use super::Nvptx;
use crate::cli::options::Options;
use crate::diagnostics::Result;
use crate::os::process::{Scratch, Started};
use crate::target::{Assembled, Usage};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// CUDA 12 assembles for nothing older, but reads older PTX.
const OLDEST_ASSEMBLED: u32 = 50;
/// CUDA 13's oldest.
const OLDEST_EVERYWHERE: &str = "sm_75";

pub fn assemble(ptxas: &Path, ptx: &[u8], target: &Nvptx, options: &Options) -> Result<Assembled> {
    let scratch = Scratch::new()?;
    scratch.write("linked.ptx", ptx)?;
    let run = |cpu: &str| {
        let mut command = Command::new(ptxas);
        command.current_dir(scratch.path()).args([
            "--verbose",
            "--gpu-name",
            cpu,
            "linked.ptx",
            "-o",
            "linked.cubin",
        ]);
        command.args((!options.symbols.allow_undefined.is_empty()).then_some("--compile-only"));
        Started::new(&mut command)?
            .finish(&[])
            .map(|output| String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let may_stand_in = !options.files.emit.contains(&crate::cli::options::Emit::Cubin);
    let log = match run(if may_stand_in && target.sm < OLDEST_ASSEMBLED {
        OLDEST_EVERYWHERE
    } else {
        &target.spec.cpu
    }) {
        Err(error) if may_stand_in && target.sm < 75 && error.to_string().contains("gpu-name") => {
            run(OLDEST_EVERYWHERE)?
        }
        result => result?,
    };
    let cubin = scratch.read("linked.cubin")?;
    let mut usage = read_log(&log);
    let elf = goblin::elf::Elf::parse(&cubin)
        .map_err(|error| format!("{} wrote a damaged cubin: {error}", ptxas.display()))?;
    for section in &elf.section_headers {
        let name = elf.shdr_strtab.get_at(section.sh_name).and_then(|name| name.strip_prefix(".text."));
        if let Some(kernel) = name.and_then(|name| usage.get_mut(name)) {
            kernel.code_bytes = Some(section.sh_size);
        }
    }
    Ok(Assembled { usage, cubin: Some(cubin) })
}

/// A kernel's part of the log also lists the functions that it calls.
fn read_log(log: &str) -> BTreeMap<String, Usage> {
    let kernels = log.split("Compiling entry function '").skip(1).filter_map(|part| {
        let (name, rest) = part.split_once('\'')?;
        let figures = |unit: &'static str| {
            rest.match_indices(unit)
                .filter_map(|(at, _)| rest[..at].rsplit([' ', '\n']).next()?.parse::<u64>().ok())
        };
        let usage = Usage {
            registers: figures(" registers").next(),
            stack_bytes: figures(" bytes cumulative stack size").chain(figures(" bytes stack frame")).max(),
            spill_bytes: Some(figures(" bytes spill stores").sum()),
            shared_bytes: Some(figures(" bytes smem").sum()),
            ..Usage::default()
        };
        Some((name.to_owned(), usage))
    });
    kernels.collect()
}
