//! The shapes of the walkers' kernels for a size of determinant and a GPU.

use crate::device::cuda::{COMPLEX_SOURCE, Program, RANDOM_SOURCE, REDUCE_SOURCE, WARP};
use crate::orbitals::cuda::Variant;
use crate::walkers::focus::Sizes;
use crate::walkers::state::{ROW_ALIGNMENT, VGL};
use crate::{GpuInfo, Orbitals, orbitals, spline};

const STATE: &str = include_str!("state.cuh");
const WINDOW: &str = include_str!("window.cuh");

/// Registers of a multiprocessor.
const REGISTERS: usize = 1 << 16;
/// Shared memory that a block takes besides its rows.
const SHARED_RESERVE: usize = 6 << 10;
/// Rows that a block of `spread.cu` takes.
pub(super) const TILE_ROWS: usize = 16;

/// The window of step-by-step moves. Its rows pass through memory at every move.
pub(super) const STEP_WINDOW: usize = 8;

/// A program with the shape of its blocks.
pub(super) struct Kernels {
    pub program: Program,
    pub threads: usize,
    pub shared: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub variant: Variant,
    pub electrons: usize,
    pub shared_memory: usize,
}

impl Plan {
    pub fn new(gpu: &GpuInfo, orbitals: &Orbitals) -> Self {
        Self { variant: Variant::of(orbitals), electrons: orbitals.count(), shared_memory: gpu.shared_memory }
    }

    fn width(&self) -> usize {
        (self.electrons * self.variant.kind.parts()).next_multiple_of(ROW_ALIGNMENT)
    }

    fn stored(&self) -> (&'static str, usize) {
        if self.variant.table.element.is_double() {
            ("double", size_of::<f64>())
        } else {
            ("float", size_of::<f32>())
        }
    }

    fn window_bytes(&self, window: usize) -> usize {
        self.width() * (window * size_of::<f64>() + VGL * self.stored().1)
    }

    /// The longest window that lets two blocks share a multiprocessor, or else any that fits.
    pub fn window(&self) -> Option<usize> {
        let fits =
            |window, blocks| blocks * (self.window_bytes(window) + SHARED_RESERVE) <= self.shared_memory;
        // Narrow blocks need many neighbours to hide their waits, and so less shared memory each.
        let longest = if self.variant.threads() > 4 * WARP { 32 } else { 16 };
        let choices = [(longest, 2), (16, 2), (8, 2), (8, 1), (4, 1), (2, 1), (1, 1)];
        choices.into_iter().find(|&(window, blocks)| fits(window, blocks)).map(|(window, _)| window)
    }

    /// The lengths of the nested ranges. Doubling them moves the fewest bytes.
    pub fn range_sizes(&self, window: usize) -> Sizes {
        let mut sizes: Sizes = smallvec::smallvec![window];
        while let Some(&size) = sizes.last().filter(|&&size| 3 * size < self.electrons) {
            sizes.push((2 * size).max(TILE_ROWS));
        }
        sizes
    }

    fn program(&self, name: &'static str, sources: &'static [&'static str]) -> Program {
        Program::new(name, sources)
            .number("ELECTRONS", self.electrons)
            .number("WIDTH", self.width())
            .flag("IS_COMPLEX_WALKER", self.variant.kind.parts() == 2)
            .text("STORED", self.stored().0)
    }

    pub fn moves(&self, window: usize) -> Kernels {
        const SOURCES: &[&str] = &[
            COMPLEX_SOURCE,
            REDUCE_SOURCE,
            RANDOM_SOURCE,
            spline::CUDA_SOURCE,
            orbitals::cuda::SOURCE,
            STATE,
            WINDOW,
            include_str!("moves.cu"),
        ];
        let (threads, shared) = (self.variant.threads(), self.window_bytes(window));
        let registers = if threads > 4 * WARP { 128 } else { 96 } * self.stored().1 / size_of::<f32>();
        let blocks = (self.shared_memory / (shared + SHARED_RESERVE))
            .min(REGISTERS / (threads * registers))
            .clamp(1, 16);
        let program = self.variant.specialise(self.program("moves", SOURCES)).number("WINDOW", window);
        let program = program.flag("PREFETCH", !self.variant.table.is_cached()).number("BLOCKS", blocks);
        Kernels { program, threads, shared }
    }

    /// The kernel that passes on the moves of `sources` electrons.
    pub fn spread(&self, sources: usize) -> Kernels {
        const SOURCES: &[&str] = &[COMPLEX_SOURCE, REDUCE_SOURCE, STATE, include_str!("spread.cu")];
        /// The strips whose operands a warp can hold early, and the registers that this takes.
        const EARLY_STRIPS: usize = 3;
        const REGISTERS_FOR: fn(usize) -> usize = |strips| 44 + 28 * strips;
        let strips = self.width() / ROW_ALIGNMENT;
        let warps = strips.div_ceil(strips.div_ceil(8).min(EARLY_STRIPS)).min(16);
        let (each, threads) = (strips.div_ceil(warps), warps * WARP);
        let blocks = (REGISTERS / (threads * REGISTERS_FOR(each))).clamp(1, 16);
        let program = self.program("spread", SOURCES).number("WARPS", warps).number("BLOCKS", blocks);
        Kernels {
            program: program.flag("EARLY", each <= EARLY_STRIPS),
            threads,
            shared: sources * size_of::<i32>(),
        }
    }

    pub fn steps(&self) -> Kernels {
        const SOURCES: &[&str] = &[COMPLEX_SOURCE, REDUCE_SOURCE, STATE, WINDOW, include_str!("steps.cu")];
        let threads = (self.width() / 2).next_power_of_two().clamp(2 * WARP, STEP_WINDOW * WARP);
        let program = self.program("steps", SOURCES).number("THREADS", threads).number("WINDOW", STEP_WINDOW);
        Kernels { program, threads, shared: 0 }
    }

    pub fn measure(&self) -> Kernels {
        const SOURCES: &[&str] = &[COMPLEX_SOURCE, REDUCE_SOURCE, STATE, include_str!("measure.cu")];
        const MAX_THREADS: usize = 512;
        let threads = self.electrons.div_ceil(self.electrons.div_ceil(MAX_THREADS)).next_multiple_of(WARP);
        let program = self.program("measure", SOURCES).number("THREADS", threads);
        Kernels { program, threads, shared: self.width() * size_of::<f64>() }
    }
}
