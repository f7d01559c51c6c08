//! Walkers on a GPU: one block takes one walker, or a few rows of its inverse.

mod plan;

use std::ffi::CStr;

use plan::{Kernels, Plan, STEP_WINDOW, TILE_ROWS};

use super::focus::{Focus, Sizes, Spread};
use super::metropolis::Sweep;
use super::state::{EVERY_WALKER, Pass, RawState, State};
use super::steps::{Commit, Products};
use crate::device::cuda::{Launch, Program, Queue, WARP};
use crate::orbitals::RawOrbitals;
use crate::orbitals::cuda::Variant;
use crate::{Error, GpuInfo, Orbitals, Result};

impl Kernels {
    fn launch(&self, kernel: &'static CStr, blocks: usize) -> Launch<'_> {
        Launch { program: &self.program, kernel, blocks, threads: self.threads, shared: self.shared }
    }
}

/// The lengths of the nested ranges for step-by-step moves.
pub(super) fn step_sizes(gpu: &GpuInfo, orbitals: &Orbitals) -> Sizes {
    Plan::new(gpu, orbitals).range_sizes(STEP_WINDOW)
}

/// The lengths of the nested ranges for a sweep.
pub(super) fn sweep_sizes(gpu: &GpuInfo, orbitals: &Orbitals) -> Result<Sizes> {
    let plan = Plan::new(gpu, orbitals);
    plan.window().map(|window| plan.range_sizes(window)).ok_or_else(|| {
        let (n, name) = (orbitals.count(), &gpu.name);
        Error::Memory(format!(
            "the rows of {n} electrons do not fit the shared memory of {name}; use the device cpu"
        ))
    })
}

/// Moves every electron once, and measures.
pub(super) fn sweep(
    queue: &Queue,
    orbitals: &Orbitals,
    state: &mut State,
    focus: &mut Focus,
    sweep: &Sweep,
) -> Result<()> {
    let step_sizes = focus.regroup(sweep_sizes(queue.info(), orbitals)?);
    let moved = move_windows(queue, orbitals, state, focus, sweep);
    focus.shift(None, |order| spread(queue, orbitals, state, order))?;
    focus.regroup(step_sizes);
    moved.and_then(|()| run(queue, orbitals, state, Pass::Measure, EVERY_WALKER))
}

fn move_windows(
    queue: &Queue,
    orbitals: &Orbitals,
    state: &mut State,
    focus: &mut Focus,
    sweep: &Sweep,
) -> Result<()> {
    #[repr(C)]
    struct Arguments(RawOrbitals, RawState, Sweep, u64, [i32; 2]);
    let length = focus.window_length();
    let moves = Plan::new(queue.info(), orbitals).moves(length);
    for first in (0..state.electrons).step_by(length) {
        focus.shift(Some(first), |order| spread(queue, orbitals, state, order))?;
        let window = [first as i32, focus.window().len() as i32];
        let arguments = Arguments(orbitals.raw(), state.raw(), *sweep, focus.tick(), window);
        // SAFETY: the state was made for these orbitals, and the window lies within it.
        unsafe { queue.launch(moves.launch(c"move_window", state.count), &arguments)? };
    }
    Ok(())
}

/// # Safety
/// The order's pointers must be valid on the queue's GPU.
pub(super) unsafe fn commit(
    queue: &Queue,
    orbitals: &Orbitals,
    state: &mut State,
    order: &Commit,
) -> Result<()> {
    #[repr(C)]
    struct Arguments(RawState, Commit);
    let kernels = Plan::new(queue.info(), orbitals).steps();
    // SAFETY: the caller's promise, and the state was made for these orbitals.
    unsafe { queue.launch(kernels.launch(c"commit", state.count), &Arguments(state.raw(), *order)) }
}

/// # Safety
/// `out` must hold the products of every walker on the queue's GPU, and the electrons must exist.
pub(super) unsafe fn products(
    queue: &Queue,
    orbitals: &Orbitals,
    state: &mut State,
    products: Products<'_>,
    out: *mut f64,
) -> Result<()> {
    /// Electrons that one launch takes among its arguments.
    const MAX_LISTED: usize = 256;
    #[repr(C)]
    struct Arguments(RawState, *mut f64, [usize; 2], [i32; 2], [i32; MAX_LISTED]);
    let kernels = Plan::new(queue.info(), orbitals).steps();
    let (electrons, is_gradient) = match products {
        Products::Gradient(electron) => (&[electron; 3][..], true),
        Products::Spare(electrons) => (electrons, false),
    };
    for (first, chunk) in (0..).step_by(MAX_LISTED).zip(electrons.chunks(MAX_LISTED)) {
        let list = std::array::from_fn(|index| chunk.get(index).map_or(0, |&electron| electron as i32));
        let (out, counts) =
            (out.wrapping_add(first * orbitals.kind().parts()), [chunk.len() as i32, is_gradient.into()]);
        let arguments = Arguments(state.raw(), out, [electrons.len(), state.count], counts, list);
        let blocks = (state.count * chunk.len()).div_ceil(kernels.threads / WARP);
        // SAFETY: the caller's promise, and the state was made for these orbitals.
        unsafe { queue.launch(kernels.launch(c"products", blocks), &arguments)? };
    }
    Ok(())
}

pub(super) fn spread(queue: &Queue, orbitals: &Orbitals, state: &mut State, order: Spread) -> Result<()> {
    #[repr(C)]
    struct Arguments(RawState, u64, [i32; 4]);
    let Spread { inner, outer, since } = order;
    let (rows, kernels) = (outer.len() - inner.len(), Plan::new(queue.info(), orbitals).spread(inner.len()));
    let arguments =
        Arguments(state.raw(), since, [inner.start, inner.len(), outer.start, rows].map(|n| n as i32));
    // SAFETY: the state was made for these orbitals, and both ranges lie within it.
    unsafe { queue.launch(kernels.launch(c"spread", state.count * rows.div_ceil(TILE_ROWS)), &arguments) }
}

/// Runs `pass` on the walkers whose residual is not within `tolerance`.
pub(super) fn run(
    queue: &Queue,
    orbitals: &Orbitals,
    state: &mut State,
    pass: Pass,
    tolerance: f64,
) -> Result<()> {
    #[repr(C)]
    struct Arguments(RawState, f64);
    let kernel = match pass {
        Pass::Measure => c"measure",
        Pass::LoadMatrix => c"load_matrix",
    };
    let kernels = Plan::new(queue.info(), orbitals).measure();
    // SAFETY: the state was made for these orbitals.
    unsafe { queue.launch(kernels.launch(kernel, state.count), &Arguments(state.raw(), tolerance)) }
}

/// Programs that between them reach all of this family's device code.
pub(crate) fn sample_programs(gpu: &GpuInfo) -> Vec<Program> {
    let mut programs = Vec::new();
    for (variant, electrons) in Variant::samples().into_iter().zip([384, 5, 400]) {
        let plan = Plan { variant, electrons, shared_memory: gpu.shared_memory };
        let kernels = [plan.moves(plan.window().unwrap_or(1)), plan.spread(1), plan.steps(), plan.measure()];
        programs.extend(kernels.map(|kernels| kernels.program));
    }
    programs
}
