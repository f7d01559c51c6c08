//! Takes one matrix from input to verdict.
//!
//! An ordinary matrix is eliminated as it is, or with its rows brought to one size. Any doubt, be it a
//! small pivot or a failed test, leads to an elimination of the fully scaled matrix, and only that one can
//! report a failure.

use std::f64::consts::LN_2;
use std::slice;

use num_traits::Float;

use super::blocked::Blocked;
use super::determinant::Determinant;
use super::item::Item;
use super::limits::{Limits, RowSquares, evening_exponent};
use super::pack;
use super::scaling::{FindScaling, SCALING_TABLES, Scaling, cost};
use super::work::Work;
use crate::device::exponents::scaled;
use crate::{Result, Scalar, Status};

/// The determinant if all went well, and then the working copy holds any inverse that was asked for.
type Verdict<W> = std::result::Result<Determinant<W>, Status>;

/// # Safety
/// `blocked` must be laid out for the order of `item`.
pub(super) unsafe fn solve<T: Scalar, W: Scalar>(
    item: Item<'_, T>,
    blocked: &mut Blocked<'_, W>,
    limits: &Limits,
) -> Result<()> {
    let work = blocked.work;
    let mut single = Single { item, blocked, work, limits };
    let verdict = match single.as_given()? {
        Some(determinant) => Ok(determinant),
        None => single.with_scaling()?,
    };
    match verdict {
        Ok(determinant) => {
            item.succeed(&determinant);
            single.store()?;
        }
        Err(status) => item.fail(status),
    }
    Ok(())
}

struct Single<'a, 'b, T, W: Scalar> {
    item: Item<'a, T>,
    blocked: &'a mut Blocked<'b, W>,
    work: Work<W>,
    limits: &'a Limits,
}

impl<T: Scalar, W: Scalar> Single<'_, '_, T, W> {
    fn as_given(&mut self) -> Result<Option<Determinant<W>>> {
        let (item, work, limits) = (self.item, self.work, self.limits);
        // SAFETY: the promise of `solve`; each task has its own rows.
        let rows = RowSquares::new(self.blocked.load(&|rows| unsafe { item.load(&work, rows) })?);
        if !limits.is_balanced(rows) {
            return if limits.can_be_evened(rows) { self.with_even_rows() } else { Ok(None) };
        }
        let invert = item.job.output.is_some();
        let determinant = self.blocked.eliminate(invert, None)?;
        if !limits.trusts(rows, &determinant) {
            return Ok(None);
        }
        if !invert {
            return Ok(Some(determinant));
        }
        let inverse_square = self.blocked.divide()?;
        let regular = inverse_square.sqrt() < T::Real::max_value().cast()
            && self.products(rows, inverse_square, |_, _| 0) <= limits.products;
        Ok(regular.then_some(determinant))
    }

    /// Spares the search for a scaling where the rows alone were uneven. Their squares must be loaded.
    #[cold]
    fn with_even_rows(&mut self) -> Result<Option<Determinant<W>>> {
        let (n, invert) = (self.work.n, self.item.job.output.is_some());
        // SAFETY: nothing else uses the tables.
        let (rows, columns) = unsafe { slice::from_raw_parts_mut(self.work.scaling, 2 * n) }.split_at_mut(n);
        rows.iter_mut()
            .zip(self.blocked.squares())
            .for_each(|(row, &square)| *row = evening_exponent(square));
        columns.fill(0);
        let scaling = Scaling { rows, columns };
        let (rows, mut determinant) = self.eliminate_scaled(&scaling, None, invert)?;
        let limits = self.limits.evened();
        let stands = limits.trusts(rows, &determinant)
            && (!invert
                || rows.bound_products(self.blocked.divide()?) <= limits.products && self.unscale(&scaling));
        determinant.logabsdet -= scaling.exponent() as f64 * LN_2;
        Ok(stands.then_some(determinant))
    }

    #[cold]
    fn with_scaling(&mut self) -> Result<Verdict<W>> {
        let (item, work, n) = (self.item, self.work, self.work.n);
        // SAFETY: the strips are free until the matrix is loaded, and take at least as much room as
        // the costs. Nothing else uses the tables.
        let (costs, tables) = unsafe {
            let table = |index: usize| slice::from_raw_parts_mut(work.scaling.add(index * n), n);
            let tables: [_; SCALING_TABLES] = std::array::from_fn(table);
            (slice::from_raw_parts_mut(work.strips.cast::<i32>(), n * n), tables)
        };
        for (row, costs) in costs.chunks_exact_mut(n).enumerate() {
            for (slot, value) in costs.iter_mut().zip(item.input_row(row)) {
                let Some(cost) = cost(value) else { return Ok(Err(Status::NotFinite)) };
                *slot = cost;
            }
        }
        let digits = -W::Real::epsilon().cast::<f64>().log2() as i32;
        let Some((scaling, assigned)) = self.blocked.level.dispatch(FindScaling { costs, tables, digits })
        else {
            return Ok(Err(Status::Singular));
        };
        // A sparse matrix has many such scalings, but the assigned pivots round alike in all of them.
        // If scales are even, the largest pivots are the more accurate ones.
        let preferred = scaling.is_severe().then_some(assigned);
        let invert = item.job.output.is_some();
        let (rows, mut determinant) = self.eliminate_scaled(&scaling, preferred, invert)?;
        if invert || !self.limits.trusts(rows, &determinant) {
            if !invert {
                // Only the inverse tells whether a small pivot means that the matrix is singular.
                self.eliminate_scaled(&scaling, preferred, true)?;
            }
            let inverse_square = self.blocked.divide()?;
            let products = self.products(rows, inverse_square, |i, j| scaling.rows[i] + scaling.columns[j]);
            if !products.is_finite() && !self.limits.has_small_pivot(rows, &determinant) {
                return Ok(Err(Status::NotFinite));
            }
            if !(products <= self.limits.products && determinant.logabsdet.is_finite()) {
                return Ok(Err(Status::Singular));
            }
        }
        determinant.logabsdet -= scaling.exponent() as f64 * LN_2;
        Ok(if !invert || self.unscale(&scaling) { Ok(determinant) } else { Err(Status::NotFinite) })
    }

    fn eliminate_scaled(
        &mut self,
        scaling: &Scaling<'_>,
        preferred: Option<&[i32]>,
        invert: bool,
    ) -> Result<(RowSquares, Determinant<W>)> {
        let (item, work) = (self.item, self.work);
        let squares = self.blocked.load(&|rows| {
            for row in rows {
                let (work, own) = (work, scaling.rows[row]);
                for (column, (value, exponent)) in item.input_row(row).zip(&*scaling.columns).enumerate() {
                    // SAFETY: the promise of `solve`; each task has its own rows.
                    unsafe { work.set(row, column, scaled(value, own + exponent)) };
                }
            }
        })?;
        Ok((RowSquares::new(squares), self.blocked.eliminate(invert, preferred)?))
    }

    /// The sum of |A_ij X_ji|², where A is the input as it was scaled, or a bound if that is enough.
    fn products(&self, rows: RowSquares, inverse_square: f64, exponent: impl Fn(usize, usize) -> i32) -> f64 {
        let bound = rows.bound_products(inverse_square);
        if bound <= self.limits.products {
            return bound;
        }
        let (mut sum, [row_offsets, column_offsets]) = (0.0, offsets(&self.work));
        for (i, &column) in column_offsets.iter().enumerate() {
            for (j, (value, &row)) in self.item.input_row(i).zip(row_offsets).enumerate() {
                // SAFETY: the offsets lead to an entry.
                let inverse =
                    unsafe { pack::read::<W>(self.work.strips.add(row + column), Work::<W>::WIDTH) };
                sum += Scalar::abs_squared(scaled::<T, W::Wide>(value, exponent(i, j)) * inverse.cast());
            }
        }
        sum
    }

    /// Turns the inverse of the scaled matrix into the input's, and says whether that fits in `T`.
    fn unscale(&self, scaling: &Scaling<'_>) -> bool {
        let (mut fits, strips, [row_offsets, column_offsets]) = (true, self.work.strips, offsets(&self.work));
        // The inverse's rows take the scales of the matrix's columns, and the other way round.
        for (&row, &row_exponent) in row_offsets.iter().zip(&*scaling.columns) {
            for (&column, &column_exponent) in column_offsets.iter().zip(&*scaling.rows) {
                // SAFETY: the offsets lead to an entry.
                unsafe {
                    let at = strips.add(row + column);
                    let value: W =
                        scaled(pack::read::<W>(at, Work::<W>::WIDTH), row_exponent + column_exponent);
                    fits &= is_finite(value.cast::<T>());
                    pack::write(at, Work::<W>::WIDTH, value);
                }
            }
        }
        fits
    }

    fn store(&mut self) -> Result<()> {
        let (item, work) = (self.item, &self.work);
        if item.job.output.is_none() {
            return Ok(());
        }
        // SAFETY: the working copy holds the inverse, and each task has its own lines of the output.
        self.blocked.for_rows(&|lines| unsafe {
            item.store::<W>(work.strips, Work::<W>::WIDTH, offsets(work), lines);
        })
    }
}

fn offsets<W: Scalar>(work: &Work<W>) -> [&[usize]; 2] {
    // SAFETY: the table has two entries a row, and only `Blocked::divide` writes it.
    [0, work.n].map(|first| unsafe { slice::from_raw_parts(work.offsets.add(first), work.n) })
}

fn is_finite<T: Scalar>(value: T) -> bool {
    let (re, im) = value.parts();
    re.is_finite() && im.is_finite()
}
