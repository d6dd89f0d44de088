//! Memory that is stricter than a GPU's: each object stands alone, and is aligned no more than it says.

/// What memory holds before it is written.
pub const GARBAGE: u8 = 0xcd;
pub const GARBAGE_REGISTER: u64 = u64::from_le_bytes([GARBAGE; 8]);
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
    /// A device function's parameters. Their addresses are valid in local memory too.
    CallParameter,
}

impl Space {
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "global" => Self::Global,
            "shared" | "shared::cta" => Self::Shared,
            "const" => Self::Constant,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }

    fn lies_in(self, space: Self) -> bool {
        self == space || (self == Self::CallParameter && matches!(space, Self::Parameter | Self::Local))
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
    is_read_only: bool,
}

#[derive(Default)]
pub struct Memory {
    pub counts: crate::Counts,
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
        let object = Object { space, start: alignment, bytes, is_read_only: false };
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

    pub fn protect(&mut self, address: u64) {
        self.objects[object_number(address)].is_read_only = true;
    }

    pub fn fill(&mut self, address: u64, byte: u8) {
        self.objects[object_number(address)].bytes.fill(byte);
    }

    pub fn is_in(&self, space: Space, address: u64) -> bool {
        self.space_of(address).is_some_and(|home| home.lies_in(space))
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

    /// Checks an address in `space`, or a generic one, and returns it as a generic one.
    fn resolve(&mut self, space: Option<Space>, address: u64, length: usize) -> Result<u64, String> {
        let generic = space.map_or(address, |space| space.convert(address));
        if space.is_some_and(|space| !self.is_in(space, generic)) {
            return Err(format!("{address:#x} is not an address in that space"));
        }
        if !address.is_multiple_of(length as u64) {
            return Err(format!("{address:#x} is not aligned to {length} bytes"));
        }
        let home = self.space_of(generic);
        self.counts.memory_accesses +=
            u64::from(!matches!(home, Some(Space::Parameter | Space::CallParameter)));
        self.counts.stack_accesses += u64::from(home == Some(Space::Local));
        Ok(generic)
    }

    pub fn read(&mut self, space: Option<Space>, address: u64, length: usize) -> Result<&[u8], String> {
        let generic = self.resolve(space, address, length)?;
        Ok(self.bytes(generic, length)?)
    }

    pub fn write(&mut self, space: Option<Space>, address: u64, length: usize) -> Result<&mut [u8], String> {
        let generic = self.resolve(space, address, length)?;
        if self.objects.get(object_number(generic)).is_some_and(|object| object.is_read_only) {
            return Err("that memory is constant".into());
        }
        self.bytes(generic, length)
    }

    /// Also returns the space that the bytes are in.
    pub fn atomic(
        &mut self,
        space: Option<Space>,
        address: u64,
        length: usize,
    ) -> Result<(Space, &mut [u8]), String> {
        match space.or(self.space_of(address)) {
            Some(home @ (Space::Global | Space::Shared)) => Ok((home, self.write(space, address, length)?)),
            _ => Err("that memory has no atomics".into()),
        }
    }
}
