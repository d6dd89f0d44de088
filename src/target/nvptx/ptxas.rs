//! Runs NVIDIA's assembler, and reads each kernel's costs from what it says.

use super::{Nvptx, nvlink, text};
use crate::cli::options::Options;
use crate::diagnostics::{Error, Result};
use crate::driver::cache::Cache;
use crate::input::{Contents, Object};
use crate::os::process::{Scratch, Started};
use crate::target::{Assembled, Usage};
use serde_bytes::{ByteBuf, Bytes};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// CUDA 12 assembles for nothing older, but reads older PTX.
const OLDEST_ASSEMBLED: u32 = 50;
/// CUDA 13's oldest.
const OLDEST_EVERYWHERE: &str = "sm_75";
/// Below either of these, a whole program's better code is worth ptxas's time.
const FEWEST_POINTER_CALLERS: usize = 40;
const MOST_COPIES: usize = 2000;

/// Returns the cubin and the log. They are cached, since ptxas often takes longer than the link.
fn run(
    ptxas: &Path,
    ptx: &[u8],
    cpu: &str,
    is_partial: bool,
    options: &Options,
) -> Result<(Vec<u8>, String)> {
    let mut arguments = vec!["--verbose", "--gpu-name", cpu, "linked.ptx", "-o", "linked.cubin"];
    arguments.extend((is_partial || !options.symbols.allow_undefined.is_empty()).then_some("--compile-only"));
    // A script may start another ptxas tomorrow.
    let is_script = Contents::open(ptxas).is_ok_and(|program| program.starts_with(b"#!"));
    let cache = Cache::open_for(ptxas, &options.speed).filter(|_| !is_script);
    let cached = cache.as_ref().map(|cache| (cache, cache.key("cubin").with(arguments.join(" ")).with(ptx)));
    if let Some((cubin, log)) = cached.as_ref().and_then(|(cache, key)| cache.get::<(ByteBuf, String)>(key)) {
        log::info!("the cubin for {cpu} was found in the cache");
        return Ok((cubin.into_vec(), log));
    }
    let scratch = Scratch::new()?;
    scratch.write("linked.ptx", ptx)?;
    let output = Started::new(Command::new(ptxas).current_dir(scratch.path()).args(arguments))?.finish(&[])?;
    let (cubin, log) = (scratch.read("linked.cubin")?, String::from_utf8_lossy(&output.stderr).into_owned());
    if let Some((cache, key)) = cached {
        cache.put(&key, &(Bytes::new(&cubin), &log));
    }
    Ok((cubin, log))
}

pub fn cubin(ptxas: &Path, ptx: &[u8], cpu: &str, options: &Options) -> Result<Vec<u8>> {
    Ok(run(ptxas, ptx, cpu, false, options)?.0)
}

/// Whether ptxas failed only because it is too old or too new for the GPU or the PTX version.
pub fn is_wrong_release(error: &Error) -> bool {
    ["'gpu-name'", "Unsupported .version"].iter().any(|complaint| error.to_string().contains(complaint))
}

/// In a whole program, ptxas compiles each function that a pointer may reach again for each kernel that
/// calls through one. In relocatable code it compiles each once.
fn has_many_copies(ptx: &str) -> bool {
    let Ok(file) = text::PtxFile::parse(ptx) else { return false };
    let functions = file.items.iter().filter(|item| item.kind == text::ItemKind::Function);
    let (kernels, others): (Vec<&text::Item>, Vec<_>) = functions.partition(|item| item.is_kernel());
    let calls_pointer = |item: &&&text::Item| item.text.contains(".callprototype");
    let callers = match others.iter().any(|item| calls_pointer(&item)) {
        true => kernels.len(),
        false => kernels.iter().filter(calls_pointer).count(),
    };
    callers >= FEWEST_POINTER_CALLERS && callers * others.len() > MOST_COPIES
}

pub fn assemble(
    ptxas: &Path,
    ptx: &[u8],
    objects: &[&Object],
    target: &Nvptx,
    options: &Options,
) -> Result<Assembled> {
    let text = String::from_utf8_lossy(ptx);
    let launches_kernels = || text::imports(&text).any(nvlink::is_in_device_runtime);
    // Only for a whole program does ptxas count a kernel's callees in its costs.
    let saves_time =
        || !options.costs.needs_report() && has_many_copies(&text) && nvlink::beside(ptxas).is_file();
    let needs_nvlink = !objects.is_empty()
        || (options.symbols.allow_undefined.is_empty() && (launches_kernels() || saves_time()));
    let run = |cpu: &str| run(ptxas, ptx, cpu, needs_nvlink, options);
    let may_stand_in = !options.files.emit.contains(&crate::cli::options::Emit::Cubin);
    let cpu = if may_stand_in && target.sm < OLDEST_ASSEMBLED { OLDEST_EVERYWHERE } else { &target.spec.cpu };
    let (cubin, log) = match run(cpu) {
        Err(error) if may_stand_in && target.sm < 75 && error.to_string().contains("gpu-name") => {
            run(OLDEST_EVERYWHERE)?
        }
        result => result?,
    };
    let cubin = if needs_nvlink { nvlink::link(ptxas, cpu, &cubin, objects)? } else { cubin };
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
