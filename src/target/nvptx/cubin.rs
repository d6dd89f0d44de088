//! Makes cubins from PTX. A large file is assembled in pieces: in parallel, and only those that have changed.

use super::constant_bank::ConstantBank;
use super::piece_text::Writer;
use super::pieces::{Mode, Program};
use super::ptxas::{Assembly, Input, Ptxas};
use super::symbols::{self, Symbol};
use super::text::{self, ItemKind, PtxFile};
use super::{extensible, nvlink, stack_size, usage};
use crate::diagnostics::Result;
use crate::input::{Object, elf::ElfObject};
use crate::ir::walk;
use crate::target::Usage;
use crate::units::workers::Workers;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Less PTX than this is assembled sooner whole.
const SMALLEST_DIVIDED: usize = 96 << 10;
const RELOCATABLE: &str = "--compile-only";

pub struct Request<'a> {
    pub ptx: &'a [u8],
    pub cpu: &'a str,
    /// Cubins to link with it.
    pub objects: &'a [&'a Object<'a>],
    /// Whether the cubin is for a later link, which defines what it lacks.
    pub is_partial: bool,
}

impl Request<'_> {
    fn sm(&self) -> u32 {
        super::selection::sm_number(self.cpu).unwrap_or(0)
    }

    /// Only ptxas can size that stack for a kernel that recurses.
    fn has_return_stack(&self) -> bool {
        self.sm() < 70
    }
}

#[derive(Serialize, Deserialize)]
pub struct Cubin {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub usage: BTreeMap<String, Usage>,
}

/// The pieces of one file.
#[derive(Default)]
struct Divided {
    /// Empty if the file is assembled whole.
    inputs: Vec<Input>,
    /// Whether even the whole file must be relocatable code.
    needs_link: bool,
    /// For extensible code, where it expects each static in constant memory.
    constants: Option<Vec<(String, u64)>>,
    /// Each kernel in relocatable code, with the functions that it may call.
    callees: Vec<(String, Vec<String>)>,
}

/// The work of all the requests is shared among the workers.
pub fn assemble_all(ptxas: &Ptxas, requests: &[Request], workers: Workers) -> Vec<Result<Cubin>> {
    let size = |request: &Request| request.ptx.len();
    let key = |request: &Request| {
        let key = ptxas.key("cubin")?.with(request.cpu).with([request.is_partial.into()]).with(request.ptx);
        Some(request.objects.iter().fold(key, |key, object| key.with(object.bytes)))
    };
    let plans = workers.map_costliest_first(requests, size, |_, request| {
        let key = key(request);
        let found = ptxas.recall::<Cubin>(&key);
        let divided =
            if found.is_none() && nvlink::beside(ptxas.path).is_file() { divide(request) } else { None };
        (key, std::sync::Mutex::new(found), divided.unwrap_or_default())
    });
    let pieces = requests
        .iter()
        .zip(&plans)
        .flat_map(|(request, (.., divided))| divided.inputs.iter().map(|input| (request.cpu, input)));
    let pieces: Vec<_> = pieces.collect();
    let assemble = |_, &(cpu, input): &(&str, &Input)| ptxas.run_or_recall(input, cpu);
    let mut assembled =
        workers.map_costliest_first(&pieces, |(_, input)| input.ptx.len(), assemble).into_iter();
    let assembled: Vec<Result<Vec<_>>> = plans
        .iter()
        .map(|(.., divided)| {
            Vec::from_iter(assembled.by_ref().take(divided.inputs.len())).into_iter().collect()
        })
        .collect();
    workers.map_costliest_first(requests, size, |number, request| {
        let (key, found, divided) = &plans[number];
        if let Some(cubin) = found.lock().expect("a panic ends the process").take() {
            log::info!("the cubin for {} was found in the cache", request.cpu);
            return Ok(cubin);
        }
        let joined = match &assembled[number] {
            Ok(pieces) if pieces.is_empty() => None,
            Ok(pieces) => join(ptxas, request, pieces, divided).map_err(|error| log::info!("{error}")).ok(),
            Err(error) => {
                log::info!("{error}");
                None
            }
        };
        // A fault is reported for the whole file, whose lines the user can look up.
        let cubin = joined.map_or_else(|| assemble_whole(ptxas, request, divided.needs_link), Ok)?;
        ptxas.keep(key, &cubin);
        Ok(cubin)
    })
}

fn assemble_whole(ptxas: &Ptxas, request: &Request, needs_link: bool) -> Result<Cubin> {
    let ptx = String::from_utf8_lossy(request.ptx).into_owned();
    let needs_nvlink = needs_link
        || !request.objects.is_empty()
        || (!request.is_partial && text::imports(&ptx).any(nvlink::is_in_device_runtime));
    let flags = if needs_nvlink || request.is_partial { &[RELOCATABLE][..] } else { &[] };
    let whole = ptxas.run(&Input { ptx, flags }, request.cpu)?;
    if needs_nvlink {
        return join(ptxas, request, &[whole], &Divided::default());
    }
    Ok(Cubin {
        usage: usage::with_code_sizes(usage::of_kernels(&whole.log), &whole.cubin)?,
        bytes: whole.cubin,
    })
}

fn join(ptxas: &Ptxas, request: &Request, pieces: &[Assembly], divided: &Divided) -> Result<Cubin> {
    let cubins: Vec<_> = pieces.iter().map(|piece| &piece.cubin[..]).collect();
    let (mut bytes, link_log) = nvlink::link(ptxas.path, request.cpu, &cubins, request.objects)?;
    if let Some(constants) = &divided.constants {
        extensible::settle(&cubins, &mut bytes, constants, request.sm())?;
    }
    let mut kernels: BTreeMap<_, _> = pieces.iter().flat_map(|piece| usage::of_kernels(&piece.log)).collect();
    stack_size::restore(&mut bytes, &kernels, request.has_return_stack());
    let spills: FxHashMap<_, _> = pieces.iter().flat_map(|piece| usage::spills(&piece.log)).collect();
    let mut linked = usage::after_link(&link_log);
    for (name, callees) in &divided.callees {
        let spill_bytes = Some(callees.iter().filter_map(|callee| spills.get(callee.as_str())).sum());
        if let Some((own, linked)) = kernels.get_mut(name).zip(linked.remove(name)) {
            *own = Usage { spill_bytes, stack_bytes: own.stack_bytes.max(linked.stack_bytes), ..linked };
        }
    }
    let usage = usage::with_code_sizes(kernels, &bytes)?;
    if let Some((name, _)) = usage.iter().find(|(_, usage)| usage.code_bytes.is_none()) {
        return Err(format!("nvlink left out the kernel `{name}`").into());
    }
    log::info!("the cubin for {} was joined from {} piece(s)", request.cpu, pieces.len());
    Ok(Cubin { bytes, usage })
}

/// A file stays whole if it is small, or has what no piece could hold.
fn divide(request: &Request) -> Option<Divided> {
    let has_machine_code = !request.objects.is_empty();
    if request.is_partial {
        return None;
    }
    let file = PtxFile::parse(std::str::from_utf8(request.ptx).ok()?).ok()?;
    let (symbols, problems) = symbols::read(&file);
    let has_dwarf = file.target != file.target_without_debug();
    let program = Program {
        symbols: &symbols,
        has_machine_code,
        described: has_dwarf.then(|| described(&file, &symbols)),
    };
    let division = program.divide();
    let (is_extensible, code_pieces) =
        (division.mode == Mode::Extensible, division.pieces.iter().filter(|piece| !piece.members.is_empty()));
    let is_small = request.ptx.len() < SMALLEST_DIVIDED || code_pieces.count() < 2;
    let has_assembly = file.items.iter().any(|item| item.kind == ItemKind::Verbatim);
    let is_divisible = !has_assembly
        && problems.is_empty()
        && file.address_size == "64"
        && symbols.iter().all(is_plain)
        && !meets_outside_name(&symbols, request.objects);
    let whole = Divided { needs_link: division.needs_link, ..Divided::default() };
    if !is_divisible || ((is_small || request.has_return_stack()) && !division.needs_link) {
        return Some(whole);
    }
    let bank = if is_extensible { ConstantBank::of(&symbols) } else { ConstantBank::default() };
    let source_files = file.source_files().collect();
    let writer = Writer { file: &file, symbols: &symbols, division: &division, bank: &bank, source_files };
    let inputs = division.pieces.iter().map(|piece| Input {
        ptx: writer.write(piece),
        flags: match division.mode {
            Mode::Extensible => &["--extensible-whole-program"],
            Mode::Relocatable if has_dwarf && !piece.has_dwarf => &[RELOCATABLE, "--opt-level=0"],
            Mode::Relocatable => &[RELOCATABLE],
        },
    });
    let inputs = inputs.collect();
    Some(match is_extensible {
        true => Divided { inputs, constants: Some(bank.offsets), ..whole },
        false => Divided { inputs, callees: callees(&symbols), ..whole },
    })
}

fn callees(symbols: &[Symbol]) -> Vec<(String, Vec<String>)> {
    let pointees: Vec<_> = (0..symbols.len()).filter(|&one| symbols[one].is_pointee()).collect();
    let onward = |one: usize| {
        let through_pointers = if symbols[one].calls_indirectly { &pointees[..] } else { &[] };
        symbols[one]
            .references
            .iter()
            .chain(through_pointers)
            .copied()
            .filter(|&next| !symbols[next].item.is_kernel())
    };
    let name = |one: usize| symbols[one].item.name.to_owned();
    let kernels = (0..symbols.len()).filter(|&one| symbols[one].item.is_kernel());
    kernels.map(|kernel| (name(kernel), walk::reachable([kernel], onward).map(name).collect())).collect()
}

/// A texture or a directive of the file would need rules of its own.
fn is_plain(symbol: &Symbol) -> bool {
    let item = symbol.item;
    let is_static =
        || item.storage().first().is_some_and(|one| [".global", ".const", ".shared"].contains(&one.space));
    item.kind != ItemKind::Variable || is_static()
}

/// Pieces share private symbols by name, which those of a cubin must not have too.
fn meets_outside_name(symbols: &[Symbol], objects: &[&Object]) -> bool {
    let cubins: Vec<_> = objects.iter().filter_map(|object| ElfObject::read(object.bytes).ok()).collect();
    let outside: FxHashSet<_> =
        cubins.iter().flat_map(|cubin| cubin.globals()).map(|symbol| symbol.name).collect();
    symbols.iter().any(|Symbol { item, .. }| item.text == item.unlinked() && outside.contains(item.name))
}

/// The functions and statics that the DWARF sections refer to.
fn described(file: &PtxFile, symbols: &[Symbol]) -> Vec<usize> {
    let sections = file.items.iter().filter(|item| item.kind == ItemKind::Section);
    let addresses = sections.flat_map(|section| section.text.split(".b64").skip(1));
    let named: FxHashSet<_> =
        addresses.filter_map(|rest| text::identifiers(rest.lines().next()?).next()).collect();
    let is_described = |Symbol { item, .. }: &Symbol| {
        named.contains(item.name) || (item.kind == ItemKind::Function && item.text.contains("$L__func_begin"))
    };
    (0..symbols.len()).filter(|&number| is_described(&symbols[number])).collect()
}
