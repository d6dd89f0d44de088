//! A kernel's descriptor and its record in the metadata, which say the same things twice.

use super::gpu::Gpu;
use super::reach::{Demand, Registers};
use crate::input::elf::{KernelMetadata, field_mut};
use rmpv::Value;

pub const SIZE: usize = 64;

/// What a stack of unknown depth gets beyond its known part: this many bytes, or room for this many more
/// of the largest frame that recurses.
const ALLOWANCE_BYTES: u64 = 16 << 10;
const ALLOWANCE_FRAMES: u64 = 16;
/// VCC, FLAT_SCRATCH and XNACK_MASK follow the numbered SGPRs.
const SPECIAL_SGPRS: u64 = 6;

/// The byte at which a field's word starts, the field's first bit there, and its width.
struct Field(usize, u32, u32);

const PRIVATE_SEGMENT_FIXED_SIZE: Field = Field(4, 0, 32);
const ACCUM_OFFSET: Field = Field(44, 0, 6);
const GRANULATED_WORKITEM_VGPR_COUNT: Field = Field(48, 0, 6);
const GRANULATED_WAVEFRONT_SGPR_COUNT: Field = Field(48, 6, 4);
const USES_DYNAMIC_STACK: Field = Field(56, 11, 1);

pub struct Descriptor<'a> {
    pub gpu: Gpu,
    pub bytes: &'a mut [u8; SIZE],
    pub metadata: &'a mut KernelMetadata,
}

/// The stack for each thread of a kernel, or else why there can be none. `asked` is `--stack-size`.
pub fn stack_bytes(gpu: Gpu, demand: Demand, declared: u64, asked: Option<u64>) -> Result<u64, String> {
    let (known, most) = (demand.stack_bytes.max(declared), gpu.most_stack_bytes());
    if !demand.is_unbounded && known > most {
        return Err(format!("needs {known} bytes of stack, but a thread can have only {most}"));
    }
    let allowance = ALLOWANCE_BYTES.max(ALLOWANCE_FRAMES * demand.recursive_frame_bytes);
    let wanted = match asked {
        _ if !demand.is_unbounded => known,
        Some(asked) => known.max(asked),
        None => known.saturating_add(allowance),
    };
    Ok(wanted.min(most).next_multiple_of(4))
}

impl Descriptor<'_> {
    fn word(&self, at: usize) -> u64 {
        u32::from_le_bytes(*self.bytes[at..].first_chunk().expect("fields lie within it")).into()
    }

    fn get(&self, Field(at, first, width): Field) -> u64 {
        self.word(at) >> first & ((1 << width) - 1)
    }

    fn set(&mut self, Field(at, first, width): Field, value: u64) {
        let mask = ((1 << width) - 1) << first;
        let word = self.word(at) & !mask | value << first & mask;
        self.bytes[at..at + 4].copy_from_slice(&(word as u32).to_le_bytes());
    }

    fn state(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(field) = field_mut(&mut self.metadata.0, key) {
            *field = value.into();
        }
    }

    pub fn set_stack(&mut self, bytes: u64, is_dynamic: bool) {
        self.set(PRIVATE_SEGMENT_FIXED_SIZE, bytes);
        self.state(".private_segment_fixed_size", bytes);
        if self.metadata.uses_dynamic_stack().is_some() {
            self.set(USES_DYNAMIC_STACK, is_dynamic.into());
            self.state(".uses_dynamic_stack", is_dynamic);
        }
    }

    /// The registers that the kernel's code may name.
    pub fn registers(&self) -> Registers {
        let total = (self.get(GRANULATED_WORKITEM_VGPR_COUNT) + 1) * self.gpu.vgpr_granule();
        let vgprs = if self.gpu.has_unified_vgprs() { (self.get(ACCUM_OFFSET) + 1) * 4 } else { total };
        let agprs = if self.gpu.has_unified_vgprs() { total.saturating_sub(vgprs) } else { total };
        let sgprs = (self.get(GRANULATED_WAVEFRONT_SGPR_COUNT) + 1) * 8 - SPECIAL_SGPRS;
        Registers { vgprs, agprs, sgprs: if self.gpu.allocates_sgprs() { sgprs } else { u64::MAX } }
    }

    pub fn raise_sgprs(&mut self, count: u64) {
        if count > self.registers().sgprs {
            self.set(GRANULATED_WAVEFRONT_SGPR_COUNT, (count + SPECIAL_SGPRS).div_ceil(8) - 1);
            self.state(".sgpr_count", count + SPECIAL_SGPRS);
        }
    }

    /// More registers for each thread may leave room for fewer threads. That is an error only if the kernel
    /// requires more.
    pub fn raise_vgprs(&mut self, needed: Registers) -> Result<(), String> {
        let granted = self.registers();
        if needed.vgprs <= granted.vgprs && needed.agprs <= granted.agprs {
            return Ok(());
        }
        let (vgprs, agprs) =
            (needed.vgprs.max(granted.vgprs), needed.agprs.max(self.metadata.number(".agpr_count")));
        let mut total = vgprs.max(agprs);
        if self.gpu.has_unified_vgprs() {
            self.set(ACCUM_OFFSET, vgprs.div_ceil(4) - 1);
            total = if agprs > 0 { vgprs.next_multiple_of(4) + agprs } else { vgprs };
        }
        self.set(GRANULATED_WORKITEM_VGPR_COUNT, total.div_ceil(self.gpu.vgpr_granule()) - 1);
        self.state(".vgpr_count", total);
        self.state(".agpr_count", agprs);

        let most = self.gpu.most_threads(total).min(self.metadata.number(".max_flat_workgroup_size"));
        self.state(".max_flat_workgroup_size", most);
        let sides = self.metadata.list(".reqd_workgroup_size").iter();
        match sides.filter_map(Value::as_u64).fold(1, u64::saturating_mul) {
            required if required > most => Err(format!(
                "requires workgroups of {required} threads, but calls code with {total} vector registers, which \
                 leave room for {most}"
            )),
            _ => Ok(()),
        }
    }
}
