//! Launches small.cu: a few lanes a matrix.

use super::layout::Types;
use super::{Batch, sources};
use crate::Result;
use crate::device::cuda::{Launch, Program, Queue, WARP};

/// The orders that are compiled, each with its lanes a matrix, for elements of up to 8 bytes.
const NARROW_SHAPES: &[(usize, usize)] = &[(4, 4), (8, 8), (12, 4), (16, 8), (22, 8), (24, 8), (32, 32)];
/// The same for elements of 16 bytes.
const WIDE_SHAPES: &[(usize, usize)] = &[(4, 4), (8, 8), (12, 8), (16, 16), (22, 16), (32, 32)];

pub(super) struct Small {
    pub program: Program,
    lanes: usize,
}

impl Small {
    /// The plan, if matrices of this order fit in registers.
    pub fn new(types: Types, n: usize, has_output: bool) -> Option<Self> {
        let shapes = if types.work_bytes > 8 { WIDE_SHAPES } else { NARROW_SHAPES };
        let &(order, lanes) = shapes.iter().find(|&&(order, _)| n <= order)?;
        let program = types
            .program("inverse/small", sources!("eliminate.cuh", "small.cu"))
            .number("ORDER", order)
            .number("LANES_EACH", lanes)
            .flag("HAS_OUTPUT", has_output);
        Some(Self { program, lanes })
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers.
    pub unsafe fn run(&self, queue: &Queue, batch: Batch) -> Result<()> {
        let (threads, blocks) = (WARP, (batch.count as usize * self.lanes).div_ceil(WARP));
        let launch = Launch { program: &self.program, kernel: c"invert_small", blocks, threads, shared: 0 };
        // SAFETY: the caller's promise.
        unsafe { queue.launch(launch, &batch) }
    }
}
