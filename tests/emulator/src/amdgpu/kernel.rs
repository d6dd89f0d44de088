//! What a kernel's descriptor and metadata say. LLVM's AMDGPUUsage gives both formats.

use super::number::{bit_field, from_le_bytes};
use super::syntax::Registers;
use super::{Gpu, Result};
use rmpv::Value;

/// HIP's default for `hipLimitStackSize`.
const DYNAMIC_STACK_BYTES: usize = 1024;

/// FLAT_SCRATCH, XNACK_MASK and VCC are the last of the SGPRs that a wave has, before GFX10.
pub const SPECIAL_SGPRS: usize = 6;

pub struct Kernel {
    pub name: String,
    pub is_init: bool,
    pub parameters: Vec<Parameter>,
    pub kernarg_bytes: usize,
    pub max_flat_workgroup_size: usize,
    pub descriptor: Descriptor,
}

pub struct Parameter {
    pub offset: usize,
    pub size: usize,
    pub value_kind: String,
}

pub struct Descriptor {
    pub address: u64,
    pub entry: u64,
    pub lanes: usize,
    pub registers: Registers,
    pub lds_bytes: usize,
    /// What HIP gives each thread.
    pub stack_bytes: usize,
    /// The initial MODE register.
    pub mode: u32,
    pub user_sgpr_count: usize,
    /// The `ENABLE_SGPR_*` bits, in the order of the user SGPRs that they ask for.
    pub user_sgprs: [bool; 7],
    /// Which dwords of the kernel's arguments follow the other user SGPRs.
    pub kernarg_preload: std::ops::Range<usize>,
    pub workgroup_ids: [bool; 3],
    pub workgroup_info: bool,
    pub workitem_dimensions: usize,
    pub has_private_segment: bool,
}

pub fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    let (_, value) = map.as_map()?.iter().find(|(key, _)| key.as_str() == Some(name))?;
    Some(value)
}

fn number(map: &Value, name: &str) -> Result<usize> {
    let number = field(map, name).and_then(Value::as_u64);
    Ok(number.ok_or_else(|| format!("the metadata lacks `{name}`"))? as usize)
}

fn string(map: &Value, name: &str) -> Result<String> {
    let string = field(map, name).and_then(Value::as_str);
    Ok(string.ok_or_else(|| format!("the metadata lacks `{name}`"))?.to_owned())
}

impl Kernel {
    pub fn new(metadata: &Value, descriptor: Descriptor) -> Result<Self> {
        let name = string(metadata, ".name")?;
        let mut parameters = Vec::new();
        for argument in field(metadata, ".args").and_then(Value::as_array).into_iter().flatten() {
            parameters.push(Parameter {
                offset: number(argument, ".offset")?,
                size: number(argument, ".size")?,
                value_kind: string(argument, ".value_kind")?,
            });
        }
        // Runtimes take some of these from the metadata and some from the descriptor.
        let has_dynamic_stack = field(metadata, ".uses_dynamic_stack").and_then(Value::as_bool) == Some(true);
        let stack_bytes = stack_bytes(number(metadata, ".private_segment_fixed_size")?, has_dynamic_stack);
        for (what, in_metadata, in_descriptor) in [
            ("stack size", stack_bytes, descriptor.stack_bytes),
            ("LDS size", number(metadata, ".group_segment_fixed_size")?, descriptor.lds_bytes),
            ("wavefront size", number(metadata, ".wavefront_size")?, descriptor.lanes),
        ] {
            if in_metadata != in_descriptor {
                return Err(format!(
                    "the {what} of `{name}` is {in_metadata} in the metadata, but {in_descriptor} in the descriptor"
                ));
            }
        }
        Ok(Self {
            name,
            is_init: field(metadata, ".kind").and_then(Value::as_str) == Some("init"),
            parameters,
            kernarg_bytes: number(metadata, ".kernarg_segment_size")?,
            max_flat_workgroup_size: number(metadata, ".max_flat_workgroup_size")?,
            descriptor,
        })
    }
}

fn stack_bytes(fixed: usize, is_dynamic: bool) -> usize {
    fixed.next_multiple_of(4).max(if is_dynamic { DYNAMIC_STACK_BYTES } else { 0 })
}

impl Descriptor {
    pub fn new(gpu: Gpu, address: u64, bytes: &[u8; 64]) -> Result<Self> {
        let read = |at: usize, size: usize| from_le_bytes(&bytes[at..at + size]);
        let [rsrc3, rsrc1, rsrc2, properties] = [44, 48, 52, 56].map(|at| read(at, 4));
        let count = |word, first, width| bit_field(word, first, width) as usize;
        let flag = |word, bit| bit_field(word, bit, 1) == 1;

        let lanes = if flag(properties, 10) { 32 } else { 64 };
        let user_sgprs: [bool; 7] = std::array::from_fn(|bit| flag(properties, bit as u32));
        let vgpr_blocks = count(rsrc1, 0, 6) + 1;
        let registers = if gpu == Gpu::Gfx11 {
            Registers { sgprs: 106, vgprs: vgpr_blocks * if lanes == 32 { 8 } else { 4 }, agprs: 0 }
        } else {
            let (total, accum_offset) = (vgpr_blocks * 8, (count(rsrc3, 0, 6) + 1) * 4);
            if accum_offset > total {
                return Err(format!("accum_offset is {accum_offset}, but there are only {total} VGPRs"));
            }
            // On gfx90a they are ordinary registers until the code sets FLAT_SCRATCH up.
            let reserved = if gpu == Gpu::Gfx942 { SPECIAL_SGPRS } else { 0 };
            Registers {
                sgprs: (count(rsrc1, 6, 4) + 1) * 8 - reserved,
                vgprs: accum_offset,
                agprs: total - accum_offset,
            }
        };
        let entry = address.wrapping_add(read(16, 8));
        if entry % 256 != 0 {
            return Err("a kernel's entry is not aligned to 256 bytes".into());
        }
        let (float_mode, dx10_clamp, ieee) = (count(rsrc1, 12, 8), count(rsrc1, 21, 1), count(rsrc1, 23, 1));
        let preload_start = count(properties, 23, 9);
        Ok(Self {
            address,
            entry,
            lanes,
            registers,
            lds_bytes: read(0, 4) as usize,
            stack_bytes: stack_bytes(read(4, 4) as usize, flag(properties, 11)),
            mode: (float_mode | dx10_clamp << 8 | ieee << 9) as u32,
            user_sgpr_count: count(rsrc2, 1, 5),
            user_sgprs,
            kernarg_preload: preload_start..preload_start + count(properties, 16, 7),
            workgroup_ids: [7, 8, 9].map(|bit| flag(rsrc2, bit)),
            workgroup_info: flag(rsrc2, 10),
            workitem_dimensions: count(rsrc2, 11, 2) + 1,
            has_private_segment: flag(rsrc2, 0),
        })
    }
}
