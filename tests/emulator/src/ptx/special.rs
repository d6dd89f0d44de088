//! The special registers. Each block is a cluster of its own, on the GPU's only multiprocessor.

use crate::Launch;

pub const WARP_SIZE: usize = 32;

/// Where a thread is in its launch.
#[derive(Clone, Copy)]
pub struct Position<'l> {
    pub launch: &'l Launch,
    /// Both count along x first, then y, then z.
    pub block: u64,
    pub thread: u64,
    /// The shared-space address of the memory whose size is given at launch.
    pub dynamic_shared: u64,
}

/// It also gets the number of instructions that the thread has run.
pub type SpecialRegister = Box<dyn Fn(&Position, u64) -> u64>;

pub fn volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().map(u64::from).product()
}

fn coordinate(index: u64, extents: [u32; 3], axis: usize) -> u64 {
    let stride: u64 = extents[..axis].iter().map(|&extent| u64::from(extent)).product();
    index / stride % u64::from(extents[axis])
}

impl Position<'_> {
    fn lane(&self) -> u64 {
        self.thread % WARP_SIZE as u64
    }
}

pub fn named(name: &str) -> Option<SpecialRegister> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&one| one == axis)?;
        let read: fn(&Position, usize) -> u64 = match vector {
            "%tid" => |at, axis| coordinate(at.thread, at.launch.block, axis),
            "%ntid" => |at, axis| at.launch.block[axis].into(),
            "%ctaid" | "%clusterid" => |at, axis| coordinate(at.block, at.launch.grid, axis),
            "%nctaid" | "%nclusterid" => |at, axis| at.launch.grid[axis].into(),
            "%cluster_ctaid" => |_, _| 0,
            "%cluster_nctaid" => |_, _| 1,
            _ => return None,
        };
        return Some(Box::new(move |at, _| read(at, axis)));
    }
    let read: fn(&Position, u64) -> u64 = match name {
        "WARP_SZ" => |_, _| WARP_SIZE as u64,
        "%laneid" => |at, _| at.lane(),
        "%warpid" => |at, _| at.thread / WARP_SIZE as u64,
        "%nwarpid" => |_, _| 64,
        "%lanemask_eq" => |at, _| 1 << at.lane(),
        "%lanemask_lt" => |at, _| (1 << at.lane()) - 1,
        "%lanemask_le" => |at, _| (2 << at.lane()) - 1,
        "%lanemask_ge" => |at, _| (1 << WARP_SIZE) - (1 << at.lane()),
        "%lanemask_gt" => |at, _| (1 << WARP_SIZE) - (2 << at.lane()),
        "%smid" | "%cluster_ctarank" | "%is_explicit_cluster" => |_, _| 0,
        "%nsmid" | "%gridid" | "%cluster_nctarank" => |_, _| 1,
        "%dynamic_smem_size" => |at, _| at.launch.dynamic_shared_bytes.into(),
        "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => |_, steps| steps,
        "%clock_hi" | "%globaltimer_hi" => |_, steps| steps >> 32,
        _ => return None,
    };
    Some(Box::new(read))
}
