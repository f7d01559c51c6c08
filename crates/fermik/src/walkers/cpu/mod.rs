//! Walkers on the CPU: one thread takes one walker at a time.

mod backlog;
mod sweep;
mod walker;

use backlog::{Backlog, MAX_SOURCES};
use smallvec::{SmallVec, smallvec};
use walker::Walker;

use super::focus::{Sizes, Spread};
use super::metropolis::Sweep;
use super::progress::Progress;
use super::state::{Pass, State};
use super::steps::{Commit, Products};
use crate::device::Scratch;
use crate::{Context, Orbitals, Real, Result};

/// A task should pass over about this many numbers, so that small work is not shared out.
const NUMBERS_A_TASK: usize = 1 << 16;
/// Fewer numbers than this take less time than it does to wake threads and move the walkers to their caches.
const LEAST_SHARED: usize = 1 << 19;
/// The window of step-by-step moves, in real moves.
const STEP_WINDOW: usize = 16;

/// Work on one walker, whose rows are `R` and whose numbers are complex or not.
trait Task: Sync {
    fn run<R: Real, const COMPLEX: bool>(
        &self,
        walker: &Walker<R, COMPLEX>,
        scratch: &mut Scratch,
    ) -> Result<()>;
}

/// Runs a task that passes over about so many `rows` of each walker.
fn for_each_walker(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    rows: usize,
    task: impl Task,
) -> Result<()> {
    assert_eq!(state.device(), crate::Device::Cpu);
    let count = state.count;
    let (raw, n, width, level) = (state.raw(), state.electrons, state.width, context.simd);
    let numbers = rows.max(1) * width;
    let group = if count.saturating_mul(numbers) < LEAST_SHARED {
        count.max(1)
    } else {
        NUMBERS_A_TASK.div_ceil(numbers)
    };
    context.threads.for_each((0..count).step_by(group), |first, scratch| {
        for index in first..count.min(first + group) {
            // SAFETY: the state was made for these orbitals, and each walker goes to one task.
            unsafe {
                match (orbitals.is_complex(), orbitals.table().element.is_double()) {
                    (false, false) => {
                        task.run(&Walker::<f32, false>::new(&raw, n, width, index, level), scratch)
                    }
                    (false, true) => {
                        task.run(&Walker::<f64, false>::new(&raw, n, width, index, level), scratch)
                    }
                    (true, false) => {
                        task.run(&Walker::<f32, true>::new(&raw, n, width, index, level), scratch)
                    }
                    (true, true) => {
                        task.run(&Walker::<f64, true>::new(&raw, n, width, index, level), scratch)
                    }
                }?;
            }
        }
        Ok(())
    })
}

/// Takes each walker through its sweeps and their measurements, until it has finished or its residual
/// is not within `tolerance`. `first` is the first sweep of the run.
pub(super) fn sweeps(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    first: &Sweep,
    tolerance: f64,
    progress: &Progress,
) -> Result<()> {
    struct Move<'a>(&'a Orbitals, &'a Sweep, f64, &'a Progress);
    impl Task for Move<'_> {
        fn run<R: Real, const COMPLEX: bool>(
            &self,
            walker: &Walker<R, COMPLEX>,
            scratch: &mut Scratch,
        ) -> Result<()> {
            let Self(orbitals, first, tolerance, progress) = *self;
            while !progress.has_finished(walker.index) {
                sweep::run(walker, orbitals, &first.later(progress.done(walker.index)), scratch)?;
                walker.measure(scratch)?;
                progress.advance(walker.index);
                if !walker.record().is_within(tolerance) {
                    break;
                }
                progress.enter(walker.index, walker.record().kinetic_energy);
            }
            Ok(())
        }
    }
    // A move reads 64 rows of the table, and every row of the inverse.
    let rows = state.electrons * (64 + state.electrons);
    for_each_walker(context, orbitals, state, rows, Move(orbitals, first, tolerance, progress))
}

/// Runs `pass` on the walkers whose residual is not within `tolerance`.
pub(super) fn run(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    pass: Pass,
    tolerance: f64,
) -> Result<()> {
    struct Run(Pass, f64);
    impl Task for Run {
        fn run<R: Real, const COMPLEX: bool>(
            &self,
            walker: &Walker<R, COMPLEX>,
            scratch: &mut Scratch,
        ) -> Result<()> {
            match self.0 {
                _ if walker.record().is_within(self.1) => {}
                Pass::Measure => walker.measure(scratch)?,
                Pass::LoadMatrix => walker.load_matrix(),
            }
            Ok(())
        }
    }
    for_each_walker(context, orbitals, state, 3 * orbitals.count(), Run(pass, tolerance))
}

/// The lengths of the nested ranges for step-by-step moves: just the window.
pub(super) fn step_sizes(orbitals: &Orbitals) -> Sizes {
    smallvec![STEP_WINDOW / orbitals.kind().parts()]
}

/// Passes the window's moves on to all other rows.
pub(super) fn spread(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    order: Spread,
) -> Result<()> {
    assert_eq!(order.outer, 0..state.electrons);
    for_each_walker(context, orbitals, state, order.outer.len() * order.inner.len(), order)
}

/// # Safety
/// The order's pointers must be valid on the host.
pub(super) unsafe fn commit(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    order: &Commit,
) -> Result<()> {
    for_each_walker(context, orbitals, state, 2 * STEP_WINDOW.min(orbitals.count()), *order)
}

/// # Safety
/// `out` must hold the products of every walker, on the host.
pub(super) unsafe fn products(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    products: Products<'_>,
    out: *mut f64,
) -> Result<()> {
    struct Multiply<'a>(Products<'a>, *mut f64);
    // SAFETY: each walker has its own part of the output.
    unsafe impl Sync for Multiply<'_> {}
    impl Task for Multiply<'_> {
        fn run<R: Real, const COMPLEX: bool>(
            &self,
            walker: &Walker<R, COMPLEX>,
            _: &mut Scratch,
        ) -> Result<()> {
            let parts = 1 + usize::from(COMPLEX);
            let put = |(index, z): (usize, crate::Complex64)| {
                let to = self.1.wrapping_add((walker.index * self.0.count() + index) * parts);
                // SAFETY: the promise made to `products`.
                unsafe { to.copy_from_nonoverlapping([z.re, z.im].as_ptr(), parts) }
            };
            match self.0 {
                Products::Gradient(electron) => {
                    walker.gradient(electron).into_iter().enumerate().for_each(put)
                }
                Products::Spare(electrons) => {
                    electrons.iter().map(|&electron| walker.spare_product(electron)).enumerate().for_each(put)
                }
            }
            Ok(())
        }
    }
    for_each_walker(context, orbitals, state, products.count(), Multiply(products, out))
}

impl Task for Spread {
    fn run<R: Real, const COMPLEX: bool>(
        &self,
        walker: &Walker<R, COMPLEX>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let moved: SmallVec<[usize; MAX_SOURCES]> =
            self.inner.clone().filter(|&electron| walker.has_moved(electron, self.since)).collect();
        if !moved.is_empty() {
            let mut backlog =
                Backlog::new(walker.level, walker.width, scratch.slice(Backlog::work_len(walker.width))?);
            backlog.load(walker, &moved, self.inner.end..walker.electrons + self.inner.start);
            backlog.catch_up(walker, usize::MAX);
        }
        Ok(())
    }
}

impl Task for Commit {
    fn run<R: Real, const COMPLEX: bool>(
        &self,
        walker: &Walker<R, COMPLEX>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        // SAFETY: the promise made to `commit`.
        unsafe {
            let is_wanted = self.mask.is_null() || *self.mask.add(walker.index) != 0;
            *self.made.add(walker.index) =
                (is_wanted && walker.commit_trial(self, scratch.slice(walker.width)?)).into();
        }
        Ok(())
    }
}
