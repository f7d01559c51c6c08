//! Plans and launches the stages of stages.cuh, which take updates of any size.

use std::ffi::CStr;

use super::commit::Commit;
use super::job::{Job, Shape, TILE};
use super::sources;
use crate::device::cuda::{Launch, Program, Queue, WARP};
use crate::{Context, DeterminantsMut, GpuInfo, InverseOptions, Result, Scalar, ViewMut};

/// The warps of a block, and the panels of an item, as in stages.cuh.
pub(super) const WARPS: usize = 8;
const PANELS: usize = 5;
/// Tiles that a product may read past the end of a panel.
const OVERSHOOT: usize = 8;
/// The columns in a task of `gather`, and the tiles across a task of `new_rows`.
const GATHERED: usize = 256;
const NEW_GROUPS: usize = 2;
/// Up to so many slots, one block sums κ sooner than a further kernel could start.
const MOST_UNWEIGHED: usize = 64;
/// The side stream on which C is formed.
const SIDE: usize = 0;
/// The most scratch memory to take, unless one matrix needs more.
const SCRATCH_BYTES: usize = 1 << 30;
/// Each array in the scratch memory starts at a multiple of this.
const ALIGNMENT: usize = 256;

/// The parameter of every stage. It is `Stage` in stages.cuh.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Stage<T> {
    pub job: Job<T>,
    arrays: Arrays,
    tasks: u32,
    split: u32,
}

/// `panels`, `small`, `small_inverse`, `small_sign`, `bound`, `small_log`, `small_status`, `lists` and `notes`.
type Arrays = [*mut u8; 9];

impl<T: Scalar> Stage<T> {
    /// For a kernel in which an item has so many `tasks`; see stages.cuh for `split`.
    pub fn shared_as(self, tasks: usize, split: usize) -> Self {
        Self { tasks: tasks as u32, split: split as u32, ..self }
    }

    /// Queues a kernel whose warps take tasks, `split` of them each task.
    ///
    /// # Safety
    /// The stage must be valid for the kernel.
    unsafe fn by_warps(self, queue: &Queue, kernel: Kernel<'_>, tasks: usize, split: usize) -> Result<()> {
        let ((program, kernel), blocks) = (kernel, (self.job.count * tasks * split).div_ceil(WARPS));
        let launch = Launch { program, kernel, blocks, threads: WARPS * WARP, shared: 0 };
        // SAFETY: the caller's promise.
        unsafe { queue.launch_early(launch, &self.shared_as(tasks, split)) }
    }

    /// The warps to share each of an item's `tasks`, so that every multiprocessor has up to so many `blocks`.
    fn split(self, queue: &Queue, tasks: usize, blocks: usize) -> usize {
        let room = queue.info().multiprocessors * blocks * WARPS / (self.job.count * tasks).max(1);
        1 << room.clamp(1, WARPS).ilog2()
    }
}

type Kernel<'a> = (&'a Program, &'static CStr);

pub(super) struct Stages {
    shape: Shape,
    pub prepare: Program,
    pub products: Program,
    pub commit: Commit,
    /// The tasks of `factors`, for one item.
    factor_tasks: usize,
    /// The blocks of products.cu that a multiprocessor holds.
    blocks: usize,
}

impl Stages {
    pub fn new(gpu: &GpuInfo, shape: Shape) -> Self {
        let narrow = shape.narrow();
        let (height, groups, blocks) = match shape.groups() {
            ..=1 => (1, 1, 2),
            _ if shape.is_heavy() => (2, 2 * narrow, 1),
            _ => (1, narrow, 2),
        };
        let prepare = shape.program("update/prepare", sources!("stages.cuh", "prepare.cu"));
        let products = shape
            .program("update/products", sources!("stages.cuh", "walks.cuh", "products.cu"))
            .number("BLOCKS", blocks)
            .number("NEW_GROUPS", NEW_GROUPS)
            .number("HEIGHT", height)
            .number("GROUPS", groups);
        Self {
            shape,
            prepare: prepare.number("GATHERED", GATHERED).number("MOST_UNWEIGHED", MOST_UNWEIGHED),
            products,
            commit: Commit::new(gpu, shape),
            blocks,
            factor_tasks: shape.tiles().div_ceil(2 * height) * shape.groups().div_ceil(groups),
        }
    }

    /// The size of an item's part of each of the [`Arrays`].
    fn item_bytes(&self) -> [usize; 9] {
        let (shape, double, int) = (self.shape, size_of::<f64>(), size_of::<i32>());
        let (square, number) = (shape.slots().pow(2), shape.parts * double);
        let lists = (shape.slots() + shape.n) * int;
        let panels = shape.bytes(PANELS * shape.groups() * shape.tiles() + OVERSHOOT);
        [panels, square * number, square * number, number, square * double, double, int, lists, 4 * int]
    }

    /// # Safety
    /// The job must have the plan's shape, and valid pointers.
    pub unsafe fn run<T: Scalar>(&self, context: &mut Context, job: Job<T>) -> Result<()> {
        let item_bytes = self.item_bytes();
        job.parts(SCRATCH_BYTES / item_bytes.iter().sum::<usize>()).try_for_each(|job| {
            let sizes = item_bytes.map(|bytes| (job.count * bytes).next_multiple_of(ALIGNMENT));
            let mut next = context.gpu_queue().outer_scratch.reserve::<u8>(sizes.iter().sum())?;
            let arrays = sizes.map(|bytes| {
                next = next.wrapping_add(bytes);
                next.wrapping_sub(bytes)
            });
            // SAFETY: the caller's promise, and the arrays have the sizes that the kernels assume.
            unsafe { self.run_part(context, Stage { job, arrays, tasks: 0, split: 0 }) }
        })
    }

    unsafe fn run_part<T: Scalar>(&self, context: &mut Context, stage: Stage<T>) -> Result<()> {
        let Self { shape, ref prepare, ref products, ref commit, factor_tasks, blocks } = *self;
        let (tiles, groups, queue) = (shape.tiles(), shape.groups(), context.gpu_queue());
        let (applies, stacks) = (stage.job.apply && groups > 0, groups.div_ceil(2) * groups);
        // SAFETY: the caller's promise.
        unsafe {
            stage.by_warps(
                queue,
                (prepare, c"gather"),
                groups * TILE * (tiles * TILE).div_ceil(GATHERED),
                1,
            )?;
            stage.by_warps(queue, (prepare, c"overlap"), stacks, stage.split(queue, stacks, 1))?;
            if applies {
                // The inversion leaves most of the GPU idle.
                queue.fork(SIDE)?;
                queue.aside(SIDE, |side| {
                    stage.by_warps(
                        side,
                        (products, c"factors"),
                        factor_tasks,
                        stage.split(side, factor_tasks, blocks),
                    )
                })?;
            }
            let inverted = self.invert(context, stage);
            let queue = context.gpu_queue();
            let weighed_rows = if shape.slots() > MOST_UNWEIGHED { shape.slots() } else { 0 };
            let judged = inverted
                .and_then(|()| stage.by_warps(queue, (prepare, c"weigh"), weighed_rows, 1))
                .and_then(|()| stage.by_warps(queue, (prepare, c"judge"), 1, WARPS));
            if !applies {
                return judged;
            }
            let new_tasks = tiles.div_ceil(2);
            let split = stage.split(queue, new_tasks, 2).min(groups.div_ceil(NEW_GROUPS).next_power_of_two());
            let formed =
                judged.and_then(|()| stage.by_warps(queue, (products, c"new_rows"), new_tasks, split));
            queue.join(SIDE).and(formed)?;
            commit.run(queue, stage)
        }
    }

    /// Inverts each B.
    unsafe fn invert<T: Scalar>(&self, context: &mut Context, stage: Stage<T>) -> Result<()> {
        let (count, slots, device) = (stage.job.count, self.shape.slots(), context.device());
        let [_, small, inverse, sign, _, log, status, ..] = stage.arrays;
        if slots == 0 {
            return Ok(());
        }
        // SAFETY: these arrays lie apart in the scratch memory, with these sizes.
        unsafe {
            let [small, mut inverse] = [small, inverse]
                .map(|array| ViewMut::contiguous(array.cast::<T::Wide>(), &[count, slots, slots], device));
            let mut determinants = DeterminantsMut {
                sign: ViewMut::contiguous(sign.cast(), &[count], device),
                logabsdet: ViewMut::contiguous(log.cast(), &[count], device),
                status: ViewMut::contiguous(status.cast(), &[count], device),
            };
            let options = InverseOptions { check: false, ..InverseOptions::default() };
            crate::inverse_into(context, &small, &mut inverse, &mut determinants, options)
        }
    }
}
