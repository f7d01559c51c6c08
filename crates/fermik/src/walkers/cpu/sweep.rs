//! One sweep of one walker.
//!
//! Moves keep only a window of inverse rows current. When the window is used up, its moves become a
//! backlog for the other rows. That backlog is worked off between proposing a move and evaluating
//! it, while the table's lines for the new position are on their way from memory. With a table that
//! fits the cache, it is worked off at once.

use std::array::from_fn;
use std::ops::Range;

use smallvec::SmallVec;

use super::backlog::{Backlog, MAX_SOURCES};
use super::walker::Walker;
use crate::device::Scratch;
use crate::device::simd::{CACHE_LINE, prefetch};
use crate::orbitals::cpu::{Evaluator, reciprocal};
use crate::walkers::metropolis::{Dice, Sweep};
use crate::walkers::state::VGL;
use crate::{Complex64, Derivatives, Orbitals, Real, Result};

/// The most real moves that a window collects, and its length. It closes when either is reached.
fn window_limits(width: usize) -> (usize, usize) {
    // A longer window costs more in rank-1 updates, and saves passes over the other rows.
    const SHORT_ROW: usize = 160;
    if width <= SHORT_ROW { (16, 20) } else { (MAX_SOURCES, 32) }
}

pub(super) fn run<R: Real, const COMPLEX: bool>(
    walker: &Walker<R, COMPLEX>,
    orbitals: &Orbitals,
    sweep: &Sweep,
    scratch: &mut Scratch,
) -> Result<()> {
    let (n, width) = (walker.electrons, walker.width);
    let evaluator_len = Evaluator::<R>::work_len(orbitals, Derivatives::Laplacian);
    let lengths = [Backlog::work_len(width), width, VGL * width, evaluator_len, 8 * n.next_multiple_of(2)];
    let mut rest = scratch.slice::<f64>(lengths.iter().sum())?;
    let [backlog, spare, trial, work, dice] =
        lengths.map(|len| rest.split_off_mut(..len).unwrap_or_default());
    trial.fill(0.0);
    let (dice, angles) = bytemuck::cast_slice_mut(dice).split_at_mut(n.next_multiple_of(2));
    sweep.roll(walker.level, walker.index, dice, angles);

    let parts = 1 + usize::from(COMPLEX);
    let (most_moves, length) = window_limits(width);
    let (most_moves, length) = (most_moves / parts, length / parts);
    let mut run = Run {
        walker,
        sweep,
        evaluator: Evaluator::new(
            orbitals,
            walker.level,
            Derivatives::Laplacian,
            bytemuck::cast_slice_mut(work),
        ),
        backlog: Backlog::new(walker.level, width, backlog),
        trial: bytemuck::cast_slice_mut(trial),
        spare,
        window: 0..length.min(n),
        moved: SmallVec::new(),
        ratio: Complex64::ONE,
        dice,
    };

    for electron in 0..n {
        if electron == run.window.end || run.moved.len() == most_moves {
            run.turn_to(electron..n.min(electron + length));
        }
        let moves_left = (run.window.end - electron).min((most_moves - run.moved.len()) * 5 / 4);
        run.try_move(electron, moves_left);
    }
    run.turn_to(n..2 * n);
    Ok(())
}

struct Run<'a, R, const COMPLEX: bool> {
    walker: &'a Walker<R, COMPLEX>,
    sweep: &'a Sweep,
    evaluator: Evaluator<'a, R>,
    backlog: Backlog<'a>,
    trial: &'a mut [R],
    spare: &'a mut [f64],
    window: Range<usize>,
    moved: SmallVec<[usize; MAX_SOURCES]>,
    /// The product of their ratios.
    ratio: Complex64,
    dice: &'a [Dice],
}

impl<R: Real, const COMPLEX: bool> Run<'_, R, COMPLEX> {
    /// Closes the window, and makes the rows of the next one current.
    fn turn_to(&mut self, next: Range<usize>) {
        self.backlog.catch_up(self.walker, usize::MAX);
        self.backlog.load(
            self.walker,
            &self.moved,
            self.window.end..self.walker.electrons + self.window.start,
        );
        // A cached table is quick to arrive, and the products run faster all together.
        self.backlog.catch_up(self.walker, if self.evaluator.is_cached { usize::MAX } else { next.end });
        self.walker.record_moves(std::mem::replace(&mut self.ratio, Complex64::ONE), self.moved.len());
        self.moved.clear();
        self.window = next;
    }

    /// `moves_left` is a guess at the moves that share the backlog with this one.
    fn try_move(&mut self, electron: usize, moves_left: usize) {
        let (walker, dice) = (self.walker, &self.dice[electron]);
        let step = self.sweep.step(walker.gradient(electron).map(|g| g.re), dice);
        let from = walker.position(electron);
        let to = from_fn(|axis| from[axis] + step[axis]);
        let place = self.evaluator.locate(to);

        self.prefetch_rows_of(electron + 1);
        let mut lines = self.evaluator.lines(&place);
        self.backlog.share(walker, moves_left, &mut lines);
        // SAFETY: these are the evaluator's own lines and place, and the trial has the rows of a VGL.
        unsafe {
            self.evaluator.fetch(lines);
            self.evaluator.write(&place, self.trial.as_mut_ptr(), walker.width as isize);
        }

        let [ratio, gradient @ ..] = walker.products(electron, self.trial);
        let scale = reciprocal::<COMPLEX>(ratio);
        if self.sweep.accepts(step, ratio.norm_sqr(), gradient.map(|g| (g * scale).re), dice) {
            walker.commit(electron, to, self.trial, ratio, self.window.clone(), self.spare);
            self.moved.push(electron);
            self.ratio *= ratio;
        }
    }

    /// An electron's rows will be read for its gradient, and most likely overwritten.
    fn prefetch_rows_of(&self, electron: usize) {
        let len = VGL * self.walker.width;
        let rows = self.walker.orbital_rows(0).wrapping_add(electron * len);
        (0..len).step_by(CACHE_LINE / size_of::<R>()).for_each(|at| prefetch(rows.wrapping_add(at)));
    }
}
