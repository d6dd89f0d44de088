//! What each kernel's machine code costs.

use crate::support::{Run, Sandbox, isolated, tool};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const HEADINGS: [&str; 4] = ["instructions", "fences", "registers", "spills"];

/// In the order of `HEADINGS`, by kernel. The first two count the functions that it calls directly.
pub type Figures = BTreeMap<String, [u64; 4]>;

/// A function's instructions without their operands, and all words of its code.
struct Code<'a> {
    opcodes: Vec<&'a str>,
    text: &'a str,
}

fn count(opcodes: &[&str], fences: &[&str]) -> [u64; 2] {
    let is_padding = |opcode: &&str| ["NOP", "s_code_end"].contains(opcode);
    let is_fence = |opcode: &&&str| fences.iter().any(|fence| opcode.starts_with(fence));
    [
        opcodes.iter().copied().filter(|opcode| !is_padding(opcode)).count(),
        opcodes.iter().filter(is_fence).count(),
    ]
    .map(|count| count as u64)
}

/// ptxas puts a kernel's callees in its section.
pub fn of_ptx(ptx: &Path, cpu: &str) -> Figures {
    let sandbox = Sandbox::new();
    let log = sandbox.command(tool("cuda/bin/ptxas"), &format!("-v -arch {cpu} -o cubin")).arg(ptx).logs();
    let code = sandbox.command(tool("cuda/bin/nvdisasm"), "-c cubin").succeeds();
    let kernels = log.split("Compiling entry function '").skip(1).filter_map(|part| part.split_once('\''));
    let figures = kernels.map(|(name, log)| {
        let numbers = |unit: &str| -> Vec<u64> {
            log.match_indices(unit).filter_map(|(at, _)| log[..at].rsplit(' ').next()?.parse().ok()).collect()
        };
        let section = code
            .split("\t.section\t.text.")
            .find(|section| section.starts_with(&format!("{name},")))
            .unwrap();
        let instructions =
            section.lines().filter_map(|line| line.trim().strip_prefix("/*")?.split_once("*/"));
        let opcodes = instructions.filter_map(|(_, text)| {
            text.split([' ', ';']).find(|word| !word.is_empty() && !word.starts_with('@'))
        });
        let [instructions, fences] = count(&opcodes.collect::<Vec<_>>(), &["MEMBAR", "CCTL", "ERRBAR"]);
        (
            name.to_owned(),
            [instructions, fences, numbers(" registers")[0], numbers(" bytes spill stores").iter().sum()],
        )
    });
    figures.collect()
}

pub fn of_code_object(object: &Path) -> Figures {
    let listing = isolated("llvm-objdump-22").arg("-d").arg(object).succeeds();
    let mut functions = BTreeMap::new();
    for function in listing.split("\n\n") {
        let Some((head, text)) = function.trim_start().split_once(">:\n") else { continue };
        let (address, name) = head.split_once(" <").unwrap();
        let mut opcodes: Vec<_> = text.lines().filter_map(|line| line.split_whitespace().next()).collect();
        while opcodes.pop_if(|last| ["s_nop", "...", "s_code_end"].contains(last)).is_some() {}
        functions.insert(u64::from_str_radix(address, 16).unwrap(), (name, Code { opcodes, text }));
    }
    let notes = isolated("llvm-readelf-22").arg("--notes").arg(object).succeeds();
    let figures = notes.split("\n  - .").skip(1).map(|kernel| {
        let value = |key: &str| {
            kernel.lines().find_map(|line| line.strip_prefix("    .")?.strip_prefix(key)).unwrap().trim()
        };
        let number = |key| value(key).parse::<u64>().unwrap();
        let start = *functions.iter().find(|(_, (name, _))| *name == value("name:")).unwrap().0;
        let (mut reached, mut pending, mut opcodes) = (BTreeSet::new(), vec![start], Vec::new());
        while let Some(address) = pending.pop() {
            if let Some((_, code)) = functions.get(&address).filter(|_| reached.insert(address)) {
                opcodes.extend(&code.opcodes);
                pending.extend(relative_addresses(code.text));
            }
        }
        let [instructions, fences] = count(&opcodes, &["buffer_wb", "buffer_inv", "buffer_gl"]);
        let spills = number("vgpr_spill_count:") + number("sgpr_spill_count:");
        (value("name:").to_owned(), [instructions, fences, number("vgpr_count:"), spills])
    });
    figures.collect()
}

/// A call adds an offset to the address that `s_getpc_b64` gives, which is that of the addition.
fn relative_addresses(code: &str) -> impl Iterator<Item = u64> {
    code.split("s_getpc_b64").skip(1).filter_map(|after| {
        let (operands, comment) = after.lines().nth(1)?.split_once("//")?;
        let offset = u32::from_str_radix(operands.trim().rsplit_once(" 0x")?.1, 16).ok()?;
        u64::from_str_radix(comment.split(':').next()?.trim(), 16)
            .ok()?
            .checked_add_signed((offset as i32).into())
    })
}
