//! What each kernel costs: in its machine code, and when an emulator runs it.

use crate::support::{Run, Sandbox, amdgpu, cpu, isolated, output, tool};
use goblin::elf::Elf;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Some figures for each kernel.
pub type Figures = BTreeMap<String, Vec<u64>>;

/// Local-memory instructions in the machine code, and spilled bytes, with those of the callees.
pub fn nvidia(ptx: &Path) -> Figures {
    let sandbox = Sandbox::new();
    let log = sandbox.command(tool("cuda/bin/ptxas"), "-v -arch sm_80 -o cubin").arg(ptx).logs();
    let code = sandbox.command(tool("cuda/bin/nvdisasm"), "-c cubin").succeeds();
    let mut figures = Figures::new();
    for (name, part) in
        log.split("Compiling entry function '").skip(1).filter_map(|part| part.split_once('\''))
    {
        let spills = part
            .match_indices(" bytes spill stores")
            .map(|(at, _)| part[..at].rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        let section = code
            .split("\t.section\t.text.")
            .find(|section| section.starts_with(&format!("{name},")))
            .unwrap();
        figures.insert(
            name.into(),
            vec![(section.matches(" LDL").count() + section.matches(" STL").count()) as u64, spills.sum()],
        );
    }
    figures
}

#[derive(Default)]
struct Function {
    name: String,
    scratch_instructions: u64,
    /// A scalar register is spilled to a lane of a vector register.
    lane_writes: u64,
    /// The addresses that it computes from its own.
    references: Vec<u64>,
}

/// By address.
fn functions(object: &Path) -> BTreeMap<u64, Function> {
    let (mut functions, mut pc) = (BTreeMap::<u64, Function>::new(), None);
    let number = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    for line in isolated("llvm-objdump-22").arg("-d").arg(object).succeeds().lines() {
        if let Some((address, name)) = line.strip_suffix(">:").and_then(|label| label.split_once(" <")) {
            functions.insert(number(address).unwrap(), Function { name: name.into(), ..Function::default() });
        } else if let Some((code, comment)) = line.split_once("// ") {
            let (function, words) =
                (functions.values_mut().next_back().unwrap(), code.split_whitespace().collect::<Vec<_>>());
            match words[..] {
                ["s_getpc_b64", ..] => pc = number(&comment[..12]).map(|address| address + 4),
                ["s_add_u32", _, _, offset] => {
                    let target = pc.take().zip(number(offset));
                    function
                        .references
                        .extend(target.map(|(pc, offset)| pc.wrapping_add_signed((offset as i32).into())));
                }
                ["v_writelane_b32", ..] => function.lane_writes += 1,
                [opcode, ..] if opcode.starts_with("buffer_load") || opcode.starts_with("buffer_store") => {
                    function.scratch_instructions += 1
                }
                _ => {}
            }
        }
    }
    functions
}

/// For gfx90a: scratch instructions and spills of scalar registers, both with those of the callees, and the vector
/// registers that the kernel spills. A kernel that refers to any table of addresses gets the functions in all of them.
pub fn amd(object: &Path) -> Figures {
    let (bytes, functions) = (std::fs::read(object).unwrap(), functions(object));
    let elf = Elf::parse(&bytes).unwrap();
    let tables =
        elf.section_headers.iter().find(|section| &elf.shdr_strtab[section.sh_name] == ".data.rel.ro");
    let is_table =
        |address: u64| tables.is_some_and(|section| section.vm_range().contains(&(address as usize)));
    let in_tables: Vec<_> = elf.dynrelas.iter().filter_map(|entry| Some(entry.r_addend? as u64)).collect();
    let kernels: BTreeSet<_> =
        elf.dynsyms.iter().filter_map(|symbol| elf.dynstrtab[symbol.st_name].strip_suffix(".kd")).collect();
    let notes = isolated("llvm-readelf-22").arg("--notes").arg(object).succeeds();
    let mut figures = Figures::new();
    for (&start, kernel) in functions.iter().filter(|(_, function)| kernels.contains(&*function.name)) {
        let (mut pending, mut seen, mut count, mut scalar_spills) = (vec![start], BTreeSet::new(), 0, 0);
        while let Some(address) = pending.pop() {
            match functions.get(&address) {
                _ if !seen.insert(address) => {}
                Some(function) => {
                    count += function.scratch_instructions;
                    scalar_spills += function.lane_writes;
                    pending.extend(&function.references);
                }
                None => pending.extend(in_tables.iter().filter(|_| is_table(address))),
            }
        }
        let record =
            notes.split("\n  - .").find(|record| record.contains(&format!(" {}.kd\n", kernel.name))).unwrap();
        let spills = record
            .lines()
            .filter_map(|line| line.split_once("vgpr_spill_count:")?.1.trim().parse::<u64>().ok());
        figures.insert(kernel.name.clone(), vec![count, scalar_spills, spills.sum()]);
    }
    figures
}

/// Adds the instructions, memory accesses and stack accesses of 64 threads. A kernel that the emulator stops
/// gets none.
pub fn add_executed(figures: &mut Figures, linked: &Path) {
    let (mut device, records) = (output::emulate(linked), cpu::records(64));
    for (kernel, figures) in figures {
        let outcome = amdgpu::run_records_with_lds(&mut *device, kernel, &records, 0);
        let counts = device.take_counts();
        match outcome {
            Ok(_) => figures.extend([counts.instructions, counts.memory_accesses, counts.stack_accesses]),
            Err(why) => println!("{}: {why}", linked.file_name().unwrap().display()),
        }
    }
}
