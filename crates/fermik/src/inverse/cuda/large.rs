//! Launches the stages of large.cuh: many blocks a matrix.

use std::ffi::CStr;
use std::ops::Range;

use super::layout::{TILE, Types};
use super::{Batch, sources};
use crate::device::cuda::{Launch, Program, Queue, WARP};
use crate::device::dense::pieces;
use crate::{GpuInfo, Result};

/// The widest panel. A warp of the update keeps this much of U in its registers.
const MAX_STRIPS: usize = 8;
/// Tiles that a warp updates at once, unless shared memory is too small.
const CHUNK_TILES: usize = 4;
const UPDATE_THREADS: usize = 128;
/// The threads of a block in the stages that work by bands of rows.
const BAND_THREADS: usize = 128;
/// The threads of a multiprocessor, when each has the 128 registers that a panel needs.
const RESIDENT_THREADS: usize = 512;
/// How much of a strip a thread can hold without spilling registers.
const REGISTER_BYTES: usize = 384;
/// Blocks for each multiprocessor in a stage that mostly finds nothing to do.
const LOOKOUT_BLOCKS: usize = 4;
/// Blocks of the update that fill a multiprocessor, and the fewest rows that are worth a block of their own.
const UPDATE_BLOCKS: usize = 2;
const LEAST_SLICE: usize = 96;
/// The most scratch memory to take, unless one matrix needs more.
const SCRATCH_BYTES: usize = 1 << 30;
/// Items lie at multiples of this in the scratch memory.
const ALIGNMENT: usize = 256;

/// The parameter of every stage. It is `Stage` in large.cuh, which explains it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Stage {
    batch: Batch,
    any_doubtful: *mut i32,
    scratch: *mut u8,
    item_bytes: usize,
    notes_offset: usize,
    parts: u32,
    begin: u32,
    end: u32,
    slices: u32,
    kept: *mut u8,
}

impl Stage {
    /// Queues a kernel that has `parts` tasks for each item.
    ///
    /// # Safety
    /// The stage must be valid for the program.
    unsafe fn launch(
        self,
        queue: &Queue,
        program: &Program,
        kernel: &'static CStr,
        parts: usize,
        threads: usize,
        shared: usize,
    ) -> Result<()> {
        let tasks = self.batch.count as usize * parts;
        let blocks = if self.batch.careful && parts > 1 { tasks.min(lookouts(queue)) } else { tasks };
        // SAFETY: the caller's promise.
        unsafe {
            queue.launch_early(
                Launch { program, kernel, blocks, threads, shared },
                &Self { parts: parts as u32, ..self },
            )
        }
    }
}

pub(super) struct Large {
    types: Types,
    n: usize,
    pivot_threads: usize,
    chunk_tiles: usize,
}

impl Large {
    pub fn new(gpu: &GpuInfo, types: Types, n: usize) -> Self {
        let pivot_threads = n.div_ceil(n.div_ceil(RESIDENT_THREADS)).next_multiple_of(2 * WARP);
        let mut plan = Self { types, n, pivot_threads, chunk_tiles: CHUNK_TILES };
        if 2 * plan.update_shared(MAX_STRIPS) > gpu.shared_memory {
            plan.chunk_tiles /= 2;
        }
        plan
    }

    /// The size of the two `Chunk`s of large_update.cu, for a panel of this many strips.
    fn update_shared(&self, strips: usize) -> usize {
        2 * ((strips + UPDATE_THREADS / WARP) * self.types.strip_bytes(self.chunk_tiles)
            + WARP * size_of::<i32>())
    }

    fn program(&self, name: &'static str, sources: &'static [&'static str]) -> Program {
        self.types
            .program(name, sources)
            .flag("SPILLS", false)
            .number("MAX_STRIPS", MAX_STRIPS)
            .number("CHUNK_TILES", self.chunk_tiles)
    }

    fn band_program(&self) -> Program {
        let sources = sources!("strips.cuh", "scaling.cuh", "item.cuh", "large.cuh", "large.cu");
        self.program("inverse/large", sources).number("BAND_THREADS", BAND_THREADS)
    }

    fn panel_program(&self) -> Program {
        let sources = sources!(
            "eliminate.cuh",
            "strips.cuh",
            "panel.cuh",
            "scaling.cuh",
            "item.cuh",
            "large.cuh",
            "large_panel.cu"
        );
        let rows = self.n.div_ceil(self.pivot_threads);
        let fitting = REGISTER_BYTES / (rows * self.types.per_unit * self.types.work_bytes);
        self.program("inverse/panel", sources)
            .number("PIVOT_UNITS", 1 << fitting.clamp(1, TILE).ilog2())
            .number("PIVOT_THREADS", self.pivot_threads)
            .number("PIVOT_ROWS", rows)
            .number("RESIDENT_THREADS", RESIDENT_THREADS)
    }

    fn update_program(&self, strips: usize) -> Program {
        let sources = sources!("strips.cuh", "scaling.cuh", "item.cuh", "large.cuh", "large_update.cu");
        self.program("inverse/update", sources)
            .number("PANEL_STRIPS", strips)
            .number("UPDATE_THREADS", UPDATE_THREADS)
    }

    pub fn programs(&self) -> Vec<Program> {
        let mut updates: Vec<_> = self.panels().map(|panel| self.update_program(panel.len())).collect();
        updates.dedup();
        [vec![self.band_program(), self.panel_program()], updates].concat()
    }

    /// The strips of each panel: as few panels as can be, with the wider ones first.
    fn panels(&self) -> impl Iterator<Item = Range<usize>> {
        pieces(self.types.strips(self.n), MAX_STRIPS)
    }

    /// Where an item's notes start in its scratch memory, and where that ends.
    fn offsets(&self) -> [usize; 2] {
        let Self { types, n, .. } = *self;
        let tiles = n.div_ceil(TILE).next_multiple_of(self.chunk_tiles);
        let notes =
            types.matrix_bytes(n) + MAX_STRIPS * types.strip_bytes(MAX_STRIPS * types.per_unit + tiles);
        [notes, (notes + types.notes_bytes(n)).next_multiple_of(ALIGNMENT)]
    }

    /// The blocks that share the rows of a strip, so that the updates of a few matrices fill the GPU.
    fn slices(&self, gpu: &GpuInfo, count: usize) -> usize {
        let blocks = count * self.types.strips(self.n).div_ceil(UPDATE_THREADS / WARP);
        (UPDATE_BLOCKS * gpu.multiprocessors / blocks).min(self.n / LEAST_SLICE).max(1)
    }

    pub fn max_items(&self) -> usize {
        (SCRATCH_BYTES / self.offsets()[1]).max(1)
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers. A careful pass must
    /// directly follow the first.
    pub unsafe fn run(&self, queue: &mut Queue, batch: Batch) -> Result<()> {
        let (count, [notes_offset, item_bytes]) = (batch.count as usize, self.offsets());
        let slices = self.slices(queue.info(), count);
        let kept_bytes = self.types.strips(self.n) * self.types.strip_bytes(MAX_STRIPS * self.types.per_unit);
        let bytes = count * (item_bytes + if slices > 1 { kept_bytes } else { 0 });
        let memory = queue.scratch.reserve::<u8>(ALIGNMENT + bytes)?;
        let (any_doubtful, scratch) = (memory.cast(), memory.wrapping_add(ALIGNMENT));
        let slices = if batch.careful { 1 } else { slices };
        let (slices, kept) = (slices as u32, scratch.wrapping_add(count * item_bytes));
        let stage = Stage {
            batch,
            any_doubtful,
            scratch,
            item_bytes,
            notes_offset,
            parts: 1,
            begin: 0,
            end: 0,
            slices,
            kept,
        };
        let (bands, program) = (self.n.div_ceil(TILE), self.band_program());
        let band_groups = bands.div_ceil(BAND_THREADS / WARP);
        let by_bands = |kernel, parts| {
            // SAFETY: the caller's promise, and the scratch memory has the size that the kernels assume.
            unsafe { stage.launch(queue, &program, kernel, parts, BAND_THREADS, 0) }
        };
        if batch.careful {
            by_bands(c"find_scalings", 1)?;
        }
        by_bands(c"load_matrices", band_groups)?;
        // SAFETY: as above.
        unsafe { self.eliminate(queue, stage)? };
        if batch.inverts() {
            by_bands(c"check_inverses", band_groups.min(lookouts(queue).div_ceil(count)))?;
        }
        by_bands(c"store_inverses", if batch.has_output { bands } else { 1 })
    }

    /// # Safety
    /// The stage must be valid, and its matrices loaded.
    unsafe fn eliminate(&self, queue: &Queue, stage: Stage) -> Result<()> {
        let panel_program = self.panel_program();
        self.panels().try_for_each(|panel| {
            let stage = Stage { begin: panel.start as u32, end: panel.end as u32, ..stage };
            let updated = self.types.strips(self.n) - if stage.batch.inverts() { 0 } else { panel.end };
            let (parts, shared) = (updated.div_ceil(UPDATE_THREADS / WARP), self.update_shared(panel.len()));
            let update_program = self.update_program(panel.len());
            // SAFETY: the caller's promise.
            unsafe {
                stage.launch(queue, &panel_program, c"eliminate_panel", 1, self.pivot_threads, 0)?;
                if stage.slices > 1 {
                    stage.launch(queue, &update_program, c"keep_pivot_rows", parts, UPDATE_THREADS, 0)?;
                }
                stage.launch(
                    queue,
                    &update_program,
                    c"update_strips",
                    parts * stage.slices as usize,
                    UPDATE_THREADS,
                    shared,
                )
            }
        })
    }
}

/// The blocks for a stage that mostly finds nothing to do.
fn lookouts(queue: &Queue) -> usize {
    LOOKOUT_BLOCKS * queue.info().multiprocessors
}
