//! ptxas writes the places of constant and shared memory into extensible code, and nvlink does not adjust them. This
//! sees to it that the linked cubin has everything where that code expects it.

use goblin::elf::{Elf, SectionHeader};
use rustc_hash::FxHashMap;

const SHARED: &str = ".nv.shared.";
/// The other sections that belong to one kernel, by how their names begin.
const CONTENTS: [&str; 2] = [".text.", ".nv.constant2."];
/// From sm_90 on, the size of a kernel's shared memory counts this much that the system keeps at its start.
const RESERVED_SHARED_BYTES: u64 = 1024;
/// Of `sh_size`, in a section's header.
const SIZE_OFFSET: usize = 32;

fn sections<'e, 'c>(elf: &'e Elf<'c>) -> impl Iterator<Item = (&'c str, (usize, &'e SectionHeader))> {
    let numbered = elf.section_headers.iter().enumerate();
    numbered
        .filter_map(|(number, section)| Some((elf.shdr_strtab.get_at(section.sh_name)?, (number, section))))
}

/// `constants` are the offsets that the statics in constant memory must have.
pub fn settle(
    pieces: &[&[u8]],
    linked: &mut [u8],
    constants: &[(String, u64)],
    sm: u32,
) -> Result<(), String> {
    let elf = Elf::parse(linked).map_err(|error| error.to_string())?;
    let offsets: FxHashMap<_, _> = elf
        .syms
        .iter()
        .filter_map(|symbol| Some((elf.strtab.get_at(symbol.st_name)?, symbol.st_value)))
        .collect();
    if let Some((name, _)) =
        constants.iter().find(|(name, offset)| offsets.get(name.as_str()) != Some(offset))
    {
        return Err(format!("nvlink moved `{name}` in constant memory"));
    }
    let (linked_sections, mut unreserved): (FxHashMap<_, _>, _) = (sections(&elf).collect(), Vec::new());
    let reserved = if sm >= 90 { RESERVED_SHARED_BYTES } else { 0 };
    for piece in pieces {
        for (name, (_, own)) in sections(&Elf::parse(piece).map_err(|error| error.to_string())?) {
            let is_shared = name.starts_with(SHARED) && !name.contains(".reserved.");
            if !is_shared && !CONTENTS.iter().any(|start| name.starts_with(start)) {
                continue;
            }
            let content =
                |cubin: &[u8], section: &SectionHeader| Some(cubin.get(section.file_range()?)?.to_vec());
            match linked_sections.get(name) {
                Some((_, joined)) if !is_shared && content(linked, joined) == content(piece, own) => {}
                Some((_, joined)) if is_shared && joined.sh_size == own.sh_size + reserved => {}
                // CUDA 12 leaves the reserved part out if all the rest is sized at launch.
                Some(&(number, joined)) if is_shared && (joined.sh_size, own.sh_size) == (0, 0) => {
                    unreserved
                        .push(elf.header.e_shoff as usize + number * usize::from(elf.header.e_shentsize));
                }
                _ => return Err(format!("nvlink changed {name}")),
            }
        }
    }
    for header in unreserved {
        linked[header + SIZE_OFFSET..][..8].copy_from_slice(&reserved.to_le_bytes());
    }
    Ok(())
}
