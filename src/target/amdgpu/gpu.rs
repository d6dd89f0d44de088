//! Facts about each AMD GPU, from LLVM's AMDGPUUsage.

use crate::input::elf::ElfObject;
use crate::llvm::MachineSpec;

/// The GPUs by their `EF_AMDGPU_MACH` numbers, from 0x20, without `gfx`. `?` is a number not in use.
const MACHINES: &str = "600 601 700 701 702 703 704 ? 801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 ? 1201 950 \
    1310 9-generic 10-1-generic 10-3-generic 11-generic 1152 ? 1154 1153 12-generic 1251 12-5-generic \
    1172 1170 1171 9-4-generic ? ? 11-7-generic 13-generic";
const FIRST_MACHINE: u32 = 0x20;

/// What an object was compiled for, such as `gfx90a:xnack+`.
pub fn target_id(object: &ElfObject) -> Option<String> {
    let flags = object.elf.header.e_flags;
    let name = MACHINES.split(' ').nth((flags & 0xff).checked_sub(FIRST_MACHINE)? as usize);
    let Some(name) = name.filter(|&name| name != "?") else {
        // A GPU that is newer than the table.
        let target = object.notes.first()?["amdhsa.target"].as_str()?;
        return Some(target[target.find("gfx")?..].to_owned());
    };
    let mut id = format!("gfx{name}");
    for (feature, first_bit) in [("sramecc", 10), ("xnack", 8)] {
        match flags >> first_bit & 3 {
            2 => id += &format!(":{feature}-"),
            3 => id += &format!(":{feature}+"),
            _ => {}
        }
    }
    Some(id)
}

/// Splits a target ID into a CPU and features.
pub fn split_target_id(id: &str) -> (&str, Vec<String>) {
    let mut parts = id.split(':');
    let cpu = parts.next().unwrap_or(id);
    let feature = |part: &str| match part.strip_suffix('-') {
        Some(name) => format!("-{name}"),
        None => format!("+{}", part.trim_end_matches('+')),
    };
    (cpu, parts.map(feature).collect())
}

fn isa_version(cpu: &str) -> Option<u64> {
    let name = cpu.strip_prefix("gfx")?;
    let (major, minor, stepping) = match name.strip_suffix("-generic") {
        Some(family) => {
            family.split_once('-').map_or((family, "0", "0"), |(major, minor)| (major, minor, "0"))
        }
        None => {
            let (major, rest) = name.split_at_checked(name.len().checked_sub(2)?)?;
            let (minor, stepping) = rest.split_at_checked(1)?;
            (major, minor, stepping)
        }
    };
    let digit = |text| u64::from_str_radix(text, 16).ok();
    Some(major.parse::<u64>().ok()? * 1000 + digit(minor)? * 100 + digit(stepping)?)
}

#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// Such as 9010 for gfx90a. The older GPUs also have names such as `tahiti`, for which it is zero.
    pub isa: u64,
    pub wavefront_size: u64,
    /// Whether a workgroup is kept to one half of a workgroup processor.
    is_in_cu_mode: bool,
}

impl Gpu {
    pub fn of(spec: &MachineSpec) -> Self {
        let has = |name: &str| spec.features.iter().any(|feature| feature == name);
        let isa = isa_version(&spec.cpu).unwrap_or(0);
        let wavefront_size = if isa >= 10_000 && !has("+wavefrontsize64") { 32 } else { 64 };
        Self { isa, wavefront_size, is_in_cu_mode: has("+cumode") }
    }

    /// LLVM has no disassembler for GFX6 and GFX7.
    pub fn can_be_disassembled(self) -> bool {
        self.isa >= 8000
    }

    pub fn has_agprs(self) -> bool {
        self.isa == 9008 || self.has_unified_vgprs()
    }

    /// Whether the AGPRs follow the VGPRs in one file, from the descriptor's `accum_offset`.
    pub fn has_unified_vgprs(self) -> bool {
        matches!(self.isa, 9010 | 9400..10_000)
    }

    /// From GFX10, every wave has them all.
    pub fn allocates_sgprs(self) -> bool {
        self.isa < 10_000
    }

    /// Whether the stack pointer always counts one lane's bytes, and not the whole wave's.
    pub fn has_architected_flat_scratch(self) -> bool {
        matches!(self.isa, 9400..10_000 | 11_000..)
    }

    /// The unit in which a descriptor counts VGPRs.
    pub fn vgpr_granule(self) -> u64 {
        match self.isa {
            12_500..13_000 => 16,
            _ if self.has_unified_vgprs() || self.wavefront_size == 32 => 8,
            _ => 4,
        }
    }

    /// The most threads that a workgroup can have, if each takes this many VGPRs.
    pub fn most_threads(self, vgprs: u64) -> u64 {
        let halves = self.wavefront_size / 32;
        let (per_simd, block) = match self.isa {
            _ if self.has_unified_vgprs() => (512, 8),
            ..10_000 => (256, 4),
            11_000 | 11_001 | 11_501 | 12_000 | 12_001 => (1536 / halves, 24 / halves),
            10_000..10_300 => (1024 / halves, 8 / halves),
            _ => (1024 / halves, 16 / halves),
        };
        let simds = if self.is_in_cu_mode && (10_000..12_500).contains(&self.isa) { 2 } else { 4 };
        per_simd / vgprs.max(1).next_multiple_of(block) * simds * self.wavefront_size
    }

    /// The most stack that a thread can have.
    pub fn most_stack_bytes(self) -> u64 {
        let per_wave = match self.isa {
            ..11_000 => 1024 * ((1 << 13) - 1),
            11_000..12_000 => 256 * ((1 << 15) - 1),
            _ => 256 * ((1 << 18) - 1),
        };
        per_wave / self.wavefront_size / 4 * 4
    }
}
