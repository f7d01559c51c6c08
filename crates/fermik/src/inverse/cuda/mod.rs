//! Inverses on a GPU: picks the kernels for an order, and runs the two passes of job.cuh.

mod large;
mod layout;
mod medium;
mod small;

use large::Large;
use layout::Types;
use medium::Medium;
use small::Small;

use super::job::{Job, Matrices};
use super::limits::Limits;
use crate::device::cuda::{Program, Queue};
use crate::error::require;
use crate::{Complex32, Complex64, GpuInfo, Result, Scalar};

/// The most items in one launch, so that kernels can count them in 32 bits.
const MAX_ITEMS: usize = 1 << 24;
/// Kernels count rows in 32 bits too. No GPU holds a matrix of this order.
const MAX_ORDER: usize = 1 << 20;

/// The sources of a program: those that all share, and then these files.
macro_rules! sources {
    ($($file:literal),+) => {
        &[
            crate::device::cuda::COMPLEX_SOURCE,
            include_str!("numbers.cuh"),
            include_str!("team.cuh"),
            include_str!("job.cuh"),
            $(include_str!($file)),+
        ]
    };
}
use sources;

/// Items of a job, as device code takes them. It is `Batch` in job.cuh, which knows their type.
#[derive(Clone, Copy)]
#[repr(C)]
struct Batch {
    input: Matrices<u8>,
    output: Matrices<u8>,
    sign: *mut u8,
    logabsdet: *mut f64,
    status: *mut i32,
    limits: Limits,
    n: u32,
    count: u32,
    has_output: bool,
    in_place: bool,
    careful: bool,
}

impl Batch {
    /// Up to `count` items from `first` on, for their first pass.
    fn new<T: Scalar>(job: &Job<T>, first: usize, count: usize) -> Self {
        let skip = |matrices: Matrices<T>| {
            let Matrices { list, first, stride, row_stride, column_stride } = matrices.skip(first);
            Matrices { list: list.cast(), first: first.cast(), stride, row_stride, column_stride }
        };
        Self {
            input: skip(job.input),
            output: skip(job.output.unwrap_or(job.input)),
            sign: job.sign.wrapping_add(first).cast(),
            logabsdet: job.logabsdet.wrapping_add(first),
            status: job.status.wrapping_add(first),
            limits: if job.widen { Limits::new::<T, T::Wide>(job.n) } else { Limits::new::<T, T>(job.n) },
            n: job.n as u32,
            count: count.min(job.count - first) as u32,
            has_output: job.output.is_some(),
            in_place: job.in_place,
            careful: false,
        }
    }

    /// Whether the elimination goes on to the inverse.
    fn inverts(&self) -> bool {
        self.has_output || self.careful
    }

    fn careful(self) -> Self {
        Self { careful: true, ..self }
    }
}

/// The kernels for one order and type.
#[expect(clippy::large_enum_variant, reason = "a plan lives on the stack, so that calls allocate nothing")]
enum Plan {
    /// In shared memory. The first pass is in registers, if they suffice.
    OnChip(Option<Small>, Medium),
    /// In scratch memory.
    Large(Large),
}

impl Plan {
    fn new(gpu: &GpuInfo, types: Types, n: usize, has_output: bool) -> Self {
        match Medium::new(gpu, types, n) {
            Some(medium) => Self::OnChip(Small::new(types, n, has_output), medium),
            None => Self::Large(Large::new(gpu, types, n)),
        }
    }

    fn programs(self) -> Vec<Program> {
        match self {
            Self::OnChip(small, medium) => small.iter().map(Small::program).chain([medium.program]).collect(),
            Self::Large(large) => large.programs(),
        }
    }

    fn max_items(&self) -> usize {
        if let Self::Large(large) = self { large.max_items() } else { MAX_ITEMS }
    }

    /// # Safety
    /// The batch must have the plan's order and types, and valid pointers.
    unsafe fn run(&self, queue: &mut Queue, batch: Batch) -> Result<()> {
        // SAFETY: the caller's promise.
        [batch, batch.careful()].into_iter().try_for_each(|pass| unsafe {
            match self {
                Self::OnChip(Some(small), _) if !pass.careful => small.run(queue, pass),
                Self::OnChip(_, medium) => medium.run(queue, pass),
                Self::Large(large) => large.run(queue, pass),
            }
        })
    }
}

/// # Safety
/// The job's pointers must be valid on the queue's GPU.
pub(super) unsafe fn run<T: Scalar>(queue: &mut Queue, job: &Job<T>) -> Result<()> {
    require!(job.n <= MAX_ORDER, "matrices of order {} are too large for a GPU", job.n);
    let plan = Plan::new(queue.info(), Types::of::<T>(job.widen), job.n, job.output.is_some());
    // Even chunks, so that the last is not left with too few items to fill the GPU.
    let chunk = job.count.div_ceil(job.count.div_ceil(plan.max_items()).max(1)).max(1);
    // SAFETY: the caller's promise.
    (0..job.count)
        .step_by(chunk)
        .try_for_each(|first| unsafe { plan.run(queue, Batch::new(job, first, chunk)) })
}

/// Programs that between them reach all of this family's device code.
pub(crate) fn sample_programs(gpu: &GpuInfo) -> Vec<Program> {
    let samples = [
        (Types::of::<f64>(true), 8, true),
        (Types::of::<Complex32>(false), 20, false),
        (Types::of::<f32>(true), 128, true),
        (Types::of::<Complex64>(true), 512, true),
        (Types::of::<f32>(false), 5120, true),
    ];
    samples
        .into_iter()
        .flat_map(|(types, n, has_output)| Plan::new(gpu, types, n, has_output).programs())
        .collect()
}
