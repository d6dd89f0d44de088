//! clang's offload bundle, which HIP loads: a table of named entries, and then their contents.

use super::{Image, number_at};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// A bundle must name a host. HIP ignores it, and its entry is empty.
const HOST: &str = "host-x86_64-unknown-linux-gnu-";
/// HIP maps each code object where it lies.
const ALIGNMENT: usize = 4096;
/// An entry's offset, its size and the length of its name.
const ROW_BYTES: usize = 24;

pub fn has_magic(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

/// `images` are AMD's.
pub fn write(images: &[Image]) -> Vec<u8> {
    let mut entries = vec![(HOST.to_owned(), &[][..])];
    entries.extend(
        images.iter().map(|image| (format!("hipv4-amdgcn-amd-amdhsa--{}", image.gpu), &image.code[..])),
    );
    let mut table = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut file =
        vec![0; table.len() + entries.iter().map(|(name, _)| ROW_BYTES + name.len()).sum::<usize>()];
    for (name, content) in entries {
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        table.extend(
            [file.len(), content.len(), name.len()].map(|number| (number as u64).to_le_bytes()).concat(),
        );
        table.extend(name.bytes());
        file.extend(content);
    }
    file[..table.len()].copy_from_slice(&table);
    file
}

/// The entries that are not the host's.
pub fn read(file: &[u8]) -> Result<Vec<&[u8]>, String> {
    let read = || {
        let (mut contents, mut row) = (Vec::new(), MAGIC.len() + 8);
        for _ in 0..number_at(file, MAGIC.len(), 8)? {
            let [offset, size, name_bytes] = [0, 8, 16].map(|field| number_at(file, row + field, 8));
            let name = file.get(row + ROW_BYTES..)?.get(..name_bytes?)?;
            if !name.starts_with(b"host-") {
                contents.push(file.get(offset?..)?.get(..size?)?);
            }
            row += ROW_BYTES + name.len();
        }
        Some(contents)
    };
    read().ok_or_else(|| "it is a truncated offload bundle".into())
}
