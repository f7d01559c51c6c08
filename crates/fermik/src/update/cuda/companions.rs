//! Launches companions.cu: moving rows, the residual probe, and the tables of excitations.

use std::ffi::CStr;

use super::job::Job;
use crate::device::cuda::{COMPLEX_SOURCE, Launch, Program, Queue, WARP};
use crate::update::excitations::{Minors, ONE};
use crate::update::raw::Selection;
use crate::update::{Probe, Strided};
use crate::{Context, Result, Scalar};

const WARPS: usize = 4;
/// A lane takes about so many entries of a row, or more.
const ENTRIES_A_LANE: usize = 12;
/// The scratch memory through which rows move, unless one block needs more.
const MOVING_BYTES: usize = 1 << 24;

pub(super) fn program<T: Scalar>() -> Program {
    Program::new(
        "update/companions",
        &[COMPLEX_SOURCE, include_str!("types.cuh"), include_str!("companions.cu")],
    )
    .text("STORED", T::CUDA_NAME)
    .number("MINUS_ONE_CODE", -ONE as usize)
}

/// # Safety
/// `arguments` must be the kernel's parameter, with valid pointers.
unsafe fn launch<T: Scalar>(
    queue: &Queue,
    kernel: &'static CStr,
    warps: usize,
    arguments: &impl Sized,
) -> Result<()> {
    let (program, blocks) = (&program::<T>(), warps.div_ceil(WARPS));
    // SAFETY: the caller's promise.
    unsafe { queue.launch(Launch { program, kernel, blocks, threads: WARPS * WARP, shared: 0 }, arguments) }
}

#[repr(C)]
struct Moves<T> {
    inverse: Strided<T>,
    pairs: *const [i64; 2],
    status: *const i32,
    rooms: *mut T,
    count: usize,
    n: u32,
    pair_count: u32,
}

/// The blocks that make the selection's moves, and their rooms in the scratch memory.
pub(super) fn reserve_rooms<T: Scalar>(
    queue: &mut Queue,
    job: &Job<T>,
    selection: &Selection,
) -> Result<(usize, *mut T)> {
    let room = selection.move_count * WARP;
    let blocks = MOVING_BYTES.div_ceil(room * size_of::<T>()).min(job.count * job.shape().n.div_ceil(WARP));
    Ok((blocks, queue.scratch.reserve(blocks * room)?))
}

/// Makes the selection's moves in the items whose status is good.
///
/// # Safety
/// Every pointer must be valid on the queue's GPU, the job's statuses included.
pub(super) unsafe fn move_rows<T: Scalar>(
    queue: &mut Queue,
    job: &Job<T>,
    selection: &Selection,
) -> Result<()> {
    let (blocks, rooms) = reserve_rooms(queue, job, selection)?;
    let moves = Moves {
        inverse: job.inverse,
        pairs: selection.moves,
        status: job.ratios.status,
        rooms,
        count: job.count,
        n: job.shape().n as u32,
        pair_count: selection.move_count as u32,
    };
    // SAFETY: the caller's promise, and each block has its room.
    unsafe { launch::<T>(queue, c"move_rows", blocks * WARPS, &moves) }
}

#[repr(C)]
struct Probing<T: Scalar> {
    probe: Probe<T>,
    vectors: [*mut T::Wide; 2],
    group_bits: u32,
}

/// The binary logarithm of the lanes that share a row of `n` entries, and the warps for so many `rows`.
fn groups(n: usize, rows: usize) -> (u32, usize) {
    const LEAST_LANES: usize = 2;
    let lanes = (n / ENTRIES_A_LANE).next_power_of_two().clamp(LEAST_LANES, WARP);
    (lanes.ilog2(), rows.div_ceil(WARP / lanes))
}

/// # Safety
/// Every pointer must be valid on the context's device.
pub(in crate::update) unsafe fn probe<T: Scalar>(context: &mut Context, probe: &Probe<T>) -> Result<()> {
    let (queue, rows) = (context.gpu_queue(), probe.count * probe.n);
    let room = queue.scratch.reserve::<T::Wide>(2 * rows)?;
    let (group_bits, warps) = groups(probe.n, rows);
    let probing = Probing { probe: *probe, vectors: [room, room.wrapping_add(rows)], group_bits };
    // SAFETY: the caller's promise, and each row has its entry of both vectors.
    unsafe {
        queue.zero(probe.out, probe.count)?;
        [c"choose_probe", c"apply_matrix", c"compare_probe"]
            .into_iter()
            .try_for_each(|kernel| launch::<T>(queue, kernel, warps, &probing))
    }
}

#[repr(C)]
struct Tabling<T> {
    minors: Minors<T>,
    table: *mut T,
    group_bits: u32,
}

/// # Safety
/// Every pointer must be valid on the context's device.
pub(in crate::update) unsafe fn minors<T: Scalar>(context: &mut Context, minors: &Minors<T>) -> Result<()> {
    let (queue, entries) = (context.gpu_queue(), minors.count * minors.hole_count * minors.particle_count);
    let (group_bits, warps) = groups(minors.n, entries);
    let tabling = Tabling { minors: *minors, table: queue.scratch.reserve(entries)?, group_bits };
    // SAFETY: the caller's promise, and the table has its room.
    unsafe {
        launch::<T>(queue, c"fill_table", warps, &tabling)?;
        launch::<T>(queue, c"spread_table", (minors.count * minors.map_len).div_ceil(WARP), &tabling)
    }
}
