//! For a kernel that may recurse, nvlink records no stack size at all, and ptxas, in a whole program, records that of
//! the kernel's own frame. This puts ptxas's figure back, so that the driver gives a kernel at least that much.

use crate::target::Usage;
use goblin::elf::Elf;
use std::collections::BTreeMap;

const UNKNOWN: [u8; 4] = [0xff; 4];
/// The format of a record in `.nv.info` whose last two bytes of four give the length of its value.
const SIZED_VALUE: u8 = 4;
/// Its value is a symbol's number and a size.
const MIN_STACK_SIZE: u8 = 0x12;
/// For the stack of return addresses, which GPUs have only before sm_70.
const CRS_STACK_SIZE: u8 = 0x1e;

pub fn restore(cubin: &mut [u8], kernels: &BTreeMap<String, Usage>, has_return_stack: bool) {
    for (at, bytes) in unknown_sizes(cubin, kernels, has_return_stack).unwrap_or_default() {
        cubin[at..at + UNKNOWN.len()].copy_from_slice(&bytes.to_le_bytes());
    }
}

/// Where each stands, with what it should be.
fn unknown_sizes(
    cubin: &[u8],
    kernels: &BTreeMap<String, Usage>,
    has_return_stack: bool,
) -> Option<Vec<(usize, u32)>> {
    let (elf, mut edits) = (Elf::parse(cubin).ok()?, Vec::new());
    for section in &elf.section_headers {
        let Some(owner) = elf.shdr_strtab.get_at(section.sh_name)?.strip_prefix(".nv.info") else { continue };
        let is_of_kernel = kernels.contains_key(owner.trim_start_matches('.'));
        let mut rest = section.file_range()?;
        while let Some((&[format, attribute, low, high], after)) =
            cubin.get(rest.clone())?.split_first_chunk()
        {
            let length = if format == SIZED_VALUE { u16::from_le_bytes([low, high]).into() } else { 0 };
            rest.start += 4 + length;
            let bytes = match (attribute, after.get(..length)?.strip_suffix(&UNKNOWN)) {
                (CRS_STACK_SIZE, Some([])) if is_of_kernel && !has_return_stack => Some(0),
                (MIN_STACK_SIZE, Some(symbol)) => {
                    let symbol = elf.syms.get(u32::from_le_bytes(symbol.try_into().ok()?) as usize)?;
                    kernels.get(elf.strtab.get_at(symbol.st_name)?).and_then(|usage| usage.stack_bytes)
                }
                _ => None,
            };
            edits.extend(bytes.map(|bytes| (rest.start - UNKNOWN.len(), bytes as u32)));
        }
    }
    Some(edits)
}
