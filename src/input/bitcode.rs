//! Reads the producer and the triple of bitcode, which decide the LLVM to read the rest with.

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
const ENTER_SUBBLOCK: u64 = 1;
const IDENTIFICATION_BLOCK: u64 = 13;
const MODULE_BLOCK: u64 = 8;
const PRODUCER_RECORD: u64 = 1;
const TRIPLE_RECORD: u64 = 2;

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
    let mut stream = Bits { bytes: bytes.strip_prefix(MAGIC)?, position: 0 };
    loop {
        if stream.fixed(2)? != ENTER_SUBBLOCK {
            return None;
        }
        match stream.enter_block()? {
            (IDENTIFICATION_BLOCK, block) => {
                header.llvm_version = block.find(PRODUCER_RECORD)?.and_then(|text| major_version(&text))
            }
            (MODULE_BLOCK, block) => return Some(Header { triple: block.find(TRIPLE_RECORD)?, ..header }),
            _ => {}
        }
    }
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
        Some((kind, Block { bits: Bits { bytes, position: 0 }, code_width }))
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

impl Block<'_> {
    /// The text of the first record with this code. The outer `None` means malformed.
    fn find(mut self, code: u64) -> Option<Option<String>> {
        const UNABBREVIATED: [Encoding; 3] = [Encoding::Variable(6), Encoding::Array, Encoding::Variable(6)];
        let mut abbreviations: Vec<Vec<Encoding>> = Vec::new();
        loop {
            let encodings = match self.bits.fixed(self.code_width)? {
                0 => return Some(None),
                ENTER_SUBBLOCK => {
                    self.bits.enter_block()?;
                    continue;
                }
                2 => {
                    let count = self.bits.variable(5)?;
                    abbreviations.push((0..count).map(|_| self.bits.encoding()).collect::<Option<_>>()?);
                    continue;
                }
                3 => &UNABBREVIATED[..],
                number => abbreviations.get(number as usize - 4)?,
            };
            let record = self.bits.record(encodings)?;
            if let Some(text) = record.strip_prefix(&[code]) {
                return Some(Some(text.iter().map(|&value| char::from(value as u8)).collect()));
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
        }
    }
}
