//! How each kind of memory instruction finds a lane's address.

use super::memory::Address;
use super::number::{Type, ones};
use super::syntax::{Line, Operand, Value};
use super::wave::{FLAT_SCRATCH, Place, Wave};
use super::{Gpu, Result};

#[derive(Clone, Copy)]
pub enum Space {
    Flat,
    Global,
    Scratch,
    Buffer,
    Lds,
}

#[derive(Clone, Copy)]
pub struct Addressing {
    space: Space,
    vector: Place,
    scalar: Place,
    /// The first SGPR of a buffer's descriptor.
    resource: usize,
    pub offset: i64,
    /// Whether the kernel has to set FLAT_SCRATCH up.
    checks_flat_scratch: bool,
}

/// A register operand at whichever width it has.
fn any_width(operand: Operand) -> Result<Place> {
    let is_pair = matches!(operand.value, Value::Sgprs { count: 2, .. } | Value::Vgprs { count: 2, .. });
    operand.place(if is_pair { Type::U64 } else { Type::U32 })
}

impl Addressing {
    /// Takes what is left of the line once the data operands are gone.
    pub fn decode(line: &mut Line, space: Space, gpu: Gpu) -> Result<Self> {
        let vector = any_width(line.plain()?)?;
        let mut resource = 0;
        let scalar = match space {
            Space::Flat | Space::Lds => Place::Constant(0),
            Space::Global | Space::Scratch => any_width(line.plain()?)?,
            Space::Buffer => {
                line.flag("offen");
                resource = line.sgprs(4)?;
                line.place(Type::U32)?
            }
        };
        let offset = line.number("offset").unwrap_or(0);
        Ok(Self { space, vector, scalar, resource, offset, checks_flat_scratch: gpu == Gpu::Gfx90a })
    }

    pub fn address(&self, wave: &Wave, lane: usize) -> Result<Address> {
        let (vector, scalar) = (wave.read(self.vector, lane), wave.scalar(self.scalar));
        let sum = vector.wrapping_add(scalar).wrapping_add_signed(self.offset);
        let address = match self.space {
            Space::Flat => Address::flat(vector, self.offset),
            Space::Global => Address::Global(sum),
            Space::Scratch => Address::Private(sum as u32),
            Space::Lds => Address::Lds(sum as u32),
            Space::Buffer => {
                return self.buffer_address(wave, vector.wrapping_add_signed(self.offset) as u32, scalar);
            }
        };
        if self.checks_flat_scratch
            && matches!(address, Address::Private(_))
            && wave.scalar(Place::SgprPair(FLAT_SCRATCH)) != wave.scratch_address
        {
            return Err("FLAT_SCRATCH does not point to the wave's stack".into());
        }
        Ok(address)
    }

    fn buffer_address(&self, wave: &Wave, offset: u32, scalar_offset: u64) -> Result<Address> {
        let descriptor = wave.scalar(Place::SgprPair(self.resource));
        let (base, stride_and_swizzle) = (descriptor & ones(48), descriptor >> 48);
        if base == wave.scratch_address {
            // Scratch interleaves the lanes' dwords, and the scalar offset counts the bytes of all lanes.
            if !scalar_offset.is_multiple_of(4 * wave.lanes as u64) {
                return Err("the stack pointer is not a whole number of dwords for each lane".into());
            }
            return Ok(Address::Private(offset.wrapping_add((scalar_offset / wave.lanes as u64) as u32)));
        }
        if stride_and_swizzle != 0 || offset >= wave.sgprs[self.resource + 2] {
            return Err(
                "the descriptor is neither the wave's stack nor a raw buffer that holds the offset".into()
            );
        }
        Ok(Address::Global(base + scalar_offset + u64::from(offset)))
    }
}
