//! Global memory, LDS and the stack, and where they lie in the flat address space.

use super::Result;
use super::wave::Wave;
use crate::Counts;
use std::ops::Range;

/// Allocations are this far apart, so an overrun never reaches the next one.
const SPACING: u64 = 1 << 36;
pub const IMAGE_BASE: u64 = 0x7000_8000_0000;
pub const SHARED_BASE: u64 = 1 << 48;
pub const PRIVATE_BASE: u64 = 2 << 48;
/// Where the waves' scratch memory starts. Only scratch instructions can reach it.
pub const SCRATCH_BASE: u64 = 0x6000_0000_0000;

/// Contents that no program can have expected.
pub fn garbage(index: usize) -> u32 {
    (index as u32 ^ 0x5bd1_e995).wrapping_mul(0x9e37_79b1) | 0x8101_0101
}

pub fn garbage_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count.next_multiple_of(4)];
    for (index, dword) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        *dword = garbage(index).to_le_bytes();
    }
    bytes.truncate(count);
    bytes
}

pub struct Segment {
    pub range: Range<usize>,
    pub is_writable: bool,
}

/// One allocation: a loaded code object, or a buffer.
pub struct Image {
    pub bytes: Vec<u8>,
    pub segments: Vec<Segment>,
}

/// The code object, and then the allocations of the current launch.
pub struct Global {
    images: Vec<Image>,
    pub counts: Counts,
}

impl Global {
    pub fn new(code_object: Image) -> Self {
        Self { images: vec![code_object], counts: Counts::default() }
    }

    pub fn allocate(&mut self, contents: &[u8], is_writable: bool) -> u64 {
        let bytes = [contents, &garbage_bytes(64)].concat();
        self.images.push(Image { bytes, segments: vec![Segment { range: 0..contents.len(), is_writable }] });
        IMAGE_BASE + (self.images.len() as u64 - 1) * SPACING
    }

    pub fn free_all(&mut self) {
        self.images.truncate(1);
    }

    pub fn bytes(&mut self, address: u64, size: usize, is_write: bool) -> Result<&mut [u8]> {
        let distance = address.wrapping_sub(IMAGE_BASE);
        let start = (distance % SPACING) as usize;
        if let Some(image) = self.images.get_mut((distance / SPACING) as usize) {
            for Segment { range, is_writable } in &image.segments {
                // LLVM widens an aligned load, since that cannot reach another page.
                let end =
                    if is_write { range.end } else { range.end.next_multiple_of(size.next_power_of_two()) };
                if range.start <= start && start + size <= end {
                    if is_write && !is_writable {
                        return Err(format!("the memory at {address:#x} is read-only"));
                    }
                    return Ok(&mut image.bytes[start..start + size]);
                }
            }
        }
        Err(format!("the {size} bytes at {address:#x} are in no allocation"))
    }
}

#[derive(Clone, Copy)]
pub enum Address {
    Global(u64),
    Lds(u32),
    Private(u32),
}

impl Address {
    /// The hardware chooses the aperture before it adds the instruction's offset.
    pub fn flat(base: u64, offset: i64) -> Self {
        let address = base.wrapping_add_signed(offset);
        match base & !0xffff_ffff {
            SHARED_BASE => Self::Lds(address as u32),
            PRIVATE_BASE => Self::Private(address as u32),
            _ => Self::Global(address),
        }
    }
}

/// What the waves of a workgroup share.
pub struct Memory<'a> {
    pub global: &'a mut Global,
    pub lds: Vec<u8>,
}

impl Memory<'_> {
    pub fn bytes<'a>(
        &'a mut self,
        wave: &'a mut Wave,
        lane: usize,
        address: Address,
        size: usize,
        is_write: bool,
    ) -> Result<&'a mut [u8]> {
        self.global.counts.memory_accesses += 1;
        self.global.counts.stack_accesses += u64::from(matches!(address, Address::Private(_)));
        let (name, space, start) = match address {
            Address::Global(address) => return self.global.bytes(address, size, is_write),
            Address::Lds(start) => ("LDS", &mut self.lds[..], start as usize),
            Address::Private(start) => ("stack", wave.stack(lane), start as usize),
        };
        let limit = space.len();
        let overrun = || format!("{name} overrun: {size} bytes at {start}, but the kernel has {limit} bytes");
        space.get_mut(start..start + size).ok_or_else(overrun)
    }
}
