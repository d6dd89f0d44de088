//! Launches a kernel: its arguments, the first state of each wave, and the order in which waves run.

use super::kernel::Kernel;
use super::memory::{Global, Memory, SCRATCH_BASE, garbage_bytes};
use super::number::{from_le_bytes, ones};
use super::program::Program;
use super::wave::{EXEC, Place, Status, Wave};
use super::{Gpu, Result};
use crate::{Argument, Launch};
use fastrand::Rng;

const MOST_LDS_BYTES: usize = 64 << 10;
/// A workgroup that runs more instructions than this is taken to be stuck.
const MOST_INSTRUCTIONS: usize = 200_000_000;

struct Dispatch<'a> {
    program: &'a Program,
    kernel: &'a Kernel,
    launch: &'a Launch,
    user_sgprs: Vec<u32>,
}

pub fn run(
    program: &Program,
    kernel: &Kernel,
    launch: &Launch,
    arguments: &mut [Argument],
    global: &mut Global,
) -> Result<()> {
    let (threads, most) = (volume(launch.block), kernel.max_flat_workgroup_size);
    if threads == 0 || threads > most {
        return Err(format!("a block has {threads} threads, but the kernel takes 1 to {most}"));
    }
    let lds_bytes = kernel.descriptor.lds_bytes + launch.dynamic_shared_bytes as usize;
    if lds_bytes > MOST_LDS_BYTES {
        return Err(format!("the launch needs {lds_bytes} bytes of LDS, but the GPU has {MOST_LDS_BYTES}"));
    }
    let mut values = Vec::new();
    for argument in arguments.iter() {
        values.push(match argument {
            Argument::Value(bytes) => bytes.to_vec(),
            Argument::Buffer(bytes) => global.allocate(bytes, true).to_le_bytes().to_vec(),
        });
    }
    let kernarg = kernarg_segment(kernel, launch, &values)?;
    let user_sgprs = user_sgprs(kernel, launch, lds_bytes, &kernarg, global)?;
    let dispatch = Dispatch { program, kernel, launch, user_sgprs };

    let mut random = Rng::with_seed(launch.seed);
    let mut workgroups: Vec<_> = (0..volume(launch.grid)).collect();
    random.shuffle(&mut workgroups);
    for workgroup in workgroups {
        let mut memory = Memory { global, lds: garbage_bytes(lds_bytes) };
        dispatch.run_workgroup(coordinates(workgroup, launch.grid), &mut memory, &mut random)?;
    }
    for (argument, value) in arguments.iter_mut().zip(&values) {
        if let Argument::Buffer(bytes) = argument {
            bytes.copy_from_slice(global.bytes(from_le_bytes(value), bytes.len(), true)?);
        }
    }
    Ok(())
}

fn volume(shape: [u32; 3]) -> usize {
    shape.iter().map(|&length| length as usize).product()
}

fn coordinates(index: usize, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let index = index as u32;
    [index % width, index / width % height, index / width / height]
}

fn dimensions(launch: &Launch) -> u32 {
    (1..3).rfind(|&axis| launch.grid[axis] * launch.block[axis] > 1).map_or(1, |axis| axis as u32 + 1)
}

fn hidden_argument(kind: &str, launch: &Launch) -> Result<u64> {
    let (name, axis) = match kind.rsplit_once('_') {
        Some((name, "x")) => (name, 0),
        Some((name, "y")) => (name, 1),
        Some((name, "z")) => (name, 2),
        _ => (kind, 0),
    };
    Ok(match name {
        "block_count" => launch.grid[axis].into(),
        "group_size" => launch.block[axis].into(),
        "grid_dims" => dimensions(launch).into(),
        "dynamic_lds_size" => launch.dynamic_shared_bytes.into(),
        "remainder" | "global_offset" | "none" => 0,
        // The runtime's services are absent, so a kernel that uses one stops at a null pointer.
        "printf_buffer" | "hostcall_buffer" | "heap_v1" | "default_queue" | "completion_action"
        | "multigrid_sync_arg" | "queue_ptr" => 0,
        _ => return Err(format!("unknown argument hidden_{kind}")),
    })
}

fn kernarg_segment(kernel: &Kernel, launch: &Launch, values: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut segment = garbage_bytes(kernel.kernarg_bytes.next_multiple_of(16));
    let mut explicit = 0;
    for parameter in &kernel.parameters {
        let range = parameter.offset..parameter.offset + parameter.size;
        let place = segment.get_mut(range).ok_or("an argument lies outside the kernarg segment")?;
        if let Some(kind) = parameter.value_kind.strip_prefix("hidden_") {
            place.copy_from_slice(&hidden_argument(kind, launch)?.to_le_bytes()[..parameter.size]);
            continue;
        }
        if !["by_value", "global_buffer"].contains(&parameter.value_kind.as_str()) {
            return Err(format!("unknown kind of argument {}", parameter.value_kind));
        }
        if let Some(value) = values.get(explicit) {
            if value.len() != parameter.size {
                let (given, declared) = (value.len(), parameter.size);
                return Err(format!(
                    "argument {explicit} has {given} bytes, but the kernel declares {declared}"
                ));
            }
            place.copy_from_slice(value);
        }
        explicit += 1;
    }
    if explicit != values.len() {
        return Err(format!("{} arguments are given, but the kernel declares {explicit}", values.len()));
    }
    Ok(segment)
}

fn dwords(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// An `hsa_kernel_dispatch_packet_t`.
fn dispatch_packet(kernel: &Kernel, launch: &Launch, lds_bytes: usize, kernarg_address: u64) -> Vec<u8> {
    const KERNEL_DISPATCH: u32 = 2;
    let [x, y, z] = launch.block;
    let mut packet = vec![KERNEL_DISPATCH | dimensions(launch) << 16, x | y << 16, z];
    packet.extend((0..3).map(|axis| launch.grid[axis] * launch.block[axis]));
    packet.extend([kernel.descriptor.stack_bytes as u32, lds_bytes as u32]);
    packet.extend([kernel.descriptor.address, kernarg_address, 0, 0].into_iter().flat_map(dwords));
    packet.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn user_sgprs(
    kernel: &Kernel,
    launch: &Launch,
    lds_bytes: usize,
    kernarg: &[u8],
    global: &mut Global,
) -> Result<Vec<u32>> {
    let descriptor = &kernel.descriptor;
    let kernarg_address = global.allocate(kernarg, false);
    let packet_address = global.allocate(&dispatch_packet(kernel, launch, lds_bytes, kernarg_address), false);
    let (queue_address, dispatch_id) = (0, 0);
    let [scratch_low, scratch_high] = dwords(SCRATCH_BASE);
    let swizzle_enable = 1 << 31;
    let choices: [&[u32]; 7] = [
        &[scratch_low, scratch_high | swizzle_enable, u32::MAX, 0],
        &dwords(packet_address),
        &dwords(queue_address),
        &dwords(kernarg_address),
        &dwords(dispatch_id),
        &[scratch_low, scratch_high],
        &[descriptor.stack_bytes as u32],
    ];
    let mut sgprs = Vec::new();
    for (values, is_enabled) in choices.into_iter().zip(descriptor.user_sgprs) {
        if is_enabled {
            sgprs.extend(values);
        }
    }
    for dword in descriptor.kernarg_preload.clone() {
        let bytes =
            kernarg.get(4 * dword..4 * dword + 4).ok_or("the preload overruns the kernarg segment")?;
        sgprs.push(from_le_bytes(bytes) as u32);
    }
    if sgprs.len() > descriptor.user_sgpr_count {
        return Err(format!("{} user SGPRs are enabled, more than USER_SGPR_COUNT", sgprs.len()));
    }
    Ok(sgprs)
}

impl Dispatch<'_> {
    fn start_wave(&self, workgroup: [u32; 3], number: usize, count: usize) -> Result<Wave> {
        let descriptor = &self.kernel.descriptor;
        let scratch_offset = (number as u32 + 1) << 24;
        let mut wave = Wave::new(descriptor, SCRATCH_BASE + u64::from(scratch_offset))?;

        let mut system_sgprs = Vec::new();
        for (id, is_enabled) in workgroup.into_iter().zip(descriptor.workgroup_ids) {
            if is_enabled {
                system_sgprs.push(id);
            }
        }
        if descriptor.workgroup_info {
            system_sgprs.push(u32::from(number == 0) << 31 | count as u32);
        }
        // Later GPUs have architected flat scratch, which the hardware sets up.
        if descriptor.has_private_segment && self.program.target.gpu == Gpu::Gfx90a {
            system_sgprs.push(scratch_offset);
        }
        wave.sgprs[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        wave.sgprs[descriptor.user_sgpr_count..][..system_sgprs.len()].copy_from_slice(&system_sgprs);

        let first_thread = number * wave.lanes;
        let active = wave.lanes.min(volume(self.launch.block) - first_thread);
        wave.set_scalar(Place::SgprPair(EXEC), ones(active as u32));
        for (lane, ids) in wave.vgprs[0][..active].iter_mut().enumerate() {
            let [x, y, z] = coordinates(first_thread + lane, self.launch.block);
            let enabled = ones(10 * descriptor.workitem_dimensions as u32) as u32;
            *ids = (x | y << 10 | z << 20) & enabled;
        }
        Ok(wave)
    }

    fn run_workgroup(&self, workgroup: [u32; 3], memory: &mut Memory, random: &mut Rng) -> Result<()> {
        let count = volume(self.launch.block).div_ceil(self.kernel.descriptor.lanes);
        let waves = (0..count).map(|number| self.start_wave(workgroup, number, count));
        let mut waves = waves.collect::<Result<Vec<_>>>()?;
        let mut running: Vec<_> = (0..count).collect();
        let (mut executed, mut hints) = (0, vec![0; count]);
        while !running.is_empty() {
            // Short turns interleave the waves finely, and long ones let one get far ahead.
            let (choice, turn) = (random.usize(..running.len()), 1 << random.u8(..12));
            let number = running[choice];
            let wave = &mut waves[number];
            for _ in 0..turn {
                self.program.step(wave, memory, &mut hints[number])?;
                executed += 1;
                memory.global.counts.instructions += 1;
                if wave.status != Status::Running {
                    running.swap_remove(choice);
                    break;
                }
            }
            if executed > MOST_INSTRUCTIONS {
                return Err(format!("a wave does not end; it is at {}", self.program.describe(wave.pc)));
            }
            if running.is_empty() {
                running = self.release_barrier(&mut waves)?;
            }
        }
        Ok(())
    }

    /// Returns the waves that go on. The hardware only counts arrivals, but waves that meet at
    /// different barriers show that one was duplicated.
    fn release_barrier(&self, waves: &mut [Wave]) -> Result<Vec<usize>> {
        let waiting: Vec<_> =
            (0..waves.len()).filter(|&wave| waves[wave].status == Status::AtBarrier).collect();
        for &wave in &waiting {
            let (one, other) = (waves[waiting[0]].pc, waves[wave].pc);
            if one != other {
                let [one, other] = [one, other].map(|pc| self.program.describe(pc - 4));
                return Err(format!("waves wait at different barriers: at {one}, and at {other}"));
            }
            waves[wave].status = Status::Running;
        }
        Ok(waiting)
    }
}
