//! Walkers on the CPU: one thread takes one walker at a time.

mod backlog;
mod rows;
mod sweep;
mod walker;

use walker::Walker;

use super::metropolis::Sweep;
use super::state::{Pass, State};
use crate::device::Scratch;
use crate::{Context, Orbitals, Real, Result};

/// A task should hold about this many matrix elements, so that tiny walkers share one.
const ELEMENTS_A_TASK: usize = 1 << 11;

/// Work on one walker, whose rows are `R` and whose numbers are complex or not.
trait Task: Sync {
    fn run<R: Real, const COMPLEX: bool>(
        &self,
        walker: &Walker<R, COMPLEX>,
        scratch: &mut Scratch,
    ) -> Result<()>;
}

fn for_each_walker(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    task: impl Task,
) -> Result<()> {
    assert_eq!(state.device(), crate::Device::Cpu);
    let count = state.count;
    let (raw, n, width, level) = (state.raw(), state.electrons, state.width, context.simd);
    let group = ELEMENTS_A_TASK.div_ceil(n * width);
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

/// Moves every electron once, and measures.
pub(super) fn sweep(
    context: &mut Context,
    orbitals: &Orbitals,
    state: &mut State,
    sweep: &Sweep,
) -> Result<()> {
    struct Move<'a>(&'a Orbitals, &'a Sweep);
    impl Task for Move<'_> {
        fn run<R: Real, const COMPLEX: bool>(
            &self,
            walker: &Walker<R, COMPLEX>,
            scratch: &mut Scratch,
        ) -> Result<()> {
            sweep::run(walker, self.0, self.1, scratch)?;
            walker.measure(scratch)
        }
    }
    for_each_walker(context, orbitals, state, Move(orbitals, sweep))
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
    for_each_walker(context, orbitals, state, Run(pass, tolerance))
}
