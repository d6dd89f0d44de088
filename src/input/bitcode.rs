//! Reads the start of bitcode without LLVM: the producer and the triple, which decide the LLVM to read
//! the rest with, and what tells whether a member is worth opening.

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
const ENTER_SUBBLOCK: u64 = 1;
const IDENTIFICATION_BLOCK: u64 = 13;
const MODULE_BLOCK: u64 = 8;
const TYPE_BLOCK: u64 = 17;
const PRODUCER_RECORD: u64 = 1;

// The records of a module.
const TRIPLE: u64 = 2;
const MODULE_ASSEMBLY: u64 = 4;
const SECTION_NAME: u64 = 5;
const GLOBAL_VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;

// The records of the type table. Each defines the next type, but for the first two.
const TYPE_COUNT: u64 = 1;
const STRUCT_NAME: u64 = 19;
const ARRAY_TYPE: u64 = 11;
const POINTER_TYPE: u64 = 25;

pub struct Header<'a> {
    /// The bitcode, without any wrapper or padding.
    pub bytes: &'a [u8],
    pub llvm_version: Option<u32>,
    pub triple: Option<String>,
}

pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// `None` if the bitcode is malformed.
pub fn identify(mut bytes: &[u8]) -> Option<Header<'_>> {
    if bytes.starts_with(WRAPPER_MAGIC) {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
        bytes = bytes.get(word(8)?..)?.get(..word(12)?)?;
    }
    let mut header = Header { bytes: &bytes[..bytes.len() & !3], llvm_version: None, triple: None };
    for (kind, block) in top_level_blocks(bytes) {
        match kind {
            IDENTIFICATION_BLOCK => {
                header.llvm_version = block.find(PRODUCER_RECORD)?.and_then(|text| major_version(&text))
            }
            MODULE_BLOCK => return Some(Header { triple: block.find(TRIPLE)?, ..header }),
            _ => {}
        }
    }
    None
}

/// Whether a module has what counts though no symbol leads to it: assembly, constructors, destructors,
/// or a list such as `llvm.used`.
pub fn has_unreferenced_roots(bytes: &[u8]) -> bool {
    const SECTIONS: [&str; 3] = [".init_array", ".fini_array", "llvm.metadata"];
    let Some(mut module) = module_block(bytes) else { return false };
    loop {
        let record = match module.next() {
            Some(Entry::Record(record)) => record,
            Some(Entry::Block(..)) => continue,
            Some(Entry::End) | None => return false,
        };
        match &record[..] {
            [MODULE_ASSEMBLY, _, ..] => return true,
            [SECTION_NAME, name @ ..] if SECTIONS.iter().any(|start| text(name).starts_with(start)) => {
                return true;
            }
            [GLOBAL_VARIABLE | FUNCTION, ..] => return false,
            _ => {}
        }
    }
}

/// A copy in which each type `[N x ptr]` is `[N x ptr addrspace(1)]`. For AMDGPU at `opt-level = 0`, rustc
/// gives `llvm.used` the first type and elements of the second, which LLVM refuses to read.
pub fn with_arrays_of_global_pointers(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut module = module_block(bytes)?;
    let mut types = std::iter::from_fn(|| module.next()).find_map(|entry| match entry {
        Entry::Block(TYPE_BLOCK, block) => Some(block),
        _ => None,
    })?;
    let start = 8 * (types.bits.bytes.as_ptr().addr() - bytes.as_ptr().addr());
    // Each type, with the bits that its last operand takes.
    let mut table = Vec::new();
    while let Entry::Record(record) = types.next()? {
        if ![TYPE_COUNT, STRUCT_NAME].contains(record.first()?) {
            let end = start + types.bits.position;
            table.push((record, end - types.last_fixed_width..end));
        }
    }
    let pointer_to = |space| table.iter().position(|(record, _)| *record == [POINTER_TYPE, space]);
    let (generic, global) = (pointer_to(0)?, pointer_to(1)?);
    let mut patched = bytes.to_vec();
    for (record, element_bits) in &table {
        if matches!(record[..], [ARRAY_TYPE, _, element] if element == generic as u64) {
            for (place, bit) in element_bits.clone().enumerate() {
                patched[bit / 8] ^= (((generic ^ global) as u64 >> place & 1) as u8) << (bit % 8);
            }
        }
    }
    Some(patched)
}

/// Each with its kind. They stop at anything malformed.
fn top_level_blocks(bytes: &[u8]) -> impl Iterator<Item = (u64, Block<'_>)> {
    let mut stream = Bits { bytes: bytes.strip_prefix(MAGIC).unwrap_or_default(), position: 0 };
    std::iter::from_fn(move || if stream.fixed(2)? == ENTER_SUBBLOCK { stream.enter_block() } else { None })
}

fn module_block(bytes: &[u8]) -> Option<Block<'_>> {
    top_level_blocks(bytes).find(|(kind, _)| *kind == MODULE_BLOCK).map(|(_, block)| block)
}

fn text(characters: &[u64]) -> String {
    characters.iter().map(|&value| char::from(value as u8)).collect()
}

/// From a producer such as `LLVM22.1.2-rust-1.95.0-stable`.
fn major_version(producer: &str) -> Option<u32> {
    producer.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

struct Block<'a> {
    bits: Bits<'a>,
    code_width: u64,
    abbreviations: Vec<Vec<Encoding>>,
    /// The width of the last record's last operand, if that is fixed, or else 0.
    last_fixed_width: usize,
}

enum Entry<'a> {
    /// Its code, then its operands.
    Record(Vec<u64>),
    Block(u64, Block<'a>),
    End,
}

#[derive(Clone, Copy)]
enum Encoding {
    Literal(u64),
    Fixed(u64),
    Variable(u64),
    Array,
    Char6,
}

impl<'a> Bits<'a> {
    fn fixed(&mut self, width: u64) -> Option<u64> {
        if width > 64 {
            return None;
        }
        (0..width).try_fold(0, |value, place| {
            let bit = self.bytes.get(self.position / 8)? >> (self.position % 8) & 1;
            self.position += 1;
            Some(value | u64::from(bit) << place)
        })
    }

    fn variable(&mut self, width: u64) -> Option<u64> {
        let payload = width.checked_sub(1).filter(|payload| (1..32).contains(payload))?;
        let mut value = 0;
        for place in (0..64).step_by(payload as usize) {
            value |= self.fixed(payload)? << place;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
        None
    }

    /// Returns a block and its kind, and moves past it.
    fn enter_block(&mut self) -> Option<(u64, Block<'a>)> {
        let (kind, code_width) = (self.variable(8)?, self.variable(4)?);
        self.position = self.position.next_multiple_of(32);
        let length = self.fixed(32)? as usize * 4;
        let bytes = self.bytes.get(self.position / 8..)?.get(..length)?;
        self.position += length * 8;
        let bits = Bits { bytes, position: 0 };
        Some((kind, Block { bits, code_width, abbreviations: Vec::new(), last_fixed_width: 0 }))
    }

    fn encoding(&mut self) -> Option<Encoding> {
        if self.fixed(1)? == 1 {
            return Some(Encoding::Literal(self.variable(8)?));
        }
        match self.fixed(3)? {
            1 => Some(Encoding::Fixed(self.variable(5)?)),
            2 => Some(Encoding::Variable(self.variable(5)?)),
            3 => Some(Encoding::Array),
            4 => Some(Encoding::Char6),
            _ => None,
        }
    }

    fn scalar(&mut self, encoding: Encoding) -> Option<u64> {
        const CHAR6: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match encoding {
            Encoding::Literal(value) => Some(value),
            Encoding::Fixed(width) => self.fixed(width),
            Encoding::Variable(width) => self.variable(width),
            Encoding::Char6 => Some(CHAR6[self.fixed(6)? as usize].into()),
            Encoding::Array => None,
        }
    }

    /// A record's code, then its operands.
    fn record(&mut self, encodings: &[Encoding]) -> Option<Vec<u64>> {
        let (scalars, element) = match encodings {
            [scalars @ .., Encoding::Array, element] => (scalars, Some(*element)),
            _ => (encodings, None),
        };
        let mut values: Vec<_> =
            scalars.iter().map(|&encoding| self.scalar(encoding)).collect::<Option<_>>()?;
        if let Some(element) = element {
            for _ in 0..self.variable(6).filter(|&length| length <= self.bytes.len() as u64 * 8)? {
                values.push(self.scalar(element)?);
            }
        }
        Some(values)
    }
}

impl<'a> Block<'a> {
    /// `None` if it is malformed.
    fn next(&mut self) -> Option<Entry<'a>> {
        const UNABBREVIATED: [Encoding; 3] = [Encoding::Variable(6), Encoding::Array, Encoding::Variable(6)];
        loop {
            let encodings = match self.bits.fixed(self.code_width)? {
                0 => return Some(Entry::End),
                ENTER_SUBBLOCK => {
                    return self.bits.enter_block().map(|(kind, block)| Entry::Block(kind, block));
                }
                2 => {
                    let count = self.bits.variable(5)?;
                    self.abbreviations.push((0..count).map(|_| self.bits.encoding()).collect::<Option<_>>()?);
                    continue;
                }
                3 => &UNABBREVIATED[..],
                number => self.abbreviations.get(number as usize - 4)?,
            };
            self.last_fixed_width = match encodings {
                [.., Encoding::Array, _] => 0,
                [.., Encoding::Fixed(width)] => *width as usize,
                _ => 0,
            };
            return self.bits.record(encodings).map(Entry::Record);
        }
    }

    /// The text of the first record with this code. The outer `None` means malformed.
    fn find(mut self, code: u64) -> Option<Option<String>> {
        loop {
            match self.next()? {
                Entry::End => return Some(None),
                Entry::Record(record) if record.first() == Some(&code) => {
                    return Some(Some(text(&record[1..])));
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_LLVM_14: &[u8] = include_bytes!("../../fixtures/bitcode/llvm-14.bc");

    #[test]
    fn reads_the_producer_and_the_triple() {
        let header = identify(FROM_LLVM_14).unwrap();
        assert_eq!((header.llvm_version, header.triple.as_deref()), (Some(14), Some("nvptx64-nvidia-cuda")));
    }

    #[test]
    fn damage_never_panics() {
        assert!(identify(&FROM_LLVM_14[..200]).is_none());
        for damaged in crate::fuzz::mutations(FROM_LLVM_14) {
            assert!(identify(&damaged).is_none_or(|header| header.bytes.len() % 4 == 0));
            has_unreferenced_roots(&damaged);
            assert!(with_arrays_of_global_pointers(&damaged).is_none_or(|copy| copy.len() == damaged.len()));
        }
    }
}
