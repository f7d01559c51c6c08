//! Updates on a GPU: one fused kernel where W and T fit in shared memory, and otherwise stages.

mod commit;
mod companions;
mod fused;
mod job;
mod stages;

pub(super) use companions::{minors, probe};
use fused::Fused;
use job::{Job, Rows, Shape};
use stages::Stages;

use super::RawUpdate;
use super::raw::Selection;
use crate::device::cuda::Program;
use crate::error::require;
use crate::{Complex32, Complex64, Context, GpuInfo, Result, Scalar, Status, View};

/// Kernels count tiles in 32 bits. No GPU holds a matrix of this order.
const MAX_ORDER: usize = 1 << 18;

/// The sources of a program: those that all share, and then these files.
macro_rules! sources {
    ($($file:literal),+) => {
        &[
            crate::device::cuda::COMPLEX_SOURCE,
            crate::device::cuda::REDUCE_SOURCE,
            include_str!("types.cuh"),
            include_str!("job.cuh"),
            include_str!("tiles.cuh"),
            include_str!("rows.cuh"),
            $(include_str!($file)),+
        ]
    };
}
use sources;

/// # Safety
/// Every pointer must be valid on the context's device.
pub(super) unsafe fn run<T: Scalar>(
    context: &mut Context,
    update: &RawUpdate<T>,
    selection: &Selection,
) -> Result<()> {
    require!(update.n <= MAX_ORDER, "matrices of order {} are too large for a GPU", update.n);
    if update.count == 0 {
        return Ok(());
    }
    let mut job = Job::new(update, selection, context.refusals_on_gpu()?);
    let (queue, moves) = (context.gpu_queue(), update.apply && selection.move_count > 0);
    if job.ratios.status.is_null() && (moves || update.options.check) {
        job.ratios.status = queue.statuses.reserve(job.count)?;
    }
    if moves {
        // Memory must not run out between the update and its moves.
        companions::reserve_rooms(queue, &job, selection)?;
    }
    // SAFETY: the caller's promise.
    unsafe {
        match Fused::new(queue.info(), job.shape(), job.count, update.apply) {
            Some(fused) => fused.run(queue, job)?,
            None => Stages::new(queue.info(), job.shape()).run(context, job)?,
        }
        if moves {
            companions::move_rows(context.gpu_queue(), &job, selection)?;
        }
    }
    if update.apply {
        context.counters.attempts += job.count as u64;
    }
    if !update.options.check {
        return Ok(());
    }
    // SAFETY: the kernels write a status for each item.
    let codes =
        context.to_vec(&unsafe { View::contiguous(job.ratios.status, &[job.count], context.device()) })?;
    let failure = codes.iter().position(|&code| update.is_error(code));
    failure.map_or(Ok(()), |first| Err(Status::error("matrix", first, codes[first])))
}

/// Programs that between them reach all of this family's device code.
pub(crate) fn sample_programs(gpu: &GpuInfo) -> Vec<Program> {
    let fused = [Shape::new::<f64>(21, 3, Rows::Dense), Shape::new::<Complex32>(64, 12, Rows::Paired)]
        .map(|shape| Fused::new(gpu, shape, 1, true).expect("small updates fit every GPU").program);
    let staged = [Shape::new::<f32>(1024, 8, Rows::Paired), Shape::new::<Complex64>(1024, 64, Rows::Strided)]
        .map(|shape| Stages::new(gpu, shape))
        .map(|stages| [stages.prepare, stages.products, stages.commit.program]);
    [&fused, staged.as_flattened(), &[companions::program::<f32>(), companions::program::<Complex64>()]]
        .concat()
}
