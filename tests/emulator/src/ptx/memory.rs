//! Memory that is stricter than a GPU's: each object stands alone, and is aligned no more than it says.

/// What memory holds before it is written.
pub const GARBAGE: u8 = 0xcd;
/// Set in an address within a space, which is not a generic address unless the space is global.
const IN_SPACE: u64 = 1 << 60;
const OFFSET_BITS: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Global,
    Shared,
    Constant,
    Local,
    Parameter,
}

impl Space {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "global" => Self::Global,
            "shared" => Self::Shared,
            "const" => Self::Constant,
            "local" => Self::Local,
            "param" => Self::Parameter,
            _ => return None,
        })
    }

    /// Turns a generic address into one in this space, and back.
    pub fn convert(self, address: u64) -> u64 {
        if self == Self::Global { address } else { address ^ IN_SPACE }
    }
}

struct Object {
    space: Space,
    start: usize,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Memory {
    objects: Vec<Object>,
    free: Vec<usize>,
}

/// Null is in no object.
fn object_number(address: u64) -> usize {
    ((address >> OFFSET_BITS) as usize).wrapping_sub(1)
}

impl Memory {
    /// Returns the generic address.
    pub fn allocate(&mut self, space: Space, alignment: usize, bytes: Vec<u8>) -> u64 {
        let object = Object { space, start: alignment, bytes };
        let number = self.free.pop().unwrap_or(self.objects.len());
        match self.objects.get_mut(number) {
            Some(slot) => *slot = object,
            None => self.objects.push(object),
        }
        (number as u64 + 1) << OFFSET_BITS | alignment as u64
    }

    pub fn release(&mut self, address: u64) -> Vec<u8> {
        self.free.push(object_number(address));
        std::mem::take(&mut self.objects[object_number(address)].bytes)
    }

    pub fn space_of(&self, address: u64) -> Option<Space> {
        Some(self.objects.get(object_number(address))?.space)
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Result<&mut [u8], String> {
        let found = self.objects.get_mut(object_number(address)).and_then(|object| {
            object.bytes.get_mut((address as u32 as usize).checked_sub(object.start)?..)?.get_mut(..length)
        });
        found.ok_or_else(|| format!("{length} bytes at {address:#x} are in no object"))
    }

    /// The bytes that an instruction on `space`, or on generic addresses, reads or writes.
    pub fn access(&mut self, space: Option<Space>, address: u64, length: usize) -> Result<&mut [u8], String> {
        let generic = space.map_or(address, |space| space.convert(address));
        if space.is_some() && space != self.space_of(generic) {
            return Err(format!("{address:#x} is not an address in that space"));
        }
        if !address.is_multiple_of(length as u64) {
            return Err(format!("{address:#x} is not aligned to {length} bytes"));
        }
        self.bytes(generic, length)
    }
}
