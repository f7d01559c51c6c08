//! Launches medium.cu: a block a matrix.

use super::layout::{TILE, Types};
use super::{Batch, sources};
use crate::device::cuda::{Launch, Program, Queue, WARP};
use crate::{GpuInfo, Result};

/// Tiles that a warp updates at once.
const CHUNK_TILES: usize = 2;
/// Room for the kernel's static shared memory.
const STATIC_BYTES: usize = 5 << 10;
/// The threads of a multiprocessor, when each has the 128 registers that the kernel needs.
const RESIDENT_THREADS: usize = 512;

pub(super) struct Medium {
    pub program: Program,
    threads: usize,
    shared: usize,
    /// The blocks that the GPU runs at once.
    resident: usize,
}

impl Medium {
    /// The plan, if a matrix of this order fits in shared memory.
    pub fn new(gpu: &GpuInfo, types: Types, n: usize) -> Option<Self> {
        // The matrix, and one strip of multipliers.
        let strip_bytes = types.strip_bytes(n.div_ceil(TILE).next_multiple_of(CHUNK_TILES));
        let shared = (types.strips(n) + 1) * strip_bytes + types.notes_bytes(n);
        let fitting = gpu.shared_memory / (shared + STATIC_BYTES);
        if fitting == 0 {
            return None;
        }
        let pivot_rows = 1;
        let pivot_threads = n.div_ceil(pivot_rows).max(1).next_multiple_of(WARP);
        let threads = (types.strips(n) * WARP).min(RESIDENT_THREADS).max(pivot_threads);
        let program = types
            .program(
                "inverse/medium",
                sources!("eliminate.cuh", "strips.cuh", "panel.cuh", "scaling.cuh", "item.cuh", "medium.cu"),
            )
            .number("PIVOT_THREADS", pivot_threads)
            .number("PIVOT_ROWS", pivot_rows)
            .number("PIVOT_UNITS", TILE)
            .number("CHUNK_TILES", CHUNK_TILES)
            .number("MAX_THREADS", RESIDENT_THREADS);
        let resident = gpu.multiprocessors * fitting.min(RESIDENT_THREADS / threads);
        Some(Self { program, threads, shared, resident })
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers.
    pub unsafe fn run(&self, queue: &Queue, batch: Batch) -> Result<()> {
        let (&Self { threads, shared, resident, .. }, count) = (self, batch.count as usize);
        let blocks = if batch.careful { count.min(resident).max(count.div_ceil(WARP)) } else { count };
        let launch = Launch { program: &self.program, kernel: c"invert_medium", blocks, threads, shared };
        // SAFETY: the caller's promise.
        unsafe { queue.launch(launch, &batch) }
    }
}
