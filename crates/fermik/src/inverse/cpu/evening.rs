//! Brings the uneven rows of a group's matrices to one size, with the very powers of two that single.rs takes.

use std::f64::consts::LN_2;

use num_traits::Float;

use super::determinant::Determinant;
use super::group::{Group, Table};
use super::limits::{Limits, MARGIN, RowSquares, evening_exponent};
use super::pack::{self, Pack};
use crate::Scalar;
use crate::device::exponents::{exponent_of, shifted, times};
use crate::device::simd::{Simd, Vector};

/// Every method needs the group's matrices and the squares of their rows to be loaded.
impl<W: Scalar> Group<W> {
    /// Scales the matrices that clearly need no more than that, and returns a bit for each. The `limits` are the
    /// stricter ones.
    #[inline(always)]
    pub(super) unsafe fn even_rows<S: Simd>(self, simd: S, limits: &Limits) -> u32 {
        // SAFETY: the promise above.
        unsafe {
            let (zero, first) = (Vector::zero(simd), Vector::load(simd, self.table(Table::RowSquares, 0)));
            let (mut largest, mut negated_least) = (first, zero - first);
            for row in 1..self.n {
                let square = Vector::load(simd, self.table(Table::RowSquares, row));
                (largest, negated_least) = (largest.max(square), negated_least.max(zero - square));
            }
            let excess = negated_least.mul_add(Vector::splat(simd, limits.spread.cast()), largest);
            if excess.largest().cast::<f64>() <= 0.0 {
                return 0;
            }
            std::hint::cold_path();
            let evened =
                (0..self.lanes).map(|lane| u32::from(self.choose_scales(lane, limits)) << lane).sum();
            for row in 0..self.n {
                let scale = Vector::load(simd, self.table(Table::RowScales, row));
                for column in 0..self.n {
                    let Pack { re, im } = Pack::<W, S>::load(simd, self.at(row, column), self.lanes);
                    Pack::<W, S> { re: re * scale, im: im * scale }.store(self.at(row, column), self.lanes);
                }
            }
            evened
        }
    }

    /// Sets a lane's scales and the squares that they give, and says whether they are other than ones.
    #[inline(never)]
    unsafe fn choose_scales(self, lane: usize, limits: &Limits) -> bool {
        // SAFETY: the promise above.
        unsafe {
            let entry = |table, row| self.table(table, row).add(lane);
            let squares = || (0..self.n).map(|row| (*entry(Table::RowSquares, row)).cast::<f64>());
            let rows = squares().fold(RowSquares::NONE, RowSquares::with);
            // Another order of summation must lead to the same choices.
            let rounding = 4.0 * self.n as f64 * W::Real::epsilon().cast::<f64>();
            let is_clear = |square: f64| {
                evening_exponent(square * (1.0 - rounding)) == evening_exponent(square * (1.0 + rounding))
            };
            let is_evened = rows.largest > MARGIN * MARGIN * limits.spread * rows.least
                && limits.can_be_evened(rows)
                && rows.least * limits.range >= 1.0
                && squares().all(is_clear);
            for (row, square) in squares().enumerate() {
                let scale = if is_evened { shifted(1.0, evening_exponent(square)) } else { 1.0 };
                *entry(Table::RowScales, row) = scale.cast();
                *entry(Table::RowSquares, row) = (square * scale * scale).cast();
            }
            is_evened
        }
    }

    /// Turns the results of an evened lane into those of its input. The inverse's columns start at these `offsets`.
    ///
    /// Nothing overflows: no row was beyond the limits' range, and the inverse has passed their test.
    #[inline(never)]
    pub(super) unsafe fn restore_rows(
        self,
        lane: usize,
        determinant: &mut Determinant<W>,
        offsets: &[usize],
    ) {
        // SAFETY: the promise above.
        unsafe {
            let scale = |row| (*self.table(Table::RowScales, row).add(lane)).cast::<f64>();
            let exponent: i32 = (0..self.n).map(|row| exponent_of(scale(row))).sum();
            determinant.logabsdet -= f64::from(exponent) * LN_2;
            for (column, offset) in offsets.iter().enumerate() {
                for row in 0..self.n {
                    let at = self.at(row, 0).add(offset + lane);
                    pack::write(at, self.lanes, times(pack::read::<W>(at, self.lanes), scale(column)));
                }
            }
        }
    }
}
