//! The state of one wave.

use super::Result;
use super::kernel::Descriptor;
use super::memory::{garbage, garbage_bytes};
use super::number::{Mode, ones};
use super::syntax::Registers;

// Special scalar registers have their operand encodings as indices.
pub const FLAT_SCRATCH: usize = 102;
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;
/// The index of `a0` among the vector registers.
pub const FIRST_AGPR: usize = 256;

/// Where an operand of up to 64 bits is.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Sgpr(usize),
    SgprPair(usize),
    Vgpr(usize),
    VgprPair(usize),
    /// Also `null`, which drops what is written to it.
    Constant(u64),
    Scc,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Running,
    AtBarrier,
    Ended,
}

pub struct Wave {
    /// While an instruction runs, the address of the next one.
    pub pc: u64,
    pub status: Status,
    pub lanes: usize,
    pub limits: Registers,
    pub sgprs: [u32; 128],
    pub vgprs: Vec<[u32; 64]>,
    pub scc: bool,
    pub mode: Mode,
    /// Whether `s_set_gpr_idx_on` is in force.
    pub is_indexing: bool,
    /// What the scratch descriptor and FLAT_SCRATCH must point to.
    pub scratch_address: u64,
    stacks: Vec<u8>,
    stack_bytes: usize,
}

/// The numbers of the lanes that are set in a mask.
pub fn lanes_in(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(lane)
    })
}

impl Wave {
    pub fn new(descriptor: &Descriptor, scratch_address: u64) -> Result<Self> {
        let limits = descriptor.registers;
        let rows = if limits.agprs > 0 { FIRST_AGPR + limits.agprs } else { limits.vgprs };
        let stack_bytes = if descriptor.has_private_segment { descriptor.stack_bytes } else { 0 };
        Ok(Self {
            pc: descriptor.entry,
            status: Status::Running,
            lanes: descriptor.lanes,
            limits,
            sgprs: std::array::from_fn(garbage),
            vgprs: (2..rows + 2).map(|row| std::array::from_fn(|lane| garbage(row * 64 + lane))).collect(),
            scc: true,
            mode: Mode::new(descriptor.mode)?,
            is_indexing: false,
            scratch_address,
            stacks: garbage_bytes(stack_bytes * descriptor.lanes),
            stack_bytes,
        })
    }

    pub fn stack(&mut self, lane: usize) -> &mut [u8] {
        &mut self.stacks[lane * self.stack_bytes..][..self.stack_bytes]
    }

    /// Where the lane mask that starts at this SGPR is.
    pub fn mask_at(&self, sgpr: usize) -> Place {
        if self.lanes == 32 { Place::Sgpr(sgpr) } else { Place::SgprPair(sgpr) }
    }

    pub fn exec(&self) -> u64 {
        self.scalar(Place::SgprPair(EXEC)) & ones(self.lanes as u32)
    }

    pub fn scalar(&self, place: Place) -> u64 {
        self.read(place, 0)
    }

    pub fn set_scalar(&mut self, place: Place, value: u64) {
        self.write(place, 0, value);
    }

    #[inline(always)]
    pub fn read(&self, place: Place, lane: usize) -> u64 {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        match place {
            Place::Sgpr(index) => self.sgprs[index].into(),
            Place::SgprPair(index) => pair(self.sgprs[index], self.sgprs[index + 1]),
            Place::Vgpr(index) => self.vgprs[index][lane].into(),
            Place::VgprPair(index) => pair(self.vgprs[index][lane], self.vgprs[index + 1][lane]),
            Place::Constant(value) => value,
            Place::Scc => self.scc.into(),
        }
    }

    #[inline(always)]
    pub fn write(&mut self, place: Place, lane: usize, value: u64) {
        let (low, high) = (value as u32, (value >> 32) as u32);
        match place {
            Place::Sgpr(index) => self.sgprs[index] = low,
            Place::SgprPair(index) => (self.sgprs[index], self.sgprs[index + 1]) = (low, high),
            Place::Vgpr(index) => self.vgprs[index][lane] = low,
            Place::VgprPair(index) => (self.vgprs[index][lane], self.vgprs[index + 1][lane]) = (low, high),
            Place::Constant(_) => {}
            Place::Scc => self.scc = value != 0,
        }
    }

    /// The register that lies `distance` after the one in `place`, for relative addressing.
    pub fn indexed(&self, place: Place, distance: usize) -> Result<Place> {
        let none = Registers::default();
        let (place, needed) = match place {
            Place::Vgpr(index) => {
                (Place::Vgpr(index + distance), Registers { vgprs: index + distance + 1, ..none })
            }
            Place::Sgpr(index) => {
                (Place::Sgpr(index + distance), Registers { sgprs: index + distance + 1, ..none })
            }
            Place::SgprPair(index) => {
                (Place::SgprPair(index + distance), Registers { sgprs: index + distance + 2, ..none })
            }
            _ => return Err("this operand cannot be indexed".into()),
        };
        needed.check_against(self.limits)?;
        Ok(place)
    }
}
