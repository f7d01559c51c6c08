//! Takes one matrix from input to verdict.
//!
//! An ordinary matrix is eliminated as it is. Any doubt, be it uneven rows, a small pivot or a failed
//! test, leads to a second elimination of the scaled matrix, and only that one can report a failure.

use std::f64::consts::LN_2;
use std::slice;

use num_traits::Float;

use super::blocked::Blocked;
use super::determinant::{Determinant, square};
use super::item::Item;
use super::limits::{Limits, RowSquares};
use super::pack;
use super::scaling::{Scaling, cost, scaled};
use super::work::{SCALING_TABLES, Work};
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
            return Ok(None);
        }
        let invert = item.job.output.is_some();
        let determinant = self.blocked.eliminate(invert)?;
        if !limits.trusts(rows, &determinant) {
            return Ok(None);
        }
        if !invert {
            return Ok(Some(determinant));
        }
        let inverse_square = self.blocked.divide()?;
        let regular = limits.bounds_products(rows, inverse_square)
            || (inverse_square.sqrt() < T::Real::max_value().cast()
                && self.products(|_, _| 0) <= limits.products);
        Ok(regular.then_some(determinant))
    }

    #[cold]
    fn with_scaling(&mut self) -> Result<Verdict<W>> {
        let (item, work, n) = (self.item, self.work, self.work.n);
        if !(0..n).all(|row| item.input_row(row).all(is_finite)) {
            return Ok(Err(Status::NotFinite));
        }
        // SAFETY: the strips are free until the matrix is loaded, and take at least as much room as
        // the costs. Nothing else uses the tables.
        let (costs, tables) = unsafe {
            let table = |index: usize| slice::from_raw_parts_mut(work.scaling.add(index * n), n);
            let tables: [_; SCALING_TABLES] = std::array::from_fn(table);
            (slice::from_raw_parts_mut(work.strips.cast::<i32>(), n * n), tables)
        };
        for (row, costs) in costs.chunks_exact_mut(n).enumerate() {
            costs.iter_mut().zip(item.input_row(row)).for_each(|(slot, value)| *slot = cost(value));
        }
        let Some(scaling) = Scaling::new(costs, tables, cost(W::Real::epsilon())) else {
            return Ok(Err(Status::Singular));
        };
        let exponent = |row: usize, column: usize| scaling.rows[row] + scaling.columns[column];
        let invert = item.job.output.is_some();
        let (rows, mut determinant) = self.eliminate_scaled(&exponent, invert)?;
        if invert || !self.limits.trusts(rows, &determinant) {
            if !invert {
                // Only the inverse tells whether a small pivot means that the matrix is singular.
                self.eliminate_scaled(&exponent, true)?;
            }
            self.blocked.divide()?;
            let products = self.products(exponent);
            if !products.is_finite() && !self.limits.has_small_pivot(rows, &determinant) {
                return Ok(Err(Status::NotFinite));
            }
            if !(products <= self.limits.products && determinant.logabsdet.is_finite()) {
                return Ok(Err(Status::Singular));
            }
        }
        determinant.logabsdet -= scaling.exponent() as f64 * LN_2;
        Ok(if !invert || self.unscale(exponent) { Ok(determinant) } else { Err(Status::NotFinite) })
    }

    fn eliminate_scaled(
        &mut self,
        exponent: &(impl Fn(usize, usize) -> i32 + Sync),
        invert: bool,
    ) -> Result<(RowSquares, Determinant<W>)> {
        let (item, work) = (self.item, self.work);
        let squares = self.blocked.load(&|rows| {
            for row in rows {
                for (column, value) in item.input_row(row).enumerate() {
                    // SAFETY: the promise of `solve`; each task has its own rows.
                    unsafe { work.set(row, column, scaled(value, exponent(row, column))) };
                }
            }
        })?;
        Ok((RowSquares::new(squares), self.blocked.eliminate(invert)?))
    }

    /// The sum of |A_ij X_ji|², where A is the input as it was scaled.
    fn products(&self, exponent: impl Fn(usize, usize) -> i32) -> f64 {
        let mut sum = 0.0;
        for step in 0..self.work.n {
            // SAFETY: `order` is a permutation. Following it reads the working copy in order.
            let i = unsafe { *self.work.order.add(step) };
            for (j, value) in self.item.input_row(i).enumerate() {
                // SAFETY: the indices lie within the order.
                let inverse = unsafe { pack::read::<W>(self.inverse_at(j, i), Work::<W>::WIDTH) };
                sum += square(scaled::<T, W::Wide>(value, exponent(i, j)) * inverse.cast());
            }
        }
        sum
    }

    /// Turns the inverse of the scaled matrix into the input's, and says whether that fits in `T`.
    fn unscale(&self, exponent: impl Fn(usize, usize) -> i32) -> bool {
        let mut fits = true;
        for i in 0..self.work.n {
            for j in 0..self.work.n {
                // SAFETY: the indices lie within the order.
                unsafe {
                    let at = self.inverse_at(i, j);
                    let value: W = scaled(pack::read::<W>(at, Work::<W>::WIDTH), exponent(j, i));
                    fits &= is_finite(value.cast::<T>());
                    pack::write(at, Work::<W>::WIDTH, value);
                }
            }
        }
        fits
    }

    fn inverse_at(&self, row: usize, column: usize) -> *mut W::Real {
        let [rows, columns] = offsets(&self.work);
        self.work.strips.wrapping_add(rows[row] + columns[column])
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
