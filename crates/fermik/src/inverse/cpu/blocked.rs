//! Blocked Gauss-Jordan elimination of one matrix, with partial pivoting, on one thread or several.
//!
//! Once a block of columns has given its multipliers, columns of the identity take its place, and
//! the block's steps are applied to all columns. For a determinant alone they are applied only to
//! later columns and unused rows, which is LU factorisation.

use std::ops::Range;
use std::slice;

use super::determinant::Determinant;
use super::pack::{Keys, Pack, parts};
use super::work::Work;
use super::{panel, update};
use crate::device::simd::{Simd, Vector, WithSimd};
use crate::device::threads::Threads;
use crate::{Result, Scalar, SimdLevel};

/// The rows in one task of a pass over the matrix.
const ROWS_PER_TASK: usize = 32;

/// The means to eliminate one matrix.
pub(super) struct Blocked<'a, W: Scalar> {
    pub level: SimdLevel,
    /// It stays valid as long as this struct, and nothing else uses it.
    pub work: Work<W>,
    /// The threads that share the matrix, if it is not the caller's alone.
    pub team: Option<&'a mut Threads>,
}

impl<W: Scalar> Blocked<'_, W> {
    /// Calls `task` on ranges that together cover the rows.
    pub fn for_rows(&mut self, task: &(dyn Fn(Range<usize>) + Sync)) -> Result<()> {
        let n = self.work.n;
        let mut ranges = (0..n).step_by(ROWS_PER_TASK).map(|first| first..n.min(first + ROWS_PER_TASK));
        let run = |rows| {
            task(rows);
            Ok(())
        };
        match &mut self.team {
            Some(team) => team.for_each(ranges, |rows, _| run(rows)),
            None => ranges.try_for_each(run),
        }
    }

    /// Takes a new matrix, whose rows `fill` writes, and returns the rows' squared norms.
    pub fn load(&mut self, fill: &(dyn Fn(Range<usize>) + Sync)) -> Result<&[f64]> {
        let (level, work) = (self.level, self.work);
        self.for_rows(&|rows| {
            // SAFETY: the rows are this task's, and their last line ends the padded matrix.
            unsafe { clear_line(&work, rows.clone(), work.padded() - Work::<W>::LINE) };
            fill(rows.clone());
            level.dispatch(Measure { work: &work, rows, divide: false });
        })?;
        Ok(self.squares())
    }

    /// Eliminates the matrix. With `invert`, [`Self::divide`] then completes the inverse.
    pub fn eliminate(&mut self, invert: bool) -> Result<Determinant<W>> {
        let (level, work, n) = (self.level, self.work, self.work.n);
        let block_at = |first: usize| first..n.min(first + work.block);
        // SAFETY: the tables have room for the padded order. The tasks of a team take disjoint
        // columns, and factoring a block changes nothing that applying the one before it reads.
        unsafe {
            start(&work);
            let mut rows = slice::from_raw_parts(work.active, n);
            let mut steps = block_at(0);
            factor_block(level, &work, &steps, rows, invert);
            while !steps.is_empty() {
                let next = block_at(steps.end);
                let first_column = if invert { 0 } else { steps.end };
                if !invert {
                    rows = unused_rows(&work, rows.len(), steps.end);
                }
                let apply = |columns| update::apply(level, &work, &steps, rows, columns);
                if let Some(team) = &mut self.team {
                    // The first task runs ahead, so that no thread waits for the next pivots.
                    team.for_each(0..1 + n.div_ceil(Work::<W>::WIDTH), |task, _| {
                        if let Some(strip) = task.checked_sub(1) {
                            let (left, right) = (strip * Work::<W>::WIDTH, task * Work::<W>::WIDTH);
                            apply(left.max(first_column)..right.min(steps.end));
                            apply(left.max(next.end)..right.min(n));
                        } else {
                            apply(next.clone());
                            factor_block(level, &work, &next, rows, invert);
                        }
                        Ok(())
                    })?;
                } else {
                    apply(first_column..n);
                    factor_block(level, &work, &next, rows, invert);
                }
                steps = next;
            }
            let pivots = slice::from_raw_parts(work.pivots, n);
            Ok(Determinant::new(pivots.iter().copied(), *work.exchanges))
        }
    }

    /// Divides each row by its pivot, fills `offsets`, and returns the squared norm of the inverse.
    pub fn divide(&mut self) -> Result<f64> {
        let (level, work) = (self.level, self.work);
        self.for_rows(&|rows| level.dispatch(Measure { work: &work, rows, divide: true }))?;
        for index in 0..work.n {
            // SAFETY: the tables have an entry a row, and `offsets` has two.
            unsafe {
                *work.offsets.add(index) = *work.order.add(index) * Work::<W>::PITCH;
                *work.offsets.add(work.n + index) = work.column_offset(*work.place.add(index));
            }
        }
        Ok(self.squares().iter().sum())
    }

    fn squares(&self) -> &[f64] {
        // SAFETY: the table has an entry a row.
        unsafe { slice::from_raw_parts(self.work.squares, self.work.n) }
    }
}

/// Marks every row as unused and active.
unsafe fn start<W: Scalar>(work: &Work<W>) {
    let keys = Keys::new(work.n);
    // SAFETY: the tables have room for the padded order.
    unsafe {
        work.tags.add(work.padded() - Work::<W>::LINE).write_bytes(0, Work::<W>::LINE);
        for row in 0..work.n {
            *work.tags.add(row) = keys.tag(row);
            (*work.order.add(row), *work.place.add(row), *work.active.add(row)) = (row, row, row);
        }
        *work.exchanges = 0;
    }
}

/// Drops the pivot rows of the first `steps` steps from the `count` active rows. The rest stay in
/// ascending order, in which memory is read fastest.
unsafe fn unused_rows<W: Scalar>(work: &Work<W>, count: usize, steps: usize) -> &[usize] {
    let mut kept = 0;
    // SAFETY: `active` holds `count` rows.
    unsafe {
        for index in 0..count {
            let row = *work.active.add(index);
            *work.active.add(kept) = row;
            kept += usize::from(*work.place.add(row) >= steps);
        }
        slice::from_raw_parts(work.active, kept)
    }
}

unsafe fn factor_block<W: Scalar>(
    level: SimdLevel,
    work: &Work<W>,
    steps: &Range<usize>,
    rows: &[usize],
    invert: bool,
) {
    if steps.is_empty() {
        return;
    }
    // SAFETY: the block's columns are up to date, and this thread's alone.
    unsafe {
        factor(level, work, steps.clone(), rows);
        if invert {
            for first in steps.clone().step_by(Work::<W>::LINE) {
                clear_line(work, 0..work.n, first);
            }
            steps.clone().for_each(|step| work.set(*work.order.add(step), step, W::one()));
        }
    }
}

/// Finds the multipliers of `steps` by halves, which leaves most of the work to the update kernel.
unsafe fn factor<W: Scalar>(level: SimdLevel, work: &Work<W>, steps: Range<usize>, rows: &[usize]) {
    // SAFETY: as in `factor_block`; each half starts a line.
    unsafe {
        if steps.len() <= Work::<W>::LINE {
            return panel::factor(level, work, steps);
        }
        let middle = steps.start + steps.len().next_power_of_two() / 2;
        factor(level, work, steps.start..middle, rows);
        update::apply(level, work, &(steps.start..middle), rows, middle..steps.end);
        factor(level, work, middle..steps.end, rows);
    }
}

/// Zeroes the line of columns that starts at `first`.
unsafe fn clear_line<W: Scalar>(work: &Work<W>, rows: Range<usize>, first: usize) {
    for row in rows {
        for part in 0..parts::<W>() {
            // SAFETY: rows are padded to whole lines.
            unsafe { work.at(row, first).add(part * Work::<W>::WIDTH).write_bytes(0, Work::<W>::LINE) };
        }
    }
}

/// Records the squared norms of `rows`, after dividing each by its pivot if `divide` is set.
struct Measure<'a, W: Scalar> {
    work: &'a Work<W>,
    rows: Range<usize>,
    divide: bool,
}

impl<W: Scalar> WithSimd for Measure<'_, W> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (work, lanes) = (*self.work, Pack::<W, S>::LANES);
        for row in self.rows {
            // SAFETY: the row is this task's, and is padded with zeros to whole vectors.
            unsafe {
                let pivot = if self.divide { *work.pivots.add(*work.place.add(row)) } else { W::one() };
                let reciprocal = Pack::splat(simd, pivot).reciprocal(simd);
                let mut sum = Vector::zero(simd);
                for vector in 0..work.n.div_ceil(lanes) {
                    let at = work.at(row, vector * lanes);
                    let mut entries = Pack::load(simd, at, Work::<W>::WIDTH);
                    if self.divide {
                        entries = entries.times(reciprocal);
                        entries.store(at, Work::<W>::WIDTH);
                    }
                    sum = sum + entries.square();
                }
                *work.squares.add(row) = sum.sum().cast();
            }
        }
    }
}
