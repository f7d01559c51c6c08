//! Holds an elimination against its [`Limits`].

use super::determinant::Determinant;
use crate::Scalar;
use crate::device::exponents::exponent_of;
pub(super) use crate::inverse::limits::Limits;

/// What squared norms may differ by, at most, if they are summed in another order.
pub(super) const MARGIN: f64 = 1.01;

impl Limits {
    /// Limits that pass nothing that these would fail, even if norms are summed in another order.
    pub fn stricter(self) -> Self {
        Self {
            products: self.products / MARGIN,
            range: self.range / MARGIN,
            spread: self.spread / MARGIN,
            pivot: self.pivot * MARGIN,
            evened_spread: self.evened_spread / MARGIN,
            evened_pivot: self.evened_pivot * MARGIN,
        }
    }

    /// The limits for a matrix whose rows have been brought to one size.
    #[inline(always)]
    pub fn evened(&self) -> Self {
        Self { pivot: self.evened_pivot, ..*self }
    }

    /// Whether the matrix is finite, and its rows near enough in size to be brought to one.
    #[inline(always)]
    pub(super) fn can_be_evened(&self, rows: RowSquares) -> bool {
        Self { spread: self.evened_spread, ..*self }.is_balanced(rows)
    }

    /// Whether the matrix is finite and needs no scaling.
    #[inline(always)]
    pub(super) fn is_balanced(&self, rows: RowSquares) -> bool {
        rows.largest <= self.range
            && rows.largest * self.range >= 1.0
            && rows.largest <= self.spread * rows.least
    }

    /// Whether a pivot is so small that rounding alone might have kept it from zero.
    #[inline(always)]
    pub(super) fn has_small_pivot<W: Scalar>(&self, rows: RowSquares, determinant: &Determinant<W>) -> bool {
        determinant.least_square < self.pivot * rows.largest
    }

    /// Whether an elimination of a balanced matrix stands, as far as its pivots tell.
    #[inline(always)]
    pub(super) fn trusts<W: Scalar>(&self, rows: RowSquares, determinant: &Determinant<W>) -> bool {
        determinant.logabsdet.is_finite() && !self.has_small_pivot(rows, determinant)
    }
}

/// The power of two that brings a row with this squared norm to a norm between 1 and 2.
#[inline(always)]
pub(super) fn evening_exponent(square: f64) -> i32 {
    -(exponent_of(square) >> 1)
}

/// The extremes among the squared norms of a matrix's rows.
#[derive(Clone, Copy)]
pub(super) struct RowSquares {
    pub least: f64,
    /// NaN if any is.
    pub largest: f64,
}

impl RowSquares {
    /// Of no rows.
    pub const NONE: Self = Self { least: f64::INFINITY, largest: 0.0 };

    pub fn new(squares: &[f64]) -> Self {
        squares.iter().copied().fold(Self::NONE, Self::with)
    }

    /// A bound on the sum of |A_ij X_ji|², from the squared norm of X.
    #[inline(always)]
    pub fn bound_products(self, inverse_square: f64) -> f64 {
        self.largest * inverse_square
    }

    /// With one more row.
    #[inline(always)]
    pub fn with(self, square: f64) -> Self {
        // Numbers without a sign are ordered as their bits are, and NaN is above them all.
        let [least, largest, square] = [self.least, self.largest, square].map(f64::to_bits);
        Self { least: f64::from_bits(least.min(square)), largest: f64::from_bits(largest.max(square)) }
    }
}
