//! Launches small.cu: a few lanes a matrix.

use super::layout::Types;
use super::{Batch, sources};
use crate::Result;
use crate::device::cuda::{Launch, Program, Queue, WARP};

/// A compiled order, the lanes down and across its grid, and the blocks to fit on a multiprocessor.
type Shape = [usize; 4];

/// The fastest shapes for elements of up to 8 bytes.
const NARROW_SHAPES: &[Shape] = &[
    [4, 2, 1, 8],
    [6, 2, 1, 8],
    [8, 4, 1, 8],
    [12, 4, 2, 24],
    [16, 8, 1, 16],
    [24, 8, 4, 24],
    [32, 8, 4, 16],
    [40, 8, 4, 8],
];
/// The same for elements of 16 bytes.
const WIDE_SHAPES: &[Shape] =
    &[[4, 4, 1, 8], [8, 8, 1, 8], [12, 4, 2, 8], [16, 8, 2, 16], [24, 8, 4, 8], [32, 8, 4, 8]];

pub(super) struct Small {
    types: Types,
    shape: Shape,
    has_output: bool,
}

impl Small {
    /// The plan, if matrices of this order fit in registers.
    pub fn new(types: Types, n: usize, has_output: bool) -> Option<Self> {
        let shapes = if types.work_bytes > 8 { WIDE_SHAPES } else { NARROW_SHAPES };
        let &shape = shapes.iter().find(|&&[order, ..]| n <= order)?;
        Some(Self { types, shape, has_output })
    }

    pub fn program(&self) -> Program {
        let [order, row_lanes, column_lanes, resident_blocks] = self.shape;
        self.types
            .program("inverse/small", sources!("eliminate.cuh", "grid.cuh", "small.cu"))
            .number("ORDER", order)
            .number("ROW_LANES", row_lanes)
            .number("COLUMN_LANES", column_lanes)
            .number("RESIDENT_BLOCKS", resident_blocks)
            .flag("HAS_OUTPUT", self.has_output)
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers.
    pub unsafe fn run(&self, queue: &Queue, batch: Batch) -> Result<()> {
        let [_, row_lanes, column_lanes, _] = self.shape;
        let blocks = (batch.count as usize * row_lanes * column_lanes).div_ceil(WARP);
        let launch =
            Launch { program: &self.program(), kernel: c"invert_small", blocks, threads: WARP, shared: 0 };
        // SAFETY: the caller's promise.
        unsafe { queue.launch_early(launch, &batch) }
    }
}
