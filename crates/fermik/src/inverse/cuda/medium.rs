//! Launches medium.cu: a block a matrix.

use super::layout::{TILE, Types};
use super::{Batch, sources};
use crate::device::cuda::{Launch, Program, Queue, WARP};
use crate::{GpuInfo, Result};

/// From this many tiles on, a warp updates four at once if that wastes none, and otherwise two.
const MANY_TILES: usize = 16;
/// Room for the kernel's static shared memory, and for what the driver reserves.
const STATIC_BYTES: usize = 3584;
/// The threads of a multiprocessor, when each has the 128 registers that the kernel would like.
const RESIDENT_THREADS: usize = 512;
/// Blocks of up to this many threads gain by giving up some registers for more company.
const FEW_THREADS: usize = 128;

/// The kernel's parameter. It is `Arguments` in medium.cu.
#[repr(C)]
struct Arguments {
    batch: Batch,
    spilled: *mut u8,
    near_count: u32,
}

pub(super) struct Medium {
    pub program: Program,
    threads: usize,
    shared: usize,
    /// The strips that lie in shared memory, and the size of the others.
    near_count: usize,
    spilled_bytes: usize,
    /// The blocks that the GPU runs at once.
    resident: usize,
}

impl Medium {
    /// The plan, if enough of a matrix of this order fits in shared memory.
    pub fn new(gpu: &GpuInfo, types: Types, n: usize) -> Option<Self> {
        let (strips, tiles) = (types.strips(n), n.div_ceil(TILE).max(1));
        let strip_bytes = types.strip_bytes(tiles);
        let chunk_tiles = if tiles >= MANY_TILES && tiles % 4 == 0 { 4 } else { 2 };
        let other_bytes = types.strip_bytes(tiles.next_multiple_of(chunk_tiles)) + types.notes_bytes(n);
        let pivot_threads = n.max(1).next_multiple_of(WARP);
        let threads = (strips * WARP).min(RESIDENT_THREADS).max(pivot_threads);
        let max_threads = RESIDENT_THREADS + if threads <= FEW_THREADS { FEW_THREADS } else { 0 };
        // Blocks that share a multiprocessor hide each other's search for pivots, which is worth
        // spilling up to half of the strips.
        let near_count = |blocks: usize| {
            strips.min((gpu.shared_memory / blocks).saturating_sub(other_bytes + STATIC_BYTES) / strip_bytes)
        };
        let blocks =
            (2..=max_threads / threads).rfind(|&blocks| 2 * near_count(blocks) >= strips).unwrap_or(1);
        let near_count = near_count(blocks);
        let (shared, spilled_bytes) =
            (near_count * strip_bytes + other_bytes, (strips - near_count) * strip_bytes);
        // A multiprocessor's share of the L2 cache is about as large as its shared memory.
        if spilled_bytes > gpu.shared_memory {
            return None;
        }
        let sources =
            sources!("eliminate.cuh", "strips.cuh", "panel.cuh", "scaling.cuh", "item.cuh", "medium.cu");
        let program = types
            .program("inverse/medium", sources)
            .number("PIVOT_THREADS", pivot_threads)
            .number("PIVOT_ROWS", 1)
            .number("PIVOT_UNITS", TILE)
            .number("CHUNK_TILES", chunk_tiles)
            .number("MAX_THREADS", max_threads)
            .flag("SPILLS", spilled_bytes > 0);
        Some(Self {
            program,
            threads,
            shared,
            near_count,
            spilled_bytes,
            resident: gpu.multiprocessors * blocks,
        })
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers.
    pub unsafe fn run(&self, queue: &mut Queue, batch: Batch) -> Result<()> {
        let (&Self { threads, shared, spilled_bytes, .. }, count) = (self, batch.count as usize);
        let blocks = if batch.careful || spilled_bytes > 0 { count.min(self.resident) } else { count };
        let spilled = queue.scratch.reserve(blocks * spilled_bytes)?;
        let launch = Launch { program: &self.program, kernel: c"invert_medium", blocks, threads, shared };
        // SAFETY: the caller's promise, and each block has its scratch memory.
        unsafe {
            queue.launch_early(launch, &Arguments { batch, spilled, near_count: self.near_count as u32 })
        }
    }
}
