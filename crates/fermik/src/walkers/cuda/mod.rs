//! Walkers on a GPU: one block takes one walker, or a few rows of its inverse.

mod plan;

use std::ffi::CStr;

use plan::{Kernels, Plan, TILE_ROWS};

use super::focus::{Focus, Spread};
use super::metropolis::Sweep;
use super::state::{EVERY_WALKER, Pass, RawState, State};
use crate::device::cuda::{Launch, Program, Queue};
use crate::orbitals::RawOrbitals;
use crate::orbitals::cuda::Variant;
use crate::{Error, GpuInfo, Orbitals, Result};

impl Kernels {
    fn launch(&self, kernel: &'static CStr, blocks: usize) -> Launch<'_> {
        Launch { program: &self.program, kernel, blocks, threads: self.threads, shared: self.shared }
    }
}

/// The lengths of the nested ranges of electrons, for [`Focus`].
pub(super) fn range_sizes(gpu: &GpuInfo, orbitals: &Orbitals) -> Result<Vec<usize>> {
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
    #[repr(C)]
    struct Arguments(RawOrbitals, RawState, Sweep, u64, [i32; 2]);
    let (plan, length) = (Plan::new(queue.info(), orbitals), focus.window_length());
    let moves = plan.moves(length);
    for first in (0..state.electrons).step_by(length) {
        focus.shift(Some(first), |order| spread(queue, &plan, state, order))?;
        let window = [first as i32, focus.window().len() as i32];
        let arguments = Arguments(orbitals.raw(), state.raw(), *sweep, focus.tick(), window);
        // SAFETY: the state was made for these orbitals, and the window lies within it.
        unsafe { queue.launch(moves.launch(c"move_window", state.count), &arguments)? };
    }
    focus.shift(None, |order| spread(queue, &plan, state, order))?;
    run(queue, orbitals, state, Pass::Measure, EVERY_WALKER)
}

fn spread(queue: &Queue, plan: &Plan, state: &mut State, order: Spread) -> Result<()> {
    #[repr(C)]
    struct Arguments(RawState, u64, [i32; 4]);
    let Spread { inner, outer, since } = order;
    let (rows, kernels) = (outer.len() - inner.len(), plan.spread(inner.len()));
    let arguments =
        Arguments(state.raw(), since, [inner.start, inner.len(), outer.start, rows].map(|n| n as i32));
    // SAFETY: the plan is the state's, and both ranges lie within it.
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
        let kernels = [plan.moves(plan.window().unwrap_or(1)), plan.spread(1), plan.measure()];
        programs.extend(kernels.map(|kernels| kernels.program));
    }
    programs
}
